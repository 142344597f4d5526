import django.contrib.auth.validators
import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
import django_fsm
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import approvals.models.people


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="WelcomeLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined")),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            managers=[
                ("objects", approvals.models.people.People()),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField(db_index=True)),
                ("actor", models.TextField()),
                ("token_id", models.BigIntegerField(null=True)),
                ("channel", models.TextField()),
                ("action", models.TextField()),
                ("subject", models.TextField()),
                ("topic", models.CharField(blank=True, max_length=600)),
                ("before", models.JSONField(null=True)),
                ("after", models.JSONField(null=True)),
                ("key_id", models.TextField()),
                ("previous", models.TextField()),
                ("hash", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["topic", "id"], name="approvals_a_topic_fe5810_idx"),
                    models.Index(fields=["actor", "id"], name="approvals_a_actor_acba7b_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=32)),
                ("subject", models.CharField(max_length=600)),
                ("fingerprint", models.TextField()),
                ("topic", models.CharField(max_length=600)),
                ("title", models.TextField()),
                ("summary", models.TextField(blank=True)),
                (
                    "requesters",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                ("policy", models.JSONField()),
                ("domains", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("ml", models.BooleanField()),
                ("effect_count", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                (
                    "state",
                    django_fsm.FSMField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("running", "Running"),
                            ("applied", "Applied"),
                            ("failed", "Failed"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("superseded", "Superseded"),
                        ],
                        default="pending",
                        max_length=50,
                        protected=True,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("changed_at", models.DateTimeField()),
                (
                    "retry_of",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="retried_as",
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Effect",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("type", models.TextField()),
                ("target", models.TextField()),
                ("content", models.JSONField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sending", "Sending"),
                            ("uncertain", "Uncertain"),
                            ("applied", "Applied"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("result", models.JSONField(default=dict)),
                ("error", models.TextField(blank=True)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="effects", to="approvals.plan"
                    ),
                ),
            ],
            options={
                "ordering": ["plan_id", "position"],
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.TextField()),
                ("channel", models.TextField()),
                ("decision", models.CharField(choices=[("approve", "Approve"), ("reject", "Reject")], max_length=16)),
                ("reason", models.TextField(blank=True)),
                ("digest", models.CharField(max_length=64)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seal", models.CharField(max_length=64)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="decisions", to="approvals.plan"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="RoleGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.CharField(max_length=32)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("prefix", models.CharField(max_length=16)),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                (
                    "scopes",
                    django.contrib.postgres.fields.ArrayField(base_field=models.CharField(max_length=16), size=None),
                ),
                (
                    "roles",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=32), default=list, size=None
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Work",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("task", models.CharField(max_length=60)),
                ("key", models.CharField(max_length=600)),
                ("queue", models.CharField(max_length=32)),
                (
                    "state",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("due_at", models.DateTimeField()),
                ("fence", models.BigIntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                ("again", models.BooleanField(default=False)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("state__in", ["queued", "running"])), fields=["due_at"], name="work_due"
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("task", "key"), name="work_once_per_task_and_key")],
            },
        ),
        migrations.CreateModel(
            name="TargetLease",
            fields=[
                ("target", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("fence", models.BigIntegerField(null=True)),
                ("until", models.DateTimeField()),
                (
                    "work",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="approvals.work"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Upper("username"), name="user_name_unique_in_any_case"
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["subject", "id"], name="approvals_p_subject_735904_idx"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["topic", "id"], name="approvals_p_topic_1ff1fb_idx"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["state", "id"], name="approvals_p_state_76b614_idx"),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ["pending", "approved"])),
                fields=("subject",),
                name="one_unstarted_plan",
            ),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "running")), fields=("subject",), name="one_running_plan"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="plan",
            trigger=pgtrigger.compiler.Trigger(
                name="born_pending",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF NEW.state <> 'pending' THEN RAISE EXCEPTION 'A plan begins pending'; END IF; RETURN NEW;",
                    hash="4b30977cd99518cd801bcef74e03f3de6e025ce4",
                    operation="INSERT",
                    pgid="pgtrigger_born_pending_fabad",
                    table="approvals_plan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="plan",
            trigger=pgtrigger.compiler.Trigger(
                name="transitions",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    declare="DECLARE _is_valid_transition BOOLEAN;",
                    func='SELECT CONCAT(OLD."state", \':\', NEW."state") = ANY(\'{pending:approved,pending:rejected,pending:expired,approved:expired,pending:superseded,approved:superseded,approved:running,running:applied,approved:failed,running:failed}\'::text[]) INTO _is_valid_transition; IF (_is_valid_transition IS FALSE AND OLD."state" IS DISTINCT FROM NEW."state") THEN RAISE EXCEPTION \'pgtrigger: Invalid transition of field "state" from "%" to "%" on table %\', OLD."state", NEW."state", TG_TABLE_NAME; ELSE RETURN NEW; END IF;',
                    hash="991ddfa3f5ad2e8cd1830ba9c83a1446f5171c37",
                    operation="UPDATE",
                    pgid="pgtrigger_transitions_1311c",
                    table="approvals_plan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="plan",
            trigger=pgtrigger.compiler.Trigger(
                name="decided",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF OLD.state = 'pending' AND NEW.state = 'approved' AND (SELECT bool_and(decision = 'approve') FROM approvals_decision WHERE plan_id = NEW.id) IS NOT TRUE THEN RAISE EXCEPTION 'A plan is approved only by its decisions'; END IF; RETURN NEW;",
                    hash="5a1252df4916fc4a891b125e856173e89454fe74",
                    operation="UPDATE",
                    pgid="pgtrigger_decided_a73a3",
                    table="approvals_plan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="plan",
            trigger=pgtrigger.compiler.Trigger(
                name="immutable",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF to_jsonb(OLD) - 'state' - 'reason' - 'changed_at' <> to_jsonb(NEW) - 'state' - 'reason' - 'changed_at' THEN RAISE EXCEPTION 'What was proposed or decided cannot be changed'; END IF; RETURN NEW;",
                    hash="fe1f2922089a95b4c7784d453e10231b896c02cc",
                    operation="UPDATE",
                    pgid="pgtrigger_immutable_b381f",
                    table="approvals_plan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="plan",
            trigger=pgtrigger.compiler.Trigger(
                name="permanent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="2a942d19121856448092cda9260103577510c875",
                    operation="DELETE",
                    pgid="pgtrigger_permanent_ba19c",
                    table="approvals_plan",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(fields=("plan", "position"), name="effect_position_unique"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="born_with_plan",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF NEW.state <> 'pending' OR NOT EXISTS (SELECT FROM approvals_plan WHERE id = NEW.plan_id AND state = 'pending' AND NEW.position < effect_count) THEN RAISE EXCEPTION 'An effect cannot be added to a plan'; END IF; RETURN NEW;",
                    hash="fcec97c2689d058def53f6136367c262273b9c6f",
                    operation="INSERT",
                    pgid="pgtrigger_born_with_plan_6eacc",
                    table="approvals_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="while_running",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF OLD.state IN ('applied', 'skipped') OR NOT EXISTS (SELECT FROM approvals_plan WHERE id = NEW.plan_id AND state = 'running') THEN RAISE EXCEPTION 'Only an unfinished effect of a running plan can change'; END IF; RETURN NEW;",
                    hash="1ccca3c5f79f62869e63941424ae5964249c2ee7",
                    operation="UPDATE",
                    pgid="pgtrigger_while_running_6a9fe",
                    table="approvals_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="immutable",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF to_jsonb(OLD) - 'state' - 'attempts' - 'result' - 'error' <> to_jsonb(NEW) - 'state' - 'attempts' - 'result' - 'error' THEN RAISE EXCEPTION 'What was proposed or decided cannot be changed'; END IF; RETURN NEW;",
                    hash="ef08829dfadbfea2103f6c9183738ea5ed9d7246",
                    operation="UPDATE",
                    pgid="pgtrigger_immutable_f4d31",
                    table="approvals_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="permanent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="0f3c85b5ccf7a8b19cf1a0d8c98bab48b2171a51",
                    operation="DELETE",
                    pgid="pgtrigger_permanent_87b8b",
                    table="approvals_effect",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(fields=("plan", "user", "decision"), name="decision_once_per_person"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="decision",
            trigger=pgtrigger.compiler.Trigger(
                name="while_pending",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF NOT EXISTS (SELECT FROM approvals_plan WHERE id = NEW.plan_id AND state = 'pending' AND digest = NEW.digest) THEN RAISE EXCEPTION 'A decision must quote the digest of a pending plan'; END IF; RETURN NEW;",
                    hash="2d28dfecafb0681d53e08aa1497c25900d2fc6bd",
                    operation="INSERT",
                    pgid="pgtrigger_while_pending_71d8c",
                    table="approvals_decision",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="decision",
            trigger=pgtrigger.compiler.Trigger(
                name="immutable",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF to_jsonb(OLD) <> to_jsonb(NEW) THEN RAISE EXCEPTION 'What was proposed or decided cannot be changed'; END IF; RETURN NEW;",
                    hash="6aa669c0d9ec78b1252219c292b48f0cbc92f8d8",
                    operation="UPDATE",
                    pgid="pgtrigger_immutable_9fe38",
                    table="approvals_decision",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="decision",
            trigger=pgtrigger.compiler.Trigger(
                name="permanent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="74b3903a10198610c18d951bc1abe290f202a979",
                    operation="DELETE",
                    pgid="pgtrigger_permanent_b0d70",
                    table="approvals_decision",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="rolegrant",
            constraint=models.UniqueConstraint(fields=("user", "role"), name="role_granted_once"),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("user__isnull", False), models.Q(("scopes__contains", ["approve"]), _negated=True), _connector="OR"
                ),
                name="service_tokens_never_approve",
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("roles", []),
                    models.Q(("roles__contained_by", ["auditor", "responder", "viewer"]), ("user__isnull", True)),
                    _connector="OR",
                ),
                name="only_service_tokens_have_roles",
            ),
        ),
    ]
