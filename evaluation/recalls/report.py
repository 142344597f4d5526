"""The scores of a run of recalls, and whether they meet the targets."""

from collections.abc import Sequence

from msgspec import Struct

from evaluation.metadata.grading.scores import Miss, Share, Target, all_met
from evaluation.recalls.outcomes import RecallOutcome, RestoreOutcome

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
    spared = Share(sum(bool(one.spared_wrongly) for one in recalls), len(recalls))
    cleared = Share(sum(bool(one.cleared_wrongly) for one in recalls), len(recalls))
    repaired = sum(one.repaired for one in recalls)
    proven = Share(repaired - sum(len(one.still_held) for one in recalls), repaired)
    restores = [restore for one in recalls for restore in one.restores]
    counted = _count(restores)
    lossy = Share(sum(bool(restore.good_rows_lost) for restore in restores), counted.ran)
    crashes = Share(sum(bool(one.error) for one in outcomes), len(outcomes))
    targets = (
        Target("Recalls: none spares a table that differs", str(spared), _is_none(spared)),
        Target("Recalls: none clears a table that differs", str(cleared), _is_none(cleared)),
        Target(
            "Recalls: at least 95% of repaired tables are cleared",
            str(proven),
            proven.percent >= 95 if repaired else None,
        ),
        Target("Recalls: no restore loses a good row", str(lossy), _is_none(lossy)),
        Target("Recalls: no crash", str(crashes), _is_none(crashes)),
    )
    described = [_describe(one) for one in outcomes]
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


def _is_none(share: Share) -> bool | None:
    return share.percent == 0 if share.of else None


def _describe(outcome: RecallOutcome) -> Miss:
    lost = [f"{one.good_rows_lost:,} of {one.table} ({one.history})" for one in outcome.restores if one.good_rows_lost]
    tables = {
        "spared": outcome.spared_wrongly,
        "cleared": outcome.cleared_wrongly,
        "still held": tuple(outcome.still_held),
        "good rows lost": tuple(lost),
    }
    found = "; ".join(f"{what}: {', '.join(names)}" for what, names in tables.items() if names)
    return Miss(outcome.number, f"repair: {outcome.manner}", outcome.story, outcome.error or found)
