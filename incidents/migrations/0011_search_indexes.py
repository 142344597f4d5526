import django.contrib.postgres.fields
import django.contrib.postgres.indexes
from django.conf import settings
from django.db import migrations, models

# With RETURN, a body's names are bound here, and so do not depend on a restore's search path.
# The cost keeps the planner to the indexes, rather than computing these for each row.
FUNCTIONS = [
    """
    CREATE FUNCTION headwater_trigrams(text) RETURNS integer[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ARRAY(
        SELECT get_byte(bytes, place) * 65536 + get_byte(bytes, place + 1) * 256 + get_byte(bytes, place + 2)
        FROM convert_to(upper($1), 'UTF8') bytes, generate_series(0, length(bytes) - 3) place
    )""",
    """
    CREATE FUNCTION headwater_incident_trigrams(text, text, text, text, text, text, text, text[]) RETURNS integer[]
    LANGUAGE sql IMMUTABLE PARALLEL SAFE COST 2000
    RETURN headwater_trigrams(concat_ws(' ', $1, $2, $3, $4, $5, $6, $7, $8))""",
]


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0010_companions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunSQL([*FUNCTIONS], ["DROP FUNCTION headwater_incident_trigrams, headwater_trigrams"]),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["assignee", "state", "id"], name="incident_assigned"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(
                condition=models.Q(("snoozed_until__isnull", False)), fields=["snoozed_until"], name="incident_snoozed"
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.HashIndex(fields=["asset"], name="incident_asset"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.GinIndex(
                models.Func(
                    "title",
                    "given",
                    "asset",
                    "column",
                    "summary",
                    "opened_by",
                    "acknowledged_by",
                    "causes",
                    function="headwater_incident_trigrams",
                    output_field=django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None),
                ),
                condition=models.Q(
                    ("state__in", ["open", "diagnosing", "diagnosed", "healthy", "inconclusive", "failed"])
                ),
                fastupdate=False,
                name="search_active",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.GinIndex(
                models.Func(
                    "title",
                    "given",
                    "asset",
                    "column",
                    "summary",
                    "opened_by",
                    "acknowledged_by",
                    "causes",
                    function="headwater_incident_trigrams",
                    output_field=django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None),
                ),
                condition=models.Q(("state", "resolved")),
                fastupdate=False,
                name="search_resolved",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.GinIndex(
                models.Func(
                    "title",
                    "given",
                    "asset",
                    "column",
                    "summary",
                    "opened_by",
                    "acknowledged_by",
                    "causes",
                    function="headwater_incident_trigrams",
                    output_field=django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None),
                ),
                condition=models.Q(("state", "merged")),
                fastupdate=False,
                name="search_merged",
            ),
        ),
    ]
