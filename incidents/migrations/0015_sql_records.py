import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0014_complaints"),
    ]

    operations = [
        migrations.AddField(
            model_name="probebudget",
            name="spent_by_watches",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="MonitorRule",
            fields=[
                ("series", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("rule", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SqlText",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SqlRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.TextField()),
                ("table", models.TextField(blank=True)),
                ("source", models.CharField(max_length=16)),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField(db_index=True)),
                ("reproduce", models.TextField(blank=True)),
                ("actor", models.TextField(blank=True)),
                (
                    "sql",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="incidents.sqltext"
                    ),
                ),
                (
                    "template",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="incidents.sqltext"
                    ),
                ),
            ],
            options={
                "indexes": [django.contrib.postgres.indexes.HashIndex(fields=["subject"], name="sql_record_subject")],
            },
        ),
    ]
