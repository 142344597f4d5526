"""Decides which table to blame for the rows that a join cannot match."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.fan_out import find_fan_out
from lineage.investigation.relationships.joins import Side
from lineage.investigation.relationships.key_formats import find_format_change
from lineage.investigation.relationships.lost_keys import LostKeys, add_stub_rows, trace_lost_keys
from lineage.investigation.relationships.matches import Matches
from lineage.investigation.result import Finding
from lineage.investigation.series.days import format_days, iso_day, real_days
from lineage.investigation.series.statistics import MIN_DAYS, Jump, merge_jumps
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.loss_estimates import repeat_on_sound_days
from lineage.investigation.sources.profile_history import find_shrinkage, tally_of_rows
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_list, format_percent, format_rows, short_name, table_name

# Shares of unmatched rows over all of history. Below the first they are ignored. Below the second they are assumed to
# have always been there. Above the third, a left-joined table is assumed to be optional.
MIN_UNMATCHED_SHARE = 0.003
LARGE_UNMATCHED_SHARE = 0.1
OPTIONAL_JOIN_SHARE = 0.6

FiguresByStep = Mapping[Step, Figures]


def join_suspects(matches: Matches, figures: FiguresByStep, *, is_anything_wrong: bool) -> Iterator[Suspect]:
    """A few long-standing orphans are worth a query only if something is wrong that they could explain."""
    recent = _recent_orphans(matches, figures)
    standing = _orphans_in_all_history(matches, figures, is_anything_wrong)
    # Undoing the few old orphans would undo the recent ones too, and they would be credited with that effect.
    if recent and standing and recent.strength > Strength.STANDING and standing.strength == Strength.STANDING:
        standing = None
    upstream = frozenset(matches.case.pipeline.above(matches.join.step.asset))
    for suspect in (recent, standing, find_fan_out(matches)):
        if suspect:
            yield replace(suspect, yields_to=suspect.yields_to or upstream)


def failed_relationship(matches: Matches, figures: FiguresByStep) -> Suspect | None:
    """For a relationships test that is on record as failing, however few rows fail it."""
    if not sum(matches.unmatched.values()):
        return None
    jump = merge_jumps(matches.jumps)
    days = _days_of(jump)
    lost = trace_lost_keys(matches, days)
    if lost is None:
        return None
    if lost.is_malformed or lost.is_spelled_differently or find_format_change(matches.side, days, figures):
        return _bad_keys_suspect(matches, jump, matches.side, figures)
    if not lost.is_dropped and _do_only_recent_rows_fail(matches) and not _may_parent_lack_rows(matches, figures):
        return replace(_bad_keys_suspect(matches, jump, matches.side, figures), strength=Strength.LIKELY)
    return _missing_keys_suspect(matches, jump, lost, figures, Strength.LIKELY)


def _do_only_recent_rows_fail(matches: Matches) -> bool:
    failing = real_days(day for day, rows in matches.unmatched.items() if rows)
    return bool(failing) and failing[0] > min(real_days(matches.rows)) + 14


def _may_parent_lack_rows(matches: Matches, figures: FiguresByStep) -> bool:
    """Whether it has shrunk, or has dates and so may be late."""
    parents = _figures_of(matches.other, figures)
    return bool(parents and (parents[0].source.clock or find_shrinkage(parents[0])))


def _recent_orphans(matches: Matches, figures: FiguresByStep) -> Suspect | None:
    """For days on which more rows than usual find no match."""
    rises = _suspicious_rises(matches, figures)
    jump = merge_jumps(rises)
    if jump is None:
        return None
    for side in (matches.side, matches.other):
        if find_format_change(side, jump.days, figures):
            return _bad_keys_suspect(matches, jump, side, figures)
    if not _refers_to_other_side(matches) and _are_new_parents(rises[-1]):
        newest = rises.pop()
        matches.case.note(f"The newest rows of {matches.side.name} have none in {matches.other.name} yet.", newest.days)
        jump = merge_jumps(rises)
    return _blame_for_rise(matches, jump, figures) if jump else None


def _suspicious_rises(matches: Matches, figures: FiguresByStep) -> list[Jump]:
    others = _figures_of(matches.other, figures)
    rises = [jump for jump in matches.jumps if not _is_still_arriving(jump, others)]
    is_parent = matches.reverse is not None and matches.reverse.is_lookup
    dates_the_number = any(own.source.dates_the_number for own in _figures_of(matches.side, figures))
    if is_parent and not dates_the_number:
        # It is normal for a dimension to have rows that nothing uses yet, unless their keys have changed format.
        return [jump for jump in rises if find_format_change(matches.side, jump.days, figures)]
    return rises


def _is_still_arriving(jump: Jump, others: Sequence[Figures]) -> bool:
    """Whether the other side's usual load delay explains about this share of unmatched rows."""
    for other in others:
        if other.arrivals and all(jump.excess[day] <= 1.5 * (1 - other.arrived(day)) + 0.03 for day in jump.days):
            return True
    return False


