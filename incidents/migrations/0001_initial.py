import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
import django_fsm
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("request_digest", models.CharField(max_length=64)),
                ("created_id", models.BigIntegerField()),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="StoredSnapshot",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("compressed", models.BinaryField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32, unique=True)),
                ("label", models.TextField()),
                ("asked_at", models.DateTimeField(null=True)),
                ("ran_at", models.DateTimeField(null=True)),
                ("outcome", models.TextField(blank=True)),
                ("summary", models.TextField(blank=True)),
                (
                    "causes",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DiagnosisRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("round", models.PositiveIntegerField()),
                ("policy", models.JSONField()),
                ("result", models.JSONField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "overrules",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.diagnosisrecord",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("given", models.TextField()),
                ("asset", models.TextField()),
                ("resolved_as", models.TextField(blank=True)),
                ("column", models.TextField(blank=True)),
                ("title", models.TextField(blank=True)),
                ("opened_by", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    django_fsm.FSMField(
                        choices=[
                            ("open", "Open"),
                            ("diagnosing", "Diagnosing"),
                            ("diagnosed", "Diagnosed"),
                            ("healthy", "Healthy"),
                            ("inconclusive", "Inconclusive"),
                            ("failed", "Failed"),
                            ("resolved", "Resolved"),
                        ],
                        default="open",
                        max_length=50,
                        protected=True,
                    ),
                ),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("error_code", models.TextField(blank=True)),
                ("error", models.TextField(blank=True)),
                ("acknowledged_by", models.TextField(blank=True)),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("resolution", models.TextField(blank=True)),
                (
                    "causes",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("summary", models.TextField(blank=True)),
                ("onset", models.DateTimeField(null=True)),
                (
                    "reached",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("context", models.JSONField(default=list)),
                (
                    "targets",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                (
                    "requesters",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("round", models.PositiveIntegerField(default=1)),
                (
                    "diagnosis",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.diagnosisrecord",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="diagnosisrecord",
            name="incident",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="diagnoses", to="incidents.incident"
            ),
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sender", models.TextField()),
                ("external_id", models.CharField(blank=True, max_length=500)),
                (
                    "status",
                    models.CharField(
                        choices=[("firing", "Firing"), ("resolved", "Resolved")], default="firing", max_length=16
                    ),
                ),
                ("asset", models.TextField()),
                ("column", models.TextField(blank=True)),
                ("kind", models.TextField(blank=True)),
                ("at", models.DateTimeField(null=True)),
                ("title", models.TextField(blank=True)),
                ("message", models.TextField(blank=True)),
                ("url", models.TextField(blank=True)),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alerts",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ProbeBudget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("warehouse", models.TextField()),
                ("day", models.DateField()),
                ("spent", models.PositiveIntegerField(default=0)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("warehouse", "day"), name="one_budget_a_day")],
            },
        ),
        migrations.CreateModel(
            name="ProbeRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("asset", models.TextField()),
                ("at", models.DateTimeField(db_index=True)),
                ("result", models.JSONField()),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.HashIndex(fields=["asset"], name="incidents_p_asset_38c030_hash")
                ],
            },
        ),
        migrations.AddField(
            model_name="diagnosisrecord",
            name="snapshot",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="diagnoses", to="incidents.storedsnapshot"
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["state", "id"], name="incidents_i_state_d71201_idx"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.GinIndex(fields=["targets"], name="incidents_i_targets_f7a105_gin"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.GinIndex(fields=["causes"], name="incidents_i_causes_d90c08_gin"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["resolved_at"], name="incidents_i_resolve_9d0fd6_idx"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.HashIndex(
                condition=models.Q(
                    ("state__in", ["open", "diagnosing", "diagnosed", "healthy", "inconclusive", "failed"])
                ),
                fields=["asset"],
                name="active_asset",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=django.contrib.postgres.indexes.HashIndex(
                condition=models.Q(
                    ("state__in", ["open", "diagnosing", "diagnosed", "healthy", "inconclusive", "failed"])
                ),
                fields=["given"],
                name="active_given",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="incident",
            trigger=pgtrigger.compiler.Trigger(
                name="transitions",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    declare="DECLARE _is_valid_transition BOOLEAN;",
                    func='SELECT CONCAT(OLD."state", \':\', NEW."state") = ANY(\'{open:diagnosing,diagnosed:diagnosing,healthy:diagnosing,inconclusive:diagnosing,failed:diagnosing,diagnosing:diagnosed,diagnosing:healthy,diagnosing:inconclusive,diagnosing:failed,open:resolved,diagnosing:resolved,diagnosed:resolved,healthy:resolved,inconclusive:resolved,failed:resolved,resolved:open}\'::text[]) INTO _is_valid_transition; IF (_is_valid_transition IS FALSE AND OLD."state" IS DISTINCT FROM NEW."state") THEN RAISE EXCEPTION \'pgtrigger: Invalid transition of field "state" from "%" to "%" on table %\', OLD."state", NEW."state", TG_TABLE_NAME; ELSE RETURN NEW; END IF;',
                    hash="41049e3902184784064b58104288f20ed7bcff9f",
                    operation="UPDATE",
                    pgid="pgtrigger_transitions_b6381",
                    table="incidents_incident",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="incident",
            trigger=pgtrigger.compiler.Trigger(
                name="permanent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="67f4ae0b7d885bfcf7c147f74584270062d3ef1b",
                    operation="DELETE",
                    pgid="pgtrigger_permanent_35948",
                    table="incidents_incident",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("external_id", ""), _negated=True),
                fields=("sender", "external_id", "status"),
                name="alert_once",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="diagnosisrecord",
            trigger=pgtrigger.compiler.Trigger(
                name="immutable",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF to_jsonb(OLD) <> to_jsonb(NEW) THEN RAISE EXCEPTION 'What was proposed or decided cannot be changed'; END IF; RETURN NEW;",
                    hash="060e25206efb7a5c47a81c4483cfdc2c6e906711",
                    operation="UPDATE",
                    pgid="pgtrigger_immutable_d25af",
                    table="incidents_diagnosisrecord",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="diagnosisrecord",
            trigger=pgtrigger.compiler.Trigger(
                name="permanent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="0c8364efd5b4693f18eba6df4a81fe53bd13cb0e",
                    operation="DELETE",
                    pgid="pgtrigger_permanent_e109f",
                    table="incidents_diagnosisrecord",
                    when="BEFORE",
                ),
            ),
        ),
    ]
