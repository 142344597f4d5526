"""A join in which rows find several matches, where they should find one."""

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.patches import change_rows, deduplicate_rows
from lineage.investigation.model_sql.queries import Patch, Variant
from lineage.investigation.relationships.matches import Matches
from lineage.investigation.result import Finding
from lineage.investigation.series.days import format_days, iso_day
from lineage.investigation.series.statistics import Jump, find_jumps, merge_jumps
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_list, format_rows, short_name

MIN_REPEATED_SHARE = 0.003
# If a version's start and end are both inclusive, versions overlap on the day of a change. That stays below this share.
MIN_OVERLAP_SHARE = 0.03


def find_fan_out(matches: Matches) -> Suspect | None:
    """A parent usually has several children, so repeats are suspicious only if they are new or should be impossible."""
    other = matches.other
    share = matches.share(matches.matched_twice)
    if share < MIN_REPEATED_SHARE or not other.origins:
        return None
    jump = _find_new_repeats(matches)
    if other.validity and (jump or share >= MIN_OVERLAP_SHARE):
        source = other.origins[0].step.asset
        return _fan_out_suspect(matches, jump, source, Strength.LIKELY, _without_overlap(matches))
    return _find_repeated_keys(matches, jump) if matches.join.is_plain else None


def _find_repeated_keys(matches: Matches, jump: Jump | None) -> Suspect | None:
    other = matches.other
    is_left = matches.side is matches.join.left
    patch = deduplicate_rows(matches.case.dialect, other.step, other.keys)
    is_many_to_many = is_left and matches.share(matches.sharing_a_key) > 0.05
    # In a one-to-many join, new repeats are harmless: orders may simply have had one line each until now.
    if jump and not other.is_grouped and (matches.is_lookup or is_many_to_many):
        return _fan_out_suspect(matches, jump, other.origins[0].step.asset, Strength.LIKELY, patch)
    if not is_left:
        return None
    blamed = other.step.asset if matches.is_lookup else matches.join.step.asset
    return _fan_out_suspect(matches, None, blamed, Strength.STANDING, patch)


def _find_new_repeats(matches: Matches) -> Jump | None:
    period = matches.case.period
    totals = {day: rows for day, rows in matches.rows.items() if day < period.today}
    rises = find_jumps(matches.matched_twice, totals, least=MIN_OVERLAP_SHARE, since=period.judged)
    return merge_jumps([jump for jump in rises if jump.usual < 0.01])


def _without_overlap(matches: Matches) -> Patch:
    """Ends each version when the next one begins."""
    dialect = matches.case.dialect
    other = matches.other
    assert other.validity is not None
    start, end = map(dialect.name_of, other.validity)
    keys = ", ".join(map(dialect.name_of, other.keys))
    ended = f"COALESCE(LEAD({start}) OVER (PARTITION BY {keys} ORDER BY {start}), {end})"
    return change_rows(dialect, other.step, needs=other.columns, values={other.validity[1]: ended})


def _fan_out_suspect(matches: Matches, jump: Jump | None, asset: str, strength: Strength, patch: Patch) -> Suspect:
    queries = matches.case.queries
    other = matches.other
    days = jump.days if jump else []
    rows = jump.extra_rows if jump else sum(matches.matched_twice.values())
    when = f" for {format_days(days)}" if days else ""
    keys = format_list(other.keys)
    by = ", ".join(map(matches.case.dialect.name_of, other.keys))
    select = f"SELECT {by}, COUNT(*) FROM {queries.name(other.step)} GROUP BY {by} HAVING COUNT(*) > 1"
    query = f"{queries.with_steps({other.step: other.keys})}\n{select}"
    what = "versions that overlap" if other.validity else "more than one row"
    advice = f"Make {other.name} unique on {keys}, or aggregate it before the join."
    if other.validity:
        advice = f"Close the old versions in {other.name}."
    return Suspect(
        asset=asset,
        kind=Kind.DUPLICATES,
        days=days,
        finding=Finding(
            summary=f"The join in {short_name(matches.join.step.asset)} repeats {format_rows(rows)}{when}, because "
            f"{other.name} has {what} for their {keys}.",
            days=tuple(map(iso_day, days)),
            rows=round(rows),
            rows_sql=query,
            advice=f"{advice} Then rebuild what reads it.",
            defeats=(matches.join.step.asset,),
        ),
        observed=f"up to {matches.most_matches:.0f} matches",
        expected="one",
        reproduce=query,
        strength=strength,
        undo=Undo(Variant(patch)),
    )
