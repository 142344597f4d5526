"""The scores of a run, and whether they meet the targets."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, get_args

from msgspec import Struct

from evaluation.gate.report import GateReport, summarise_gate
from evaluation.metadata.generator.recipe import BLINDNESS, FAULT_KINDS, NOISE_LEVELS, TRAPS, CaseType, Recipe
from evaluation.metadata.grading.outcomes import METHODS, Outcome
from evaluation.pipelines.report import PipelineReport, summarise_pipelines
from evaluation.recalls.report import RecallReport, summarise_recalls
from evaluation.scores import Miss, Share, Target, all_met
from lineage.core.urns import stored_name

T = TypeVar("T")

# Enough for every kind of fault, trap and change in each of the three evaluations.
DEFAULT_CASES = 54
DEFAULT_SEED = 1
MAX_SEED = 2**31 - 1
CASES_FOR_A_CLAIM = 1000
SIZES = ((10, 30), (31, 200), (201, 500), (501, 2000))


class Score(Struct, frozen=True):
    # Of all cases.
    right: Share
    # Of the cases with a cause.
    exact: Share
    # Of the cases without a cause.
    false_alarms: Share
    # Of the traps.
    traps_refused: Share
    # Of the cases that can be answered.
    abstentions: Share


class Row(Struct, frozen=True):
    name: str
    cases: int
    scores: dict[str, Score]


class Table(Struct, frozen=True):
    name: str
    title: str
    rows: tuple[Row, ...]


class Report(Struct, frozen=True):
    seed: int
    cases: int
    met: bool | None
    targets: tuple[Target, ...]
    overall: dict[str, Score]
    tables: tuple[Table, ...]
    wrong: tuple[Miss, ...]
    # Its targets are among those above. A run that was stored before there was a gate has none.
    gate: GateReport | None = None
    # Missing from older stored runs too. Its targets come first.
    pipelines: PipelineReport | None = None
    # Missing from older stored runs and from very short ones. Its targets come last.
    recalls: RecallReport | None = None


def summarise(seed: int, outcomes: Sequence[Outcome]) -> Report:
    tables = _tables(outcomes)
    noise, kinds, *_ = tables
    overall = _row("all", outcomes).scores
    gate, pipelines, recalls = _summarise_other_evaluations(seed, outcomes)
    targets = (
        *(pipelines.targets if pipelines else ()),
        *_targets(overall["headwater"], noise.rows[-1], kinds.rows, outcomes),
        *(gate.targets if gate else ()),
        *(recalls.targets if recalls else ()),
    )
    wrong = tuple(describe(outcome) for outcome in outcomes if not outcome.is_right("headwater"))
    return Report(seed, len(outcomes), all_met(targets), targets, overall, tables, wrong, gate, pipelines, recalls)


def _summarise_other_evaluations(
    seed: int, outcomes: Sequence[Outcome]
) -> tuple[GateReport | None, PipelineReport | None, RecallReport | None]:
    gate = [outcome.gate for outcome in outcomes if outcome.gate]
    pipelines = [outcome.pipeline for outcome in outcomes if outcome.pipeline]
    recalls = [outcome.recall for outcome in outcomes if outcome.recall]
    return (
        summarise_gate(seed, gate) if gate else None,
        summarise_pipelines(seed, pipelines) if pipelines else None,
        summarise_recalls(seed, recalls) if recalls else None,
    )


def _tables(outcomes: Sequence[Outcome]) -> tuple[Table, ...]:
    def table(name: str, title: str, labels: Mapping[T, str], is_in_row: Callable[[Recipe, T], bool]) -> Table:
        rows = []
        for value, label in labels.items():
            rows.append(_row(label, [outcome for outcome in outcomes if is_in_row(outcome.recipe, value)]))
        return Table(name, title, tuple(rows))

    levels = {level: f"{level}%" for level in NOISE_LEVELS}
    kinds = {kind: kind.value for kind in FAULT_KINDS}
    types = {name: name for name in get_args(CaseType)}
    decoys = {name: name for name in (*TRAPS, *BLINDNESS)}
    sizes = {range(low, high + 1): f"{low}-{high:,}" for low, high in SIZES}
    return (
        table("noise", "Noise", levels, lambda recipe, level: recipe.noise == level),
        table("kind", "Fault kind", kinds, lambda recipe, kind: kind in recipe.kinds),
        table("type", "Case type", types, lambda recipe, name: recipe.type == name),
        table("decoy", "Trap or blind case", decoys, lambda recipe, name: recipe.variant == name),
        table("size", "Assets", sizes, lambda recipe, band: recipe.size in band),
    )


def _row(name: str, outcomes: Sequence[Outcome]) -> Row:
    return Row(name, len(outcomes), {method: _score(outcomes, method) for method in METHODS})


def describe(outcome: Outcome) -> Miss:
    recipe = outcome.recipe
    answer = outcome.answers["headwater"]
    planted = ", ".join(f"{_short(cause.asset)} {cause.kind}" for cause in outcome.planted)
    found = ", ".join(f"{_short(cause.asset)} {cause.kind}" for cause in answer.causes)
    case = f"{recipe.variant or recipe.type}, {recipe.size:,} assets, {recipe.noise}% noise"
    return Miss(recipe.number, case, planted or outcome.verdict, found or answer.error or answer.verdict)


def _short(urn: str) -> str:
    return stored_name(urn).partition(".")[2] or urn


def _score(outcomes: Sequence[Outcome], method: str) -> Score:
    def share(among: Callable[[Outcome], object], verdict: str = "") -> Share:
        group = [outcome for outcome in outcomes if among(outcome)]
        hits = (
            outcome.answers[method].verdict == verdict if verdict else outcome.is_right(method) for outcome in group
        )
        return Share(sum(hits), len(group))

    return Score(
        right=share(lambda outcome: True),
        exact=share(lambda outcome: outcome.planted),
        false_alarms=share(lambda outcome: not outcome.planted, "cause_found"),
        traps_refused=share(lambda outcome: outcome.recipe.type == "trap"),
        abstentions=share(lambda outcome: outcome.recipe.type != "blind", "inconclusive"),
    )


def _targets(overall: Score, noisiest: Row, kinds: Sequence[Row], outcomes: Sequence[Outcome]) -> tuple[Target, ...]:
    def target(name: str, share: Share, least: int, most: int = 100) -> Target:
        return Target(f"Metadata only: {name}", str(share), least <= share.percent <= most if share.of else None)

    exact = {row.name: row.scores["headwater"].exact for row in kinds}
    # The worst kind that misses the mark; else one that was not measured; else the worst.
    weakest = min(exact, key=lambda kind: exact[kind].percent if exact[kind].of else 89.999)
    crashes = Share(sum(outcome.answers["headwater"].verdict == "error" for outcome in outcomes), len(outcomes))
    return (
        target(f"at least 97% exact at {noisiest.name} noise", noisiest.scores["headwater"].exact, 97),
        target(f"no fault kind under 90% (weakest: {weakest})", exact[weakest], 90),
        target("at most 1% false alarms", overall.false_alarms, 0, 1),
        target("every trap refused", overall.traps_refused, 100),
        target("no crash", crashes, 0, 0),
    )
