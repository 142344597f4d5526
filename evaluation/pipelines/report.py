"""The scores of a run on pipelines, and whether they meet the targets."""

from collections.abc import Callable, Sequence
from statistics import median_high

from msgspec import Struct

from evaluation.pipelines.outcomes import PipelineOutcome
from evaluation.pipelines.recipes import FAULT_KINDS, PROJECTS, SOUND_KINDS
from evaluation.scores import Miss, Share, Target, all_met

CASES_FOR_A_CLAIM = 500
MIN_PERCENT_PER_KIND = 80


class Scores(Struct, frozen=True, kw_only=True):
    name: str
    cases: int
    # Of the faults that the evidence can decide.
    exact: Share
    called_healthy: Share
    # Of all faults.
    exact_of_all: Share
    called_healthy_of_all: Share
    # Of the causes that were called certain, in any case.
    certain_right: Share
    # Of the sound cases.
    false_alarms: Share
    sound_inconclusive: Share
    # Of all cases.
    right: Share


class Undecidable(Struct, frozen=True):
    reason: str
    cases: int
    exact: int
    wrong_cause: int
    inconclusive: int
    healthy: int


class PipelineReport(Struct, frozen=True, kw_only=True):
    seed: int
    cases: int
    met: bool | None
    targets: tuple[Target, ...]
    overall: Scores
    # Day one and with history, then each project.
    settings: tuple[Scores, ...]
    fault_kinds: tuple[Scores, ...]
    sound_kinds: tuple[Scores, ...]
    undecidable: tuple[Undecidable, ...]
    # Per diagnosis. None if no diagnosis said what it spent.
    median_queries: int | None
    most_queries: int | None
    # Undecidable cases are not among these.
    wrong: tuple[Miss, ...]
    wrong_undecidable: tuple[Miss, ...]


def summarise_pipelines(seed: int, outcomes: Sequence[PipelineOutcome]) -> PipelineReport:
    def having(field: str, value: object, name: str) -> Scores:
        return _scores(name, [outcome for outcome in outcomes if getattr(outcome.key.recipe, field) == value])

    overall = _scores("all", outcomes)
    settings = [having("history", False, "day one"), having("history", True, "with history")]
    settings += [having("project", project, project) for project in PROJECTS]
    fault_kinds = tuple(having("kind", kind, kind) for kind in FAULT_KINDS)
    crashes = _share(outcomes, lambda outcome: outcome.verdict == "error")
    targets = _targets(overall, fault_kinds, crashes)
    queries = [outcome.queries for outcome in outcomes if outcome.queries is not None]
    return PipelineReport(
        seed=seed,
        cases=len(outcomes),
        met=all_met(targets),
        targets=targets,
        overall=overall,
        settings=tuple(settings),
        fault_kinds=fault_kinds,
        sound_kinds=tuple(having("kind", kind, kind) for kind in SOUND_KINDS),
        undecidable=_undecidable_by_reason(outcomes),
        median_queries=median_high(queries) if queries else None,
        most_queries=max(queries, default=None),
        wrong=_misses(outcomes, undecidable=False),
        wrong_undecidable=_misses(outcomes, undecidable=True),
    )


def describe(outcome: PipelineOutcome) -> Miss:
    recipe = outcome.key.recipe
    question = outcome.question
    mart = question.asset.split(",")[1].rpartition(".")[2]
    asked = f"{mart}.{question.column}" if question.column else mart
    parts = [recipe.kind, recipe.project, "with history" if recipe.history else "day one", asked]
    if question.complaint:
        parts.append("with a complaint")
    planted = "; ".join(map(str, outcome.key.causes)) or "; ".join(("healthy", *outcome.key.harmless))
    causes = [f"{cause.table} {cause.kind}{' (certain)' if cause.is_certain else ''}" for cause in outcome.causes]
    found = "; ".join(causes) or (outcome.summary if outcome.verdict == "error" else outcome.verdict)
    return Miss(recipe.number, ", ".join(parts), planted, found)


def _share(outcomes: Sequence[PipelineOutcome], counts: Callable[[PipelineOutcome], bool]) -> Share:
    return Share(sum(map(counts, outcomes)), len(outcomes))


def _scores(name: str, outcomes: Sequence[PipelineOutcome]) -> Scores:
    faults = [outcome for outcome in outcomes if outcome.planted]
    decidable = [outcome for outcome in faults if not outcome.key.undecidable]
    sound = [outcome for outcome in outcomes if not outcome.planted]
    certain = [cause.table in outcome.planted for outcome in outcomes for cause in outcome.causes if cause.is_certain]
    return Scores(
        name=name,
        cases=len(outcomes),
        exact=_share(decidable, lambda outcome: outcome.is_right),
        called_healthy=_share(decidable, lambda outcome: outcome.verdict == "healthy"),
        exact_of_all=_share(faults, lambda outcome: outcome.is_right),
        called_healthy_of_all=_share(faults, lambda outcome: outcome.verdict == "healthy"),
        certain_right=Share(sum(certain), len(certain)),
        false_alarms=_share(sound, lambda outcome: outcome.verdict == "cause_found"),
        sound_inconclusive=_share(sound, lambda outcome: outcome.verdict == "inconclusive"),
        right=_share(outcomes, lambda outcome: outcome.is_right),
    )


def _misses(outcomes: Sequence[PipelineOutcome], *, undecidable: bool) -> tuple[Miss, ...]:
    wrong = [outcome for outcome in outcomes if not outcome.is_right]
    return tuple(describe(outcome) for outcome in wrong if bool(outcome.key.undecidable) == undecidable)


def _undecidable_by_reason(outcomes: Sequence[PipelineOutcome]) -> tuple[Undecidable, ...]:
    reasons = sorted({outcome.key.undecidable for outcome in outcomes} - {""})
    return tuple(_undecidable(reason, outcomes) for reason in reasons)


def _undecidable(reason: str, outcomes: Sequence[PipelineOutcome]) -> Undecidable:
    group = [outcome for outcome in outcomes if outcome.key.undecidable == reason]
    exact = sum(outcome.is_right for outcome in group)
    verdicts = [outcome.verdict for outcome in group]
    wrong_cause = verdicts.count("cause_found") - exact
    return Undecidable(
        reason, len(group), exact, wrong_cause, verdicts.count("inconclusive"), verdicts.count("healthy")
    )


def _targets(overall: Scores, kinds: Sequence[Scores], crashes: Share) -> tuple[Target, ...]:
    def target(name: str, share: Share, *, least: int = 0, most: int = 100) -> Target:
        return Target(f"Pipelines: {name}", str(share), least <= share.percent <= most if share.of else None)

    def weakness(kind: Scores) -> float:
        # A kind that misses the mark comes before one that was not measured, and that before one that meets it.
        return kind.exact.percent if kind.exact.of else MIN_PERCENT_PER_KIND - 0.001

    weakest = min(kinds, key=weakness)
    return (
        target("at least 95% exact where the evidence can decide", overall.exact, least=95),
        target(
            f"no kind under {MIN_PERCENT_PER_KIND}% (weakest: {weakest.name})",
            weakest.exact,
            least=MIN_PERCENT_PER_KIND,
        ),
        target("at most 1% of those faults called healthy", overall.called_healthy, most=1),
        target("at least 99% of certain causes right", overall.certain_right, least=99),
        target("at most 2% false alarms", overall.false_alarms, most=2),
        target("no crash", crashes, most=0),
    )