def _refers_to_other_side(matches: Matches) -> bool:
    """Whether the other side is a parent, or a table with one row a day, such as exchange rates."""
    other = matches.other
    return matches.is_lookup or (other.is_by_day and not other.is_grouped and matches.most_matches <= 1)


def _are_new_parents(jump: Jump) -> bool:
    """New parents have no children yet. That does not explain a steady share without children for days on end."""
    is_steady_loss = len(jump.days) >= 4 and not jump.is_ramp and jump.extra_share < 0.6 and jump.usual < 0.2
    return jump.is_current and not is_steady_loss


def _blame_for_rise(matches: Matches, jump: Jump, figures: FiguresByStep) -> Suspect | None:
    lost = trace_lost_keys(matches, jump.days)
    if lost is None:
        return None
    if _refers_to_other_side(matches) and (lost.is_malformed or lost.is_spelled_differently):
        return _bad_keys_suspect(matches, jump, matches.side, figures)
    suspect = _missing_keys_suspect(matches, jump, lost, figures, _strength_of_rise(jump, lost))
    if lost.is_dropped and lost.asset in matches.case.pipeline.snapshots:
        return replace(suspect, kind=Kind.NOT_REBUILT, strength=Strength.LIKELY)
    if events := _find_event_table(matches, lost.asset, figures):
        # A stub row would need a day, and nothing says which.
        return replace(suspect, undo=repeat_on_sound_days(events, jump.days, share=jump.extra_share))
    return suspect


def _strength_of_rise(jump: Jump, lost: LostKeys) -> Strength:
    if not lost.is_dropped:
        return Strength.LIKELY
    # Keys that a filter has always dropped, such as those of staff accounts, are used more on some days than on others.
    return Strength.ODD if jump.is_current and jump.extra_share >= LARGE_UNMATCHED_SHARE else Strength.STANDING


def _find_event_table(matches: Matches, urn: str, figures: FiguresByStep) -> Figures | None:
    """The figures of this source of the other side, if its rows are dated events."""
    for other in _figures_of(matches.other, figures):
        if other.source.asset == urn and other.source.clock:
            return other if other.source.dates_the_number or not _refers_to_other_side(matches) else None
    return None


def _orphans_in_all_history(matches: Matches, figures: FiguresByStep, is_anything_wrong: bool) -> Suspect | None:
    share = _usual_unmatched_share(matches)
    if share < MIN_UNMATCHED_SHARE or not matches.is_lookup:
        return None
    has_shrunk = any(map(find_shrinkage, _figures_of(matches.other, figures)))
    if share < LARGE_UNMATCHED_SHARE and not has_shrunk and not is_anything_wrong:
        matches.case.note(_describe_share(matches, share))
        return None
    lost = trace_lost_keys(matches, [])
    if lost is None or (_has_always_dropped_them(matches, lost) and not has_shrunk):
        return None
    return _blame_for_share(matches, share, lost, figures)


def _usual_unmatched_share(matches: Matches) -> float:
    """Without today, and without the days on which it rose."""
    excluded = {day for jump in matches.jumps for day in jump.days} | {matches.case.period.today}
    rows = sum(count for day, count in matches.rows.items() if day not in excluded)
    return sum(count for day, count in matches.unmatched.items() if day not in excluded) / max(rows, 1)


