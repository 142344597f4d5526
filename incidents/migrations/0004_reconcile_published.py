"""What was published before there was a reconciler is watched for drift too."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("incidents", "0003_recall")]

    operations = [
        migrations.RunSQL(
            "UPDATE incidents_incident SET reconcile_at = now() WHERE state <> 'resolved' AND targets <> '{}'",
            migrations.RunSQL.noop,
        )
    ]
