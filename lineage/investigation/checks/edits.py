"""Tries the SQL from before each recent edit of a model.

Every edit is a suspect even if nothing looks odd, because a full rebuild rewrites history and no day stands out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from lineage.core.definitions import Edit
from lineage.core.kinds import Kind
from lineage.core.snapshot import Gap
from lineage.core.times import DAY, format_time, millis
from lineage.investigation.case import Case
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Step, conditions_of
from lineage.investigation.result import Finding
from lineage.investigation.series.measures import Reading
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.verdict.proof import Prover
from lineage.investigation.wording import format_list, short_name
from lineage.sql.guard import UnsafeSql, safe_select

MAX_EDITS_TRIED = 8
MAX_QUOTE_LENGTH = 260


@dataclass(frozen=True)
class Version:
    """A model as it was before an edit, and the number that it gave."""

    # The edit's position in the model's history, where 0 is the newest.
    index: int
    edit: Edit
    variant: Variant
    reading: Reading
    # No other model had to be put back with it.
    is_alone: bool


def _recent_edits(case: Case, urn: str) -> list[Edit]:
    definition = case.pipeline.definitions.get(urn)
    since = case.period.judged * DAY
    return [edit for edit in (definition.edits if definition else ()) if edit.at >= since]


def edit_suspects(case: Case, prover: Prover) -> Iterator[Suspect]:
    for urn in case.read_set.assets:
        step = case.pipeline.steps.get(urn)
        if step and step.query and _recent_edits(case, urn):
            yield from _suspect_edits_of_model(case, prover, step)


def _suspect_edits_of_model(case: Case, prover: Prover, step: Step) -> Iterator[Suspect]:
    versions = _run_earlier_versions(case, prover, step)
    # If an earlier version gives today's number, the edits since then cancel out, as a change and its revert do.
    cancelled = 0
    for count, version in enumerate(versions, 1):
        if prover.agree(version.reading, prover.baseline):
            cancelled = count
    if cancelled:
        labels = " and ".join(_label(version.edit) for version in versions[:cancelled])
        case.note(f"The SQL of {short_name(step.asset)} changed in {labels}, which leaves this number as it was.")
    after_edit = prover.baseline
    for version in versions[cancelled:]:
        if not prover.agree(version.reading, after_edit):
            yield _edit_suspect(case, step, version)
        after_edit = version.reading


def _run_earlier_versions(case: Case, prover: Prover, step: Step) -> list[Version]:
    """The newest comes first."""
    edits = _recent_edits(case, step.asset)
    gaps = case.asker.gaps
    if len(edits) > MAX_EDITS_TRIED:
        gaps.append(Gap(step.asset, f"Only {MAX_EDITS_TRIED} of its {len(edits)} recent edits were tried."))
    versions = []
    for index, edit in enumerate(edits[:MAX_EDITS_TRIED]):
        try:
            variant = _variant_before(case, step, edit)
        except UnsafeSql as refusal:
            gaps.append(Gap(step.asset, f"The SQL from before {_label(edit)} was not tried, because {refusal}."))
            continue
        if variant is None:
            case.note(f"{_label(edit, capital=True)} added what {short_name(step.asset)} gives to this number.")
            break
        reading = prover.reading(step.asset, variant)
        if reading is None:
            break
        versions.append(Version(index, edit, variant, reading, is_alone=step in variant.swaps))
    return versions


def _variant_before(case: Case, step: Step, edit: Edit) -> Variant | None:
    """None if the edit added columns that the number needs, so that it had no earlier value. Raises UnsafeSql."""
    if not edit.earlier_sql:
        raise UnsafeSql(edit.problem.rstrip(".") or "it is not on record")
    try:
        earlier = case.pipeline.parse_model(step.asset, edit.earlier_sql, extra_inputs=edit.former_inputs)
        if set(map(step.real_column, case.read_set.columns[step])) <= set(earlier.columns):
            return Variant(swaps={step: earlier})
    except UnsafeSql:
        if not _edits_deployed_with(case, step, edit):
            raise
    return _variant_before_deployment(case, step, edit)


def _edits_deployed_with(case: Case, step: Step, edit: Edit) -> dict[str, Edit]:
    """Edits of other models at about the same time, such as those that adopt a column's new name."""
    edits = {}
    for urn in case.read_set.assets:
        for other in _recent_edits(case, urn):
            if urn != step.asset and other.earlier_sql and abs(other.at - edit.at) <= DAY // 2:
                edits[urn] = other
    return edits


