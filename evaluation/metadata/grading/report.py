"""The scores of a run, and whether they meet the targets."""

from collections.abc import Callable, Iterable, Sequence
from typing import get_args

from msgspec import Struct

from evaluation.gate.report import GateReport, summarise_gate
from evaluation.metadata.generator.recipe import BLINDNESS, FAULT_KINDS, NOISE_LEVELS, TRAPS, CaseType
from evaluation.metadata.grading.outcomes import METHODS, Outcome
from evaluation.metadata.grading.scores import Miss, Share, Target, all_met
from evaluation.pipelines.report import PipelineReport, summarise_pipelines
from evaluation.recalls.report import RecallReport, summarise_recalls
from lineage.core.urns import stored_name

# Enough for every kind of fault, trap and change in each of the three evaluations.
DEFAULT_CASES = 54
DEFAULT_SEED = 1
LARGEST_SEED = 2**31 - 1
CASES_FOR_A_CLAIM = 1000
SIZES = ((10, 30), (31, 200), (201, 500), (501, 2000))


class Score(Struct, frozen=True):
    """Of all cases; of those with a cause; of those without; of the traps; of those that can be answered."""

    right: Share
    exact: Share
    false_alarms: Share
    traps_refused: Share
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
    # Likewise. Its targets come first.
    pipelines: PipelineReport | None = None
    # Likewise, and none in a very short run. Its targets come last.
    recalls: RecallReport | None = None


def summarise(seed: int, outcomes: Sequence[Outcome]) -> Report:
    def row(name: str, members: Iterable[Outcome]) -> Row:
        group = list(members)
        return Row(name, len(group), {method: _score(group, method) for method in METHODS})

    noise = [row(f"{level}%", (one for one in outcomes if one.recipe.noise == level)) for level in NOISE_LEVELS]
    kinds = [row(kind.value, (one for one in outcomes if kind in one.recipe.kinds)) for kind in FAULT_KINDS]
    types = [row(name, (one for one in outcomes if one.recipe.type == name)) for name in get_args(CaseType)]
    decoys = [row(name, (one for one in outcomes if one.recipe.variant == name)) for name in (*TRAPS, *BLINDNESS)]
    sizes = [row(f"{low}-{high:,}", (one for one in outcomes if low <= one.recipe.size <= high)) for low, high in SIZES]
    tables = (
        Table("noise", "Noise", tuple(noise)),
        Table("kind", "Fault kind", tuple(kinds)),
        Table("type", "Case type", tuple(types)),
        Table("decoy", "Trap or blind case", tuple(decoys)),
        Table("size", "Assets", tuple(sizes)),
    )
    overall = row("all", outcomes).scores
    gated = [one.gate for one in outcomes if one.gate]
    gate = summarise_gate(seed, gated) if gated else None
    targets = _targets(overall["headwater"], noise[-1], kinds, outcomes) + (gate.targets if gate else ())
    built = [one.pipeline for one in outcomes if one.pipeline]
    pipelines = summarise_pipelines(seed, built) if built else None
    if pipelines:
        targets = pipelines.targets + targets
    followed = [one.recall for one in outcomes if one.recall]
    recalls = summarise_recalls(seed, followed) if followed else None
    if recalls:
        targets += recalls.targets
    wrong = tuple(describe(one) for one in outcomes if not one.is_right("headwater"))
    return Report(seed, len(outcomes), all_met(targets), targets, overall, tables, wrong, gate, pipelines, recalls)


def describe(outcome: Outcome) -> Miss:
    recipe = outcome.recipe
    answer = outcome.answers["headwater"]
    planted = ", ".join(f"{_short(one.asset)} {one.kind}" for one in outcome.planted)
    found = ", ".join(f"{_short(one.asset)} {one.kind}" for one in answer.causes)
    case = f"{recipe.variant or recipe.type}, {recipe.size:,} assets, {recipe.noise}% noise"
    return Miss(recipe.number, case, planted or outcome.verdict, found or answer.error or answer.verdict)


def _short(urn: str) -> str:
    return stored_name(urn).partition(".")[2] or urn


def _score(outcomes: Sequence[Outcome], method: str) -> Score:
    def share(among: Callable[[Outcome], object], verdict: str = "") -> Share:
        group = [one for one in outcomes if among(one)]
        hits = (one.answers[method].verdict == verdict if verdict else one.is_right(method) for one in group)
        return Share(sum(hits), len(group))

    return Score(
        right=share(lambda one: True),
        exact=share(lambda one: one.planted),
        false_alarms=share(lambda one: not one.planted, "cause_found"),
        traps_refused=share(lambda one: one.recipe.type == "trap"),
        abstentions=share(lambda one: one.recipe.type != "blind", "inconclusive"),
    )


def _targets(overall: Score, noisiest: Row, kinds: list[Row], outcomes: Sequence[Outcome]) -> tuple[Target, ...]:
    def target(name: str, share: Share, least: int, most: int = 100) -> Target:
        return Target(f"Metadata only: {name}", str(share), least <= share.percent <= most if share.of else None)

    exact = {row.name: row.scores["headwater"].exact for row in kinds}
    # The worst kind that misses the mark; else one that was not measured; else the worst.
    weakest = min(exact, key=lambda kind: exact[kind].percent if exact[kind].of else 89.999)
    crashes = Share(sum(one.answers["headwater"].verdict == "error" for one in outcomes), len(outcomes))
    return (
        target(f"at least 97% exact at {noisiest.name} noise", noisiest.scores["headwater"].exact, 97),
        target(f"no fault kind under 90% (weakest: {weakest})", exact[weakest], 90),
        target("at most 1% false alarms", overall.false_alarms, 0, 1),
        target("every trap refused", overall.traps_refused, 100),
        target("no crash", crashes, 0, 0),
    )
