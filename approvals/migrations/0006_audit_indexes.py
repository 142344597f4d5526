from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_work_steps"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["action"], name="audit_action", opclasses=["text_pattern_ops"]),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                models.Func("at", template="date_bin('7 days', %(expressions)s, TIMESTAMPTZ '2001-01-01 00:00Z')"),
                models.F("id"),
                name="audit_week",
            ),
        ),
    ]
