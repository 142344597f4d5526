"""The gate's scores, and whether they meet the targets. Each model of a case counts as one check."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from evaluation.gate.outcomes import METHODS, Check, GateOutcome
from evaluation.scores import Miss, Share, Target, all_met, never
from lineage.core.urns import name_of

SUBJECTS = ("model", "neighbour")


class GateScore(Struct, frozen=True):
    # Of the checks that should not block.
    false_blocks: Share
    # Of the checks that should block.
    missed_blocks: Share
    # Of all checks.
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
    checks_by_change: dict[str, list[Check]] = {}
    for outcome in outcomes:
        checks_by_change.setdefault(outcome.change, []).extend(outcome.checks)
    changes = tuple(_row(name, checks) for name, checks in checks_by_change.items())
    all_checks = [check for outcome in outcomes for check in outcome.checks]
    overall = _row("all", all_checks)
    targets = (
        never("Gate: no false block", overall.scores["headwater"].false_blocks),
        never("Gate: no missed block", overall.scores["headwater"].missed_blocks),
        never("Gate: no error", Share.of_true(check.verdicts["headwater"] == "error" for check in all_checks)),
    )
    wrong = tuple(_misses(outcomes))
    return GateReport(seed, len(outcomes), all_met(targets), targets, overall.scores, overall.located, changes, wrong)


def _row(name: str, checks: Sequence[Check]) -> ChangeRow:
    located = Share.of_true(check.located for check in checks if check.expected.verdict != "clear")
    return ChangeRow(name, {method: _score(checks, method) for method in METHODS}, located)


def _misses(outcomes: Sequence[GateOutcome]) -> Iterator[Miss]:
    for outcome in outcomes:
        for miss, check in zip(describe(outcome), outcome.checks, strict=True):
            if not check.is_right:
                yield miss


def describe(outcome: GateOutcome) -> list[Miss]:
    """What was planted and what was found, for each check."""
    described = []
    for subject, check in zip(SUBJECTS, outcome.checks, strict=True):
        expected = check.expected
        planted = f"{expected.verdict} {describe_finding(expected.kind, expected.asset, expected.column)}"
        found = f"{check.verdicts['headwater']} {check.found}"
        described.append(Miss(outcome.number, f"{outcome.change}, {subject}", planted.strip(), found.strip()))
    return described


def describe_finding(kind: str, asset: str, column: str | None) -> str:
    return " ".join(filter(None, (kind, asset and name_of(asset), column)))


def _score(checks: Sequence[Check], method: str) -> GateScore:
    pairs = [(check.expected.verdict, check.verdicts[method]) for check in checks]
    return GateScore(
        false_blocks=Share.of_true(given == "block" for expected, given in pairs if expected != "block"),
        missed_blocks=Share.of_true(given != "block" for expected, given in pairs if expected == "block"),
        exact=Share.of_true(given == expected for expected, given in pairs),
    )
