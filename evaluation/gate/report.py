"""The gate's scores, and whether they meet the targets. Each model of a case counts as one check."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from evaluation.gate.outcomes import METHODS, Check, GateOutcome
from evaluation.metadata.grading.scores import Miss, Share, Target, all_met
from lineage.core.urns import name_of

SUBJECTS = ("model", "neighbour")


class GateScore(Struct, frozen=True):
    """Of the checks that should not block; of those that should; of all."""

    false_blocks: Share
    missed_blocks: Share
    exact: Share


class ChangeRow(Struct, frozen=True):
    name: str
    scores: dict[str, GateScore]
    located: Share


class GateReport(Struct, frozen=True):
    seed: int
    cases: int
    met: bool | None
    targets: tuple[Target, ...]
    overall: dict[str, GateScore]
    # Of the checks that should warn or block. The naive rule names nothing.
    located: Share
    changes: tuple[ChangeRow, ...]
    wrong: tuple[Miss, ...]


def summarise_gate(seed: int, outcomes: Sequence[GateOutcome]) -> GateReport:
    def row(name: str, members: Iterable[GateOutcome]) -> ChangeRow:
        checks = [check for outcome in members for check in outcome.checks]
        located = _share(one.located for one in checks if one.expected.verdict != "clear")
        return ChangeRow(name, {method: _score(checks, method) for method in METHODS}, located)

    names = dict.fromkeys(outcome.change for outcome in outcomes)
    changes = tuple(row(name, (one for one in outcomes if one.change == name)) for name in names)
    overall = row("all", outcomes)
    shares = {
        "Gate: no false block": overall.scores["headwater"].false_blocks,
        "Gate: no missed block": overall.scores["headwater"].missed_blocks,
        "Gate: no error": _share(one.verdicts["headwater"] == "error" for case in outcomes for one in case.checks),
    }
    targets = tuple(Target(name, str(one), one.count == 0 if one.of else None) for name, one in shares.items())
    wrong = tuple(
        miss for case in outcomes for miss, check in zip(describe(case), case.checks, strict=True) if not check.is_right
    )
    return GateReport(seed, len(outcomes), all_met(targets), targets, overall.scores, overall.located, changes, wrong)


def describe(outcome: GateOutcome) -> list[Miss]:
    """One for each check."""
    return [
        Miss(
            outcome.number,
            f"{outcome.change}, {subject}",
            f"{one.expected.verdict} {spell(one.expected.kind, one.expected.asset, one.expected.column)}".strip(),
            f"{one.verdicts['headwater']} {one.found}".strip(),
        )
        for subject, one in zip(SUBJECTS, outcome.checks, strict=True)
    ]


def spell(kind: str, asset: str, column: str | None) -> str:
    return " ".join(filter(None, (kind, asset and name_of(asset), column)))


def _score(checks: Sequence[Check], method: str) -> GateScore:
    pairs = [(check.expected.verdict, check.verdicts[method]) for check in checks]
    return GateScore(
        false_blocks=_share(given == "block" for due, given in pairs if due != "block"),
        missed_blocks=_share(given != "block" for due, given in pairs if due == "block"),
        exact=_share(given == due for due, given in pairs),
    )


def _share(hits: Iterable[bool]) -> Share:
    listed = list(hits)
    return Share(sum(listed), len(listed))
