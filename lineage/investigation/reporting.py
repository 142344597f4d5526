"""A suspect and its proof, as the finding, effect and evidence that people read."""

from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.times import DAY, iso
from lineage.investigation.case import Case
from lineage.investigation.days import iso_day, real_days, spoken_days, spoken_periods
from lineage.investigation.measures import Measure, Reading
from lineage.investigation.outcome import Culprit
from lineage.investigation.proof import Proof
from lineage.investigation.queries import Variant
from lineage.investigation.readable import readable
from lineage.investigation.result import Effect, Point
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.symptom import Move, rounded
from lineage.investigation.wording import amount, how_wrong, sentence, short_name

SOURCE = "investigation"


def culprit_of(case: Case, suspect: Suspect, effect: Effect | None, first_day: int | None = None) -> Culprit:
    """`first_day` is the first on which it moved the number."""
    at = case.period.at
    dialect = case.dialect.name
    day = suspect.days[0] if suspect.days else first_day
    onset = suspect.onset or (at if day is None else min(day * DAY, at))
    last_good = suspect.last_good or (onset - 1000 if suspect.days else None)
    evidence = [
        Evidence(
            asset=suspect.asset,
            source=SOURCE,
            field=suspect.column or ("SQL" if suspect.edit else "rows"),
            observed=suspect.observed,
            expected=suspect.expected,
            reproduce=suspect.reproduce if suspect.edit else readable(suspect.reproduce, dialect),
            summary=suspect.finding.summary.rstrip("."),
            at=iso(at),
        )
    ]
    if effect:
        how = "With the fault undone in SQL" if effect.method == "undone" else "By an estimate in SQL"
        summary = f"{how}, {effect.measure} would be {amount(effect.without)} and not {amount(effect.observed)}"
        field = effect.column or "rows"
        observed = amount(effect.observed)
        without = amount(effect.without)
        evidence.append(Evidence(effect.asset, SOURCE, field, observed, without, effect.reproduce, summary, iso(at)))
    step = case.pipeline.steps.get(suspect.asset)
    # What is only read may have been handed the fault, by inputs that were not examined for it.
    has_unseen_inputs = (step is None or step.query is None) and bool(case.graph.inputs(suspect.asset))
    above = case.pipeline.above(suspect.asset)[1:]
    has_unseen_inputs = has_unseen_inputs or any(gap.asset in above for gap in case.asker.gaps)
    # A model is mended by other SQL, and a tally has the SQL as it is now in it.
    tallies = () if step and step.query else suspect.finding.tallies
    return Culprit(
        asset=suspect.asset,
        kind=suspect.kind,
        column=step.real_column(suspect.column) if step and suspect.column else suspect.column,
        onset=onset,
        last_good=last_good if last_good is None or last_good < onset else None,
        is_certain=suspect.strength == Strength.PLAIN and effect is not None and not has_unseen_inputs,
        finding=replace(suspect.finding, rows_sql=readable(suspect.finding.rows_sql, dialect), tallies=tallies),
        effect=effect,
        evidence=tuple(evidence),
        edit=suspect.edit,
    )


def effect_of(case: Case, proof: Proof, stored: Reading, move: Move | None) -> Effect:
    measure = proof.measure
    undo = proof.suspect.undo
    assert undo is not None
    series = stored.series[measure]
    without = {day: series.get(day, 0.0) + proof.delta.get(day, 0.0) for day in sorted({*series, *proof.delta})}
    days = proof.days
    is_of_complaint = move is not None and move.is_complaint and move.measure == measure
    if move and is_of_complaint and (asked := [day for day in days if day in move.days]):
        days = asked
    net = sum(proof.delta[day] for day in days)
    if abs(net) < 0.5 * sum(abs(proof.delta[day]) for day in days):
        # Rows that moved between days cancel out, so the complaint or the worst day says which way to look.
        lacks = move.lacks if move and is_of_complaint else 0
        worst = max(days, key=lambda day: (proof.delta[day] * lacks > 0, abs(proof.delta[day])))
        days = [day for day in days if proof.delta[day] / proof.delta[worst] > 0.4]
    observed = measure.over(series, days)
    right = measure.over(without, days)
    dated = real_days(days)
    when = f" for {spoken_periods(dated, real_days(without))}" if dated else f" in {short_name(case.number.step.asset)}"
    examined = [day for day in real_days(series) if day < case.period.today]
    if len(dated) >= 0.9 * len(examined) > 20 and not is_of_complaint:
        when = f" on every day examined ({spoken_days(range(dated[0], dated[-1] + 1))})"
    size = (
        f"is {amount(observed)}, and would be {amount(right)}"
        if measure.is_test
        else f"is {how_wrong(observed, right, is_exact=undo.is_exact)}"
    )
    explains = None
    if move and move.gap and move.measure == measure:
        explains = round(min(max(move.part_of(proof, stored) / move.gap, 0.0), 1.0), 3)
    shown = [day for day in real_days(without) if day < case.period.today or day in proof.delta]
    variant = Variant(computed=undo.variant.stored) if undo.is_reversed else undo.variant
    earlier = [day - (undo.repeated_earlier or 0) for day in dated]
    query = readable(case.number.query_for_people(measure, variant, earlier), case.dialect.name)
    if undo.repeated_earlier:
        query = f"-- The same fault, repeated {undo.repeated_earlier} days earlier, on sound days.\n{query}"
    return Effect(
        asset=case.number.step.asset,
        column=measure.column,
        measure=measure.label,
        summary=f"{measure.label}{when} {size}",
        observed=rounded(observed),
        without=rounded(right),
        method="undone" if undo.is_exact else "estimated",
        reproduce=query,
        days=tuple(map(iso_day, dated)),
        explains=explains,
        series=tuple(Point(iso_day(day), rounded(series.get(day, 0.0)), rounded(without[day])) for day in shown),
    )


def agreement(case: Case, measure: Measure, stored: Reading, baseline: Reading) -> Evidence:
    """For a number in which nothing was found."""
    days = [day for day in real_days(stored.series[measure]) if day < case.period.today] or list(stored.series[measure])
    observed, computed = (amount(measure.over(reading.series[measure], days)) for reading in (stored, baseline))
    dated = real_days(days)
    summary = f"{measure.label}{f' for {spoken_days(dated)}' if dated else ''} is {observed}"
    if baseline is not stored:
        summary += f", and its SQL gives {computed} from the sources"
    asset = case.number.step.asset
    field = measure.column or "rows"
    return Evidence(
        asset, SOURCE, field, observed, computed, baseline.sql, sentence(summary).rstrip("."), iso(case.period.at)
    )
