from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0019_stale_models"),
    ]

    operations = [
        migrations.CreateModel(
            name="AssetTitle",
            fields=[
                ("urn", models.TextField(primary_key=True, serialize=False)),
                ("title", models.TextField()),
            ],
        ),
    ]
