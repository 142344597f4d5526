import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

ACTIVE = "state IN ('open', 'diagnosing', 'diagnosed', 'healthy', 'inconclusive', 'failed')"
# The expressions must stay as incidents.services.attention and incidents.services.asset_records spell them.
INDEXES = {
    "incident_urgency": "incidents_incident ((acknowledged_at IS NOT NULL), "
    f"array_position(ARRAY['critical', 'high', 'medium', 'low'], severity::text), id DESC) WHERE {ACTIVE}",
    "incident_active_owners": f"incidents_incident USING gin (owners) WHERE {ACTIVE}",
    "hold_active_owners": "incidents_hold USING gin (owners) WHERE state = 'active'",
    "impact_consumers": "incidents_impactrecord USING gin ((jsonb_path_query_array(result, '$.assets[*].asset') "
    "|| jsonb_path_query_array(result, '$.assets[*].aliases[*]')) jsonb_path_ops)",
}


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0011_search_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="OwnerChoice",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "owners",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
            ],
        ),
        *(migrations.RunSQL(f"CREATE INDEX {name} ON {on}", f"DROP INDEX {name}") for name, on in INDEXES.items()),
    ]