def _variant_before_deployment(case: Case, step: Step, edit: Edit) -> Variant | None:
    """Reverts the edit together with those that were deployed with it."""
    edits = {**_edits_deployed_with(case, step, edit), step.asset: edit}
    pipeline = case.pipeline
    # These are in build order, so each model's inputs are reverted before it.
    models = [urn for urn, model in pipeline.steps.items() if urn in case.read_set.assets and model.query]
    earlier: dict[str, Step] = {}
    for urn in models:
        if urn in edits:
            sql = edits[urn].earlier_sql
            earlier[urn] = pipeline.parse_model(urn, sql, extra_inputs=edits[urn].former_inputs, overrides=earlier)
        elif any(source in earlier for source in case.graph.inputs(urn)):
            # An unedited model in between is parsed again, to pass the old column names on.
            earlier[urn] = pipeline.parse_model(urn, pipeline.definitions[urn].sql, overrides=earlier)
    root = case.number.step
    if not set(case.number.columns) <= set(earlier[root.asset].columns):
        return None
    return Variant(swaps={root: earlier[root.asset]})


def _label(edit: Edit, *, capital: bool = False) -> str:
    label = f"commit {edit.commit[:7]}" if edit.commit else f"the edit seen at {format_time(edit.at)}"
    return label[0].upper() + label[1:] if capital else label


def _edit_suspect(case: Case, step: Step, version: Version) -> Suspect:
    edit = version.edit
    name = short_name(step.asset)
    subject = f" ({edit.subject})" if edit.subject else ""
    how = _what_changed(case, step, version)
    is_recent = edit.at >= case.period.at - millis(case.policy.signals.investigation.recent_edits)
    strength = Strength.PLAIN if version.is_alone else Strength.LIKELY
    return Suspect(
        asset=step.asset,
        kind=Kind.SQL_CHANGE,
        finding=Finding(
            summary=f"{_label(edit, capital=True)}{subject} changed the SQL of {name}{how}.",
            rows_sql=_changed_rows_query(case, step, version),
            advice=f"If the change was not meant to move this number, revert it, and rebuild {name} and what reads it.",
            edit=version.index,
            commit=edit.commit or None,
        ),
        observed="the present SQL",
        expected="the SQL before the edit",
        reproduce=edit.reproduce,
        strength=strength if is_recent else Strength.STANDING,
        yields_to=frozenset(() if version.is_alone else case.pipeline.above(step.asset)),
        undo=Undo(version.variant, is_exact=True),
        if_harmless=f"{_label(edit, capital=True)} changed the SQL of {name}, which hardly moves this number.",
        edit=edit,
        onset=edit.at,
        last_good=edit.after if edit.after < edit.at else None,
    )


def _what_changed(case: Case, step: Step, version: Version) -> str:
    """Quotes the clauses that differ, if they are short enough to read in a sentence."""
    definition = case.pipeline.definitions[step.asset]
    later_sql = definition.edits[version.index - 1].earlier_sql if version.index else definition.sql
    try:
        old = _clauses(version.edit.earlier_sql, case.dialect.name)
        new = _clauses(later_sql, case.dialect.name)
    except UnsafeSql:
        return ""
    removed = _quote_difference(old, new)
    added = _quote_difference(new, old)
    if len(removed) + len(added) > MAX_QUOTE_LENGTH:
        return ""
    if removed and added:
        return f": {removed} became {added}"
    if added:
        return f": it added {added}"
    return f": it removed {removed}" if removed else ""


def _quote_difference(clauses: list[str], others: list[str]) -> str:
    return format_list([f"`{clause}`" for clause in clauses if clause not in others])


def _clauses(sql: str, dialect: str) -> list[str]:
    """The text of each output, table, join and condition. Tables are named without their schema."""
    query = safe_select(sql, dialect)
    for table in query.find_all(exp.Table):
        table.set("catalog", None)
        table.set("db", None)
        if isinstance(table.this, exp.Identifier):
            table.this.set("quoted", False)
    parts: list[exp.Expr] = []
    for select in query.find_all(exp.Select):
        parts += _parts_of(select)
    return list(dict.fromkeys(part.sql(dialect, comments=False) for part in parts if not part.find(exp.Select)))


def _parts_of(select: exp.Select) -> Iterator[exp.Expr]:
    yield from select.selects
    yield from select.args.get("joins") or ()
    for name in ("from_", "group", "qualify"):
        if clause := select.args.get(name):
            yield clause
    for condition in conditions_of(select, "where") + conditions_of(select, "having"):
        # A bare column would not read as a condition.
        yield exp.Where(this=condition.copy()) if isinstance(condition, exp.Column) else condition


def _changed_rows_query(case: Case, step: Step, version: Version) -> str:
    """The rows that only one of the two versions gives."""
    earlier = version.variant.swaps.get(step)
    columns = list(dict.fromkeys(map(step.real_column, case.read_set.columns[step]))) or step.columns[:1]
    if earlier is None or not set(columns) <= set(earlier.columns):
        return ""
    names = ", ".join(map(case.dialect.name_of, columns))
    now = case.queries.name(step)
    before = case.queries.name(earlier)
    both = f"SELECT {names}, 1 AS change FROM {now}\n  UNION ALL SELECT {names}, -1 FROM {before}"
    steps = case.queries.with_steps({step: columns, earlier: columns})
    select = f"SELECT {names}, SUM(change) AS rows_gained FROM ({both}) AS both_versions"
    return f"{steps}\n{select} GROUP BY {names} HAVING SUM(change) <> 0"
