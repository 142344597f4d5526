"""What was logged before there were channels is not news."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("incidents", "0005_intake"), ("approvals", "0003_fallback")]

    operations = [
        migrations.RunSQL(
            "INSERT INTO incidents_cursor (name, value, changed_at) "
            "SELECT 'news', jsonb_build_object('entry', max(id)), now() FROM approvals_auditentry HAVING count(*) > 0",
            migrations.RunSQL.noop,
        )
    ]