def _describe_share(matches: Matches, share: float) -> str:
    return f"{format_percent(share)} of the rows of {matches.side.name} have no match in {matches.other.name}."


def _has_always_dropped_them(matches: Matches, lost: LostKeys) -> bool:
    """Whether a model drops the keys, and its SQL is known not to have changed."""
    definition = matches.case.pipeline.definitions.get(lost.asset)
    return lost.is_dropped and definition is not None and definition.known_since is not None and not definition.edits


def _blame_for_share(matches: Matches, share: float, lost: LostKeys, figures: FiguresByStep) -> Suspect:
    suspect = _missing_keys_suspect(matches, None, lost, figures, Strength.STANDING)
    if shrunk := _with_shrinkage(suspect, figures):
        return shrunk
    if lost.is_dropped or _is_optional_join(matches, share, lost):
        return suspect
    # If the keys are there and the rest of the condition rejects them, the SQL is doing what it was written to do.
    if share >= LARGE_UNMATCHED_SHARE and not lost.is_malformed and not lost.fails_other_conditions:
        return replace(suspect, strength=Strength.LIKELY)
    return replace(suspect, if_harmless=_describe_share(matches, share))


def _is_optional_join(matches: Matches, share: float, lost: LostKeys) -> bool:
    if lost.is_spelled_differently:
        return False
    return matches.join.is_filter or (not matches.join.is_inner and share > OPTIONAL_JOIN_SHARE)


def _with_shrinkage(suspect: Suspect, figures: FiguresByStep) -> Suspect | None:
    """Strengthens the suspect if its table's row count is on record as having fallen. Otherwise None."""
    table = next((table for table in figures.values() if table.source.asset == suspect.asset), None)
    if table is None or not (shift := find_shrinkage(table)):
        return None
    suspect = suspect.with_finding(
        summary=f"{suspect.finding.summary} It fell from {shift.before:,.0f} to {format_rows(shift.now)}.",
        tallies=(*suspect.finding.tallies, tally_of_rows(table.source, shift)),
    )
    return replace(suspect, strength=Strength.PLAIN, onset=shift.onset, last_good=shift.last_good)


def _bad_keys_suspect(matches: Matches, jump: Jump | None, side: Side, figures: FiguresByStep) -> Suspect:
    """Blames the keys of `side` for being wrong."""
    days = _days_of(jump)
    change = find_format_change(side, days, figures)
    key = change.key if change else _origin_of_key(side)
    step, column = key
    suspect = _orphan_suspect(matches, jump, figures, step.asset, Strength.PLAIN if change else Strength.LIKELY)
    if change:
        # Its own rows have the fault, so nothing upstream of the join can explain it.
        suspect = replace(suspect, yields_to=frozenset({step.asset}))
    if jump:
        suspect = _with_early_warning(suspect, jump)
        if step in figures and figures[step].source.clock:
            undo = repeat_on_sound_days(figures[step], days, share=jump.extra_share, values={column: "NULL"})
            suspect = replace(suspect, undo=undo)

    name = table_name(step.asset)
    other = matches.other if side is matches.side else matches.side
    values = f"For {format_days(days)}, values" if days else "Values"
    how = f" {change.description}, and" if change else ""
    summary = (
        f"{values} of {column} in {name}{how} do not match {other.name}, so "
        f"{format_rows(_orphan_count(matches, jump))} find no match in the join in "
        f"{short_name(matches.join.step.asset)}."
    )
    advice = (
        f"Ask the owners of {name} what changed in {column}. Reload those rows with the right "
        "keys, or have its staging model convert them, and rebuild what reads it."
    )
    return replace(suspect, column=column).with_finding(summary=summary, advice=advice)


def _origin_of_key(side: Side) -> Use:
    return side.origins[0] if side.origins else Use(side.step, side.keys[0])


def _with_early_warning(suspect: Suspect, jump: Jump) -> Suspect:
    """The other side is fine, so a recall can see this fault even on a day that is still loading."""
    tally = msgspec.structs.replace(suspect.finding.tallies[0], telling_share=(jump.usual + jump.share) / 2)
    return suspect.with_finding(tallies=(tally,))


