"""Years of incidents, copied from one in SQL. Every trigger and constraint stays in force.

The newest 99 are the same whatever the size, and most of them are open, so that a page of a small history is as full as
that of a large one. Of the older ones 1% are still open, 2% were merged, and the rest are resolved.
"""

from django.db import connection, transaction
from django.db.models import Model

from approvals.models import AuditEntry, Decision, Effect, Plan, User, Work
from incidents.models import Alert, Delivery, DiagnosisRecord, Hold, ImpactRecord, Incident, Recall
from incidents.models.gate import GateCheck
from incidents.models.trust import TrustGrade

AUDIT_ENTRIES = 10
# `c` has a row for each copy. `n` is the incident's id, and `k` the id of its diagnosis, plan and so on,
# which is high enough not to collide with the specimen's rows.
COPIES = """
CREATE TEMPORARY TABLE c AS SELECT n, n + 1000 AS k, age, now() - age * interval '15 minutes' AS t,
    'urn:li:dataset:(urn:li:dataPlatform:snowflake,' || name || ',PROD)' AS urn, name, 'incident:' || n AS topic,
    CASE WHEN age < 56 THEN 'diagnosed'
        WHEN age < 66 THEN (ARRAY['diagnosing', 'healthy', 'inconclusive', 'failed', 'merged'])[age % 5 + 1]
        WHEN age >= 99 AND age % 100 = 0 THEN 'diagnosed'
        WHEN age >= 99 AND age % 50 = 1 THEN 'merged' ELSE 'resolved' END AS state,
    age < 30 OR age % 1000 = 200 AS waits, age < 99 OR age % 2 = 0 AS planned,
    CASE WHEN age < 99 THEN age % 4 = 0 ELSE age % 20 = 0 END AS recalled
FROM generate_series(2, {size}) n, LATERAL (SELECT {size} - n AS age) ages, LATERAL (
    SELECT 'shop.' || CASE WHEN age < 60 OR age % 20 = 7 THEN 'finance' ELSE 'area_' || age % 37 END
        || '.table_' || age % 2003 AS name
) names;
ANALYZE c"""
TITLES = "(ARRAY['Rows are missing', 'Late load', 'Nulls rose', 'Schema changed'])[age % 4 + 1]"


def fill(size: int, reader: User) -> None:
    """Up to `size` incidents, with the specimen as the first."""
    _run(COPIES.format(size=size))
    # As a restore does, these are built once the rows are in, which is many times faster.
    searched = [index for index in Incident._meta.indexes if index.name.startswith("search_")]
    with connection.schema_editor() as editor:
        for index in searched:
            editor.remove_index(Incident, index)
    # Incidents and diagnoses refer to each other. The rest stays outside, since each row's trigger would go through
    # all the checks that a transaction has deferred.
    with transaction.atomic():
        _copy_incidents(reader)
    _copy_plans()
    _copy_recalls()
    _copy_checks_and_grades()
    _copy_audit_entries(size)
    with connection.schema_editor() as editor:
        _run("SET LOCAL maintenance_work_mem = '512MB'")
        for index in searched:
            editor.add_index(Incident, index)
    _run("VACUUM ANALYZE")


def _copy_incidents(reader: User) -> None:
    _copy(
        Incident,
        id="n",
        uid="gen_random_uuid()",
        given="name",
        asset="urn",
        state="c.state",
        **dict.fromkeys(("causes", "targets", "reached"), "ARRAY[urn]"),
        diagnosis_id="k",
        impact_id="k",
        fix_id="NULL",
        reconcile_at="NULL",
        created_at="t",
        changed_at="t",
        acknowledged_at="t + '5 min'",
        onset="t - interval '1 hour'",
        title=f"CASE WHEN age = 70 THEN 'Zeppelin fares doubled' ELSE {TITLES} END",
        summary="replace(s.summary, 'bench.raw.source', name)",
        resolved_at="CASE WHEN c.state = 'resolved' THEN t + '10 min' END",
        merged_into_id="CASE WHEN c.state = 'merged' THEN n + 1 END",
        assignee_id=f"CASE WHEN age < 55 OR age % 7 = 0 THEN {reader.pk} END",
    )
    for record in (DiagnosisRecord, ImpactRecord):
        _copy(record, id="k", incident_id="n", created_at="t")
    alert = {"asset": "name", "urn": "c.urn", "about": "md5(name)", "received_at": "t", "traced_at": "t"}
    _copy(Alert, "c, generate_series(1, 1 + age % 3)", incident_id="n", ended="c.state = 'resolved'", **alert)
    unplaced = {**alert, "urn": "''", "incident_id": "NULL", "state": "'inbox'", "problem": "'No such asset.'"}
    _copy(Alert, where="age < 25 OR age % 500 = 0", **unplaced)
    _run(f"""
        INSERT INTO {Delivery._meta.db_table}
            (source, key, task, queue, sender, body, received_at, state, result, error)
        SELECT 'dbt', md5(topic), 'read', 'read', 'ci', '', t, 'read', '{{}}', '' FROM c""")
    done = f"s.id IN (SELECT id FROM {Work._meta.db_table} WHERE key = '1' ORDER BY id LIMIT 3)"
    _copy(Work, of=done, key="k", due_at="t")


