"""Extra rows that all have one key, as those of a load test, a robot or a retry loop do."""

from lineage.core.kinds import Kind
from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import time_form_of
from lineage.investigation.model_sql.patches import change_rows
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import Series, format_days, iso_day
from lineage.investigation.series.period import bucket_of
from lineage.investigation.series.statistics import Jump, find_jumps, merge_jumps
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.moves import Move
from lineage.investigation.sources.source import Source
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_percent, format_rows
from lineage.sql.names import is_key_name

MAX_COLUMNS = 5
MIN_FLOOD_SHARE = 0.1


def find_flood(move: Move) -> Suspect | None:
    """For days with too many rows."""
    figures = move.figures
    floods = []
    for column, commonest in _read_commonest_keys(figures.source).items():
        outbreaks = find_jumps(commonest, figures.rows, least=MIN_FLOOD_SHARE, since=figures.source.case.period.judged)
        jump = merge_jumps([outbreak for outbreak in outbreaks if set(outbreak.days) & set(move.days)])
        if jump and jump.share >= 4 * jump.usual and jump.extra_rows >= (move.seen - move.expected) / 2:
            floods.append((jump.usual, column, jump))
    if not floods:
        return None
    # The column whose commonest value is usually rarest says most.
    _, column, jump = min(floods)
    return _suspect(figures, column, jump)


def _read_commonest_keys(source: Source) -> dict[str, Series]:
    """For each column that refers to something, by day, the rows of its commonest value."""
    assert source.clock is not None

    def is_reference(column: str) -> bool:
        is_key = is_key_name(column) or column in source.join_keys
        is_plain = source.holds(column) != "boolean" and not time_form_of(Use(source.step, column))
        return is_key and is_plain and column != source.key and not column.startswith("_")

    columns = list(filter(is_reference, source.step.real_columns))[:MAX_COLUMNS]
    parts = []
    for place, column in enumerate(columns):
        name = source.sql(column)
        day = source.case.period.bucket(source.clock)
        by_value = f"SELECT {day} AS on_day, {name}, COUNT(*) AS n FROM {source.rows([column])}"
        by_value += f" WHERE {name} IS NOT NULL GROUP BY 1, 2"
        parts.append(f"SELECT {place}, on_day, MAX(n) FROM ({by_value}) AS by_value GROUP BY on_day")
    answer = source.case.asker.ask(source.asset, "commonest keys", " UNION ALL ".join(parts)) if parts else None
    commonest: dict[str, Series] = {}
    for which, bucket, rows in answer.rows if answer else ():
        commonest.setdefault(columns[int(to_float(which))], {})[bucket_of(bucket)] = to_float(rows)
    return commonest


def _suspect(figures: Figures, column: str, jump: Jump) -> Suspect:
    source = figures.source
    name = source.sql(column)
    on_days = source.on_days(jump.days)
    candidates = f"SELECT {name} FROM {source.table_for_display()} WHERE {on_days} AND {name} IS NOT NULL"
    is_flood = f"{name} = ({candidates} GROUP BY {name} ORDER BY COUNT(*) DESC, {name} LIMIT 1)"
    needs = (*source.day_needs, column)
    patch = change_rows(source.case.dialect, source.step, needs=needs, drop=f"{on_days} AND {is_flood}")
    commonest = {day: (jump.usual + share) * figures.rows[day] for day, share in jump.excess.items()}
    return Suspect(
        asset=source.asset,
        kind=Kind.VOLUME,
        days=jump.days,
        finding=Finding(
            summary=f"For {format_days(jump.days)}, {source.name} has {format_rows(jump.extra_rows)} too many, all "
            f"with the same {column}. It has {format_percent(jump.share)} of the rows, and the commonest usually has "
            f"{format_percent(jump.usual)}.",
            days=tuple(map(iso_day, jump.days)),
            rows=round(jump.extra_rows),
            rows_sql=source.select_rows(on_days, is_flood),
            advice=f"Ask the owners of {source.name} whether the rows of that {column} are real. If they are tests or "
            "a robot's, delete them, and rebuild what reads it.",
            tallies=(tallies.commonest_value(source, column, commonest, jump.days),),
        ),
        observed=f"{format_percent(jump.share)} of the rows with one {column}",
        expected=f"at most about {format_percent(jump.usual)}",
        reproduce=source.count_by_day(jump.days[0], is_flood, needs=[column]),
        strength=Strength.LIKELY,
        undo=Undo(Variant(patch)),
    )