def _missing_keys_suspect(
    matches: Matches, jump: Jump | None, lost: LostKeys, figures: FiguresByStep, strength: Strength
) -> Suspect:
    """Blames the other side, or a table upstream of it, for not having the keys."""
    name = table_name(lost.asset)
    key = format_list(matches.side.keys)
    rows = format_rows(_orphan_count(matches, jump))
    affected = f"{rows} of {matches.side.name} ({format_percent(_orphan_share(matches, jump))})"
    if days := _days_of(jump):
        affected += f" for {format_days(days)}"
    model = short_name(matches.join.step.asset)
    if lost.is_dropped:
        summary = f"The SQL of {name} leaves out rows that its input has, so {affected} find no {key} in {model}."
        advice = f"Look at the filters and joins of {name}, and at its last commits. Then rebuild it and what reads it."
    else:
        lacks = "spells differently" if lost.is_spelled_differently else "lacks"
        summary = f"{name} {lacks} the {key} of {affected}, so they find no match in the join in {model}."
        advice = f"Ask the owners of {name} to reload it in full, and rebuild what reads it."
    suspect = _orphan_suspect(matches, jump, figures, lost.asset, strength)
    kind = Kind.JOIN_MISMATCH if lost.is_spelled_differently else Kind.MISSING_ROWS
    return replace(suspect, kind=kind).with_finding(summary=summary, advice=advice)


def _orphan_suspect(
    matches: Matches, jump: Jump | None, figures: FiguresByStep, asset: str, strength: Strength
) -> Suspect:
    """What all suspects for unmatched rows have in common. The caller adds the summary and the advice."""
    days = _days_of(jump)
    query = f"{matches.case.queries.with_steps(matches.both_sides)}\n{matches.unmatched_rows(days)}"
    tallies = [matches.tally(days, figures.values())]
    if not days and (newest := _newer_half_of_days(matches)):
        # After an old backup is restored, only the newest rows lack a match, and they are too few to show in the total.
        tallies.append(matches.tally(newest, figures.values()))
    return Suspect(
        asset=asset,
        kind=Kind.JOIN_MISMATCH,
        days=days,
        finding=Finding(
            summary="",
            days=tuple(map(iso_day, days)),
            rows=round(_orphan_count(matches, jump)),
            rows_sql=query,
            defeats=(matches.join.step.asset,),
            relationship=_relationship(matches),
            tallies=tuple(tallies),
        ),
        observed=f"{format_percent(_orphan_share(matches, jump))} without a match",
        expected=f"about {format_percent(jump.usual)}" if jump else "a match for each",
        reproduce=query,
        strength=strength,
        undo=Undo(Variant(add_stub_rows(matches, days))),
    )


def _relationship(matches: Matches) -> tuple[str, ...]:
    """Empty unless the join is between two whole tables, on one key."""
    side = matches.side
    other = matches.other
    steps = matches.case.pipeline.steps
    are_tables = steps.get(side.step.asset) is side.step and steps.get(other.step.asset) is other.step
    if not are_tables or len(side.keys) != 1:
        return ()
    return side.step.asset, side.keys[0], other.step.asset, other.keys[0]


def _newer_half_of_days(matches: Matches) -> list[int]:
    """Empty if those are too few to judge."""
    days = real_days(matches.rows)
    newer = [day for day in days[len(days) // 2 :] if day < matches.case.period.today]
    return newer if len(newer) >= MIN_DAYS else []


def _figures_of(side: Side, figures: FiguresByStep) -> list[Figures]:
    """Those of the sources that the side's keys come from."""
    return [figures[origin.step] for origin in side.origins if origin.step in figures]


def _days_of(jump: Jump | None) -> list[int]:
    return jump.days if jump else []


def _orphan_count(matches: Matches, jump: Jump | None) -> float:
    return jump.extra_rows if jump else sum(matches.unmatched.values())


def _orphan_share(matches: Matches, jump: Jump | None) -> float:
    return jump.share if jump else matches.share(matches.unmatched)
