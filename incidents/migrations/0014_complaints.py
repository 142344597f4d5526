from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0013_unread_deliveries"),
    ]

    operations = [
        migrations.AddField(model_name="alert", name="complaint_json", field=models.JSONField(null=True)),
        migrations.AddField(model_name="incident", name="complaint_json", field=models.JSONField(null=True)),
    ]
