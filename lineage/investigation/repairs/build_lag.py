"""Whether a table differs from its SQL only by the rows that its inputs have gained since it was built."""

from lineage.core.evidence import Evidence, Recomputation
from lineage.core.times import HOUR, format_time, iso
from lineage.core.urns import name_of
from lineage.investigation.asker import Asker, to_float
from lineage.investigation.model_sql.origins import tables_above, time_columns
from lineage.investigation.model_sql.pipeline import Pipeline
from lineage.investigation.model_sql.queries import Queries, Variant
from lineage.investigation.model_sql.steps import Step
from lineage.investigation.series.measures import is_amount
from lineage.sql.clocks import clock_of
from lineage.sql.names import LOAD_RANK, time_rank

SOURCE = "recomputation"
# Sums of floats differ in their last digits with the order of their rows.
TOLERANCE = 1e-6
# A build takes time, and a row is loaded some time after its own timestamp.
BUILD_MARGIN_MS = HOUR


def compare_as_of_build(
    pipeline: Pipeline, step: Step, columns: list[str], built_at: int, asker: Asker, at: int
) -> Recomputation | None:
    """Agrees if each stored figure lies between the SQL's results with and without the newer rows. Otherwise None."""
    inputs = tables_above(step)
    cutoff = built_at - BUILD_MARGIN_MS
    queries = Queries(pipeline.dialect)
    for source in inputs:
        if condition := _older_than(pipeline, source, cutoff):
            queries.windows[source] = condition
    if not queries.windows:
        return None
    sql = _bounds_query(step, columns, inputs, queries)
    answer = asker.attempt(step.asset, "agreement with its SQL when built", sql)
    if answer.failure:
        return None
    groups_out_of_bounds, stored_rows = map(to_float, answer.rows[0])
    if groups_out_of_bounds or not stored_rows:
        return None
    summary = (
        f"Apart from rows that came after about {format_time(cutoff)}, {name_of(step.asset)} is what its "
        "SQL makes of its inputs"
    )
    observed = "0 rows that its SQL gives neither with them nor without"
    evidence = Evidence(step.asset, SOURCE, "rows", observed, "0", answer.sql, summary, iso(at))
    return Recomputation(at=at, agrees=True, evidence=evidence)


def _older_than(pipeline: Pipeline, step: Step, at: int) -> str:
    """A condition on the event time. By their load time, repaired rows would look like new ones."""
    event_time = next((column for column in time_columns(step) if time_rank(column) < LOAD_RANK), None)
    stored = step.stored(event_time or "")
    if stored is None or stored.form is None:
        return ""
    clock = clock_of(pipeline.dialect, stored.quoted, stored.form)
    return f"({clock.value} < {clock.literal(at)} OR {clock.value} IS NULL)"


def _bounds_query(step: Step, columns: list[str], inputs: frozenset[Step], queries: Queries) -> str:
    """Gives the number of groups of rows that are out of bounds, and the number of stored rows."""
    dialect = queries.dialect
    labels = []
    figures = ["1"]
    for column in columns:
        if is_amount(step, column):
            figures.append(f"COALESCE({dialect.as_float.format(dialect.name_of(column))}, 0)")
        else:
            labels.append(dialect.as_text.format(dialect.name_of(column)))
    values = [f"{label} AS label_{index}" for index, label in enumerate(labels)]
    values += [f"{figure} AS figure_{index}" for index, figure in enumerate(figures)]
    select = f"SELECT {', '.join(values)} FROM"
    # Side 0 is the table, side 1 is the SQL without the newer rows, and side 2 is the SQL with them.
    sides = [f"{select} ({queries.stored_rows(step, columns)}) AS as_stored"]
    for whole in (False, True):
        steps = queries.with_steps({step: columns}, Variant(stored=inputs, whole=whole))
        sides.append(f"{steps}\n{select} {queries.name(step)}")
    union = "\n  UNION ALL ".join(f"SELECT {side} AS side, s.* FROM ({sql}) AS s" for side, sql in enumerate(sides))
    out_of_bounds = " OR ".join(_out_of_bounds(f"figure_{index}") for index in range(len(figures)))
    label_names = ", ".join(f"label_{index}" for index in range(len(labels)))
    group_by = f" GROUP BY {label_names}" if labels else ""
    groups = (
        f"SELECT CASE WHEN {out_of_bounds} THEN 1 ELSE 0 END AS differs, "
        f"COUNT(CASE WHEN side = 0 THEN 1 END) AS in_table FROM ({union}) AS every_side{group_by}"
    )
    return f"SELECT SUM(differs), SUM(in_table) FROM ({groups}) AS alike"


def _out_of_bounds(figure: str) -> str:
    """A condition that holds if the stored sum is not between the other two."""
    stored, then, now = (f"SUM(CASE WHEN side = {side} THEN {figure} ELSE 0 END)" for side in range(3))
    slack = f"{TOLERANCE:f} * SUM(ABS({figure}))"
    return f"ABS({stored} - {then}) + ABS({stored} - {now}) > ABS({now} - {then}) + {slack}"
