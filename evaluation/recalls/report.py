"""The scores of a run of recalls, and whether they meet the targets."""

from collections.abc import Sequence

from msgspec import Struct

from evaluation.recalls.outcomes import RecallOutcome, RestoreOutcome
from evaluation.scores import Miss, Share, Target, all_met, never

RECALLS_FOR_A_CLAIM = 200


class Restores(Struct, frozen=True, kw_only=True):
    """One is asked for on each faulty source. Those that ran are counted again by how they ended."""

    asked: int
    refused: int
    left_alone: int
    ran: int
    equal_to_twin: int
    # Of the others that ran, those whose plan said that something is left to reload.
    said_to_be_partial: int


class RecallReport(Struct, frozen=True, kw_only=True):
    seed: int
    cases: int
    # Those whose diagnosis had the planted causes.
    recalls: int
    met: bool | None
    targets: tuple[Target, ...]
    restores: Restores
    wrong: tuple[Miss, ...]


def summarise_recalls(seed: int, outcomes: Sequence[RecallOutcome]) -> RecallReport:
    recalls = [outcome for outcome in outcomes if outcome.is_recalled]
    restores = [restore for recall in recalls for restore in recall.restores]
    counted = _count(restores)
    lossy = Share(sum(bool(restore.good_rows_lost) for restore in restores), counted.ran)
    targets = (
        *_hold_targets(recalls),
        never("Recalls: no restore loses a good row", lossy),
        never("Recalls: no crash", Share.of_true(outcome.error for outcome in outcomes)),
    )
    described = [_describe(outcome) for outcome in outcomes]
    return RecallReport(
        seed=seed,
        cases=len(outcomes),
        recalls=len(recalls),
        met=all_met(targets),
        targets=targets,
        restores=counted,
        wrong=tuple(miss for miss in described if miss.found),
    )


def _count(restores: Sequence[RestoreOutcome]) -> Restores:
    ran = [restore for restore in restores if restore.result == "ran"]
    return Restores(
        asked=len(restores),
        refused=sum(restore.result == "refused" for restore in restores),
        left_alone=sum(restore.result == "left alone" for restore in restores),
        ran=len(ran),
        equal_to_twin=sum(restore.equals_twin for restore in ran),
        said_to_be_partial=sum(bool(restore.note) and not restore.equals_twin for restore in ran),
    )


def _hold_targets(recalls: Sequence[RecallOutcome]) -> list[Target]:
    spared = Share.of_true(recall.spared_wrongly for recall in recalls)
    cleared = Share.of_true(recall.cleared_wrongly for recall in recalls)
    repaired = sum(recall.repaired for recall in recalls)
    proven = Share(repaired - sum(len(recall.still_held) for recall in recalls), repaired)
    enough_proven = proven.percent >= 95 if repaired else None
    return [
        never("Recalls: none spares a table that differs", spared),
        never("Recalls: none clears a table that differs", cleared),
        Target("Recalls: at least 95% of repaired tables are cleared", str(proven), enough_proven),
    ]


def _describe(outcome: RecallOutcome) -> Miss:
    lost = [
        f"{restore.good_rows_lost:,} of {restore.table} ({restore.history})"
        for restore in outcome.restores
        if restore.good_rows_lost
    ]
    tables = {
        "spared": outcome.spared_wrongly,
        "cleared": outcome.cleared_wrongly,
        "still held": tuple(outcome.still_held),
        "good rows lost": tuple(lost),
    }
    found = "; ".join(f"{what}: {', '.join(names)}" for what, names in tables.items() if names)
    return Miss(outcome.number, f"repair: {outcome.manner}", outcome.story, outcome.error or found)