def _copy_plans() -> None:
    """Each goes through its states as the triggers demand. Of those that have ended, a third expired."""
    plans = Plan._meta.db_table
    effects = Effect._meta.db_table
    _copy(
        Plan,
        where="planned",
        id="k",
        subject="c.topic",
        topic="c.topic",
        state="'pending'",
        effect_count="2",
        created_at="t",
        changed_at="t",
        expires_at="CASE WHEN waits THEN now() ELSE t END + '1 day'",
        requesters=f"CASE WHEN age % 3 = 0 THEN ARRAY(SELECT id FROM {User._meta.db_table}) ELSE '{{}}' END",
    )
    two = "s.plan_id = 1 AND s.position < 2"
    _copy(Effect, of=two, where="planned", plan_id="k", target="urn", state="'pending'")
    applied = "planned AND NOT waits AND age % 3 > 0"
    _copy(Decision, of="s.plan_id = 1", where=applied, plan_id="k", at="t")
    _run(f"ANALYZE {plans}, {effects}, {Decision._meta.db_table}")
    for state in ("approved", "running"):
        _run(f"UPDATE {plans} SET state = '{state}' FROM c WHERE id = k AND {applied}")
    # Unless it knows that many are running, the next trigger looks through them all for each effect.
    _run(f"ANALYZE {plans}")
    _run(f"UPDATE {effects} SET state = 'applied' FROM c WHERE plan_id = k AND {applied}")
    ending = f"CASE WHEN {applied} THEN 'applied' ELSE 'expired' END"
    _run(f"UPDATE {plans} SET state = {ending} FROM c WHERE id = k AND NOT waits")


def _copy_recalls() -> None:
    held = "c.state = 'diagnosed'"
    _copy(
        Recall,
        where="recalled",
        id="k",
        incident_id="n",
        diagnosis_id="k",
        created_at="t",
        state=f"CASE WHEN {held} THEN 'contained' ELSE 'closed' END",
        due_at=f"CASE WHEN {held} THEN now() + '1 day' END",
    )
    asset = "CASE WHEN is_cause THEN urn ELSE replace(s.asset, 'bench.marts', name) END"
    _copy(
        Hold,
        of="true",
        where="recalled",
        recall_id="k",
        asset=asset,
        urns=f"ARRAY[{asset}]",
        created_at="t",
        owners="ARRAY['urn:li:corpGroup:team-' || age % 13]",
        state=f"CASE WHEN {held} THEN 'active' ELSE 'cleared' END",
        proof=f"CASE WHEN NOT {held} THEN s.proof END",
    )


def _copy_checks_and_grades() -> None:
    """The catalog stays as it is, and its models and assets gather checks and grades."""
    _copy(GateCheck, of="true", where="age % 500 = 0", created_at="t")
    _copy(TrustGrade, of="true", where="age % 500 = 0", created_at="t", batch_id="NULL")


def _copy_audit_entries(size: int) -> None:
    """The copies are not signed again, so `audit verify` would refuse them. No page checks the chain."""
    log = AuditEntry._meta.db_table
    last = AuditEntry.objects.count()
    kinds = f"SELECT min(id) FROM {log} WHERE topic = 'incident:1' GROUP BY action ORDER BY 1 LIMIT {AUDIT_ENTRIES}"
    _copy(
        AuditEntry,
        of=f"s.id IN ({kinds})",
        id=f"{last} + row_number() OVER (ORDER BY n, s.id)",
        at="t",
        topic="c.topic",
        subject="CASE WHEN s.subject LIKE 'plan:%' THEN 'plan:' || k ELSE c.topic END",
        actor="CASE WHEN s.actor = 'system' THEN s.actor ELSE 'person-' || age % 2 END",
    )
    if AuditEntry.objects.count() < size * AUDIT_ENTRIES:
        raise RuntimeError("The audit log is shorter than it should be.")


def _copy(model: type[Model], rows: str = "c", /, *, of: str = "s.id = 1", where: str = "true", **changes: str) -> None:
    """The specimen's rows `s` once for each copy `c`, oldest first, with these columns changed."""
    table = model._meta.db_table
    kept = {field.column: f's."{field.column}"' for field in model._meta.concrete_fields if not field.primary_key}
    columns = kept | changes
    names = ", ".join(f'"{name}"' for name in columns)
    values = ", ".join(columns.values())
    # Otherwise the growing table may be read again for each copy.
    specimen = f"WITH s AS MATERIALIZED (SELECT * FROM {table} s WHERE {of})"
    _run(f"{specimen} INSERT INTO {table} ({names}) SELECT {values} FROM s, {rows} WHERE {where} ORDER BY n")


def _run(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
