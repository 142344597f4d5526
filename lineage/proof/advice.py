"""What the owner of a dataset that is not proven clean must do next."""

from lineage.core.urns import name_of, names
from lineage.proof.case import SecondLook
from lineage.proof.datasets import HeldDataset
from lineage.proof.dbt_runs import recorded_runs

WAIVE = "ask for a waiver that vouches for the repair"
UNCONFIRMED_RUN = (
    "DataHub shows a run of dbt, but not that it wrote this table with all of its rows. Send the artifacts of a run "
    "with `headwater send dbt`, or list the table's warehouse in the policy file."
)


def advise_owner(dataset: HeldDataset) -> str:
    """The first piece of advice that applies."""
    unclean_inputs = [urn for urn in dataset.inputs if urn not in dataset.progress.clean_since]
    if unclean_inputs:
        return _advise_waiting(dataset, unclean_inputs)
    return (
        _advise_on_runs(dataset)
        or _advise_on_investigation(dataset.second_look)
        or _advise_on_checks(dataset)
        or _advise_without_failing_checks(dataset)
    )


def _advise_waiting(dataset: HeldDataset, unclean_inputs: list[str]) -> str:
    titles = dataset.progress.titles
    if waived := [urn for urn in unclean_inputs if dataset.progress.held[urn].released]:
        then = "Once that is repaired and proven, this can be too; or ask for a waiver."
        return f"{names(waived, titles=titles)} was released without proof. {then}"
    wait = f"Wait until {names(unclean_inputs, titles=titles)} {'is' if len(unclean_inputs) == 1 else 'are'} clean."
    if _needs_ordinary_run(dataset):
        return f"{wait} Then run it as usual, so that it catches up. It needs no full refresh."
    if advice := _advise_on_symptom(dataset):
        return advice
    if dataset.build == "live":
        return f"{wait} It then clears by itself."
    return f"{wait} Then {_rebuild_phrase(dataset)}."


def _advise_on_runs(dataset: HeldDataset) -> str | None:
    if _needs_ordinary_run(dataset):
        return "Run it as usual, so that it catches up. It needs no full refresh."
    recomputed = dataset.recomputed
    if recomputed and not recomputed.agrees and not dataset.is_cause:
        rebuild = _rebuild_phrase(dataset).capitalize()
        return f"{recomputed.evidence.summary}. {rebuild}, or only those days, then verify again."
    if advice := _advise_on_symptom(dataset):
        return advice
    if _has_unconfirmed_run(dataset) and all(check.after for check in dataset.checks):
        return UNCONFIRMED_RUN
    return None


def _advise_on_symptom(dataset: HeldDataset) -> str | None:
    """For an asset between repaired causes and a symptom that still shows."""
    again = dataset.progress.again
    if not again or dataset.urn not in dataset.progress.suspected or dataset.causes_clean_since is None:
        return None
    then = f"Rebuild every table from the cause down to {name_of(again.asset)}, in full, then verify again."
    return f"No rebuild proves it clean yet. {again.symptom} {then}"


def _advise_on_investigation(look: SecondLook | None) -> str | None:
    if look is None:
        return None
    if look.found:
        return f"Repair it, then verify again. The investigation still finds this: {look.found}"
    if look.left:
        return f"Its repair is not complete. {look.left} Verify again once that is mended, or {WAIVE}."
    if look.obstacle:
        return f"Its repair could not be shown. {look.obstacle} Verify again once that is mended, or {WAIVE}."
    return None


def _advise_on_checks(dataset: HeldDataset) -> str | None:
    if dataset.subject.probe_failure and dataset.checks:
        return f"Its checks could not be run. {dataset.subject.probe_failure}"
    failing = [check for check in dataset.checks if not check.after]
    if not failing:
        return None
    remedy = "Repair it" if dataset.is_cause or dataset.build == "live" else _rebuild_phrase(dataset).capitalize()
    return f"{remedy}, so that this passes: {failing[0].before.summary}."


def _advise_without_failing_checks(dataset: HeldDataset) -> str:
    if dataset.is_cause:
        if dataset.is_fault_hidden and not any(check.conclusive for check in dataset.checks):
            return f"No check on record could see this fault, so none can prove its repair. Repair it, then {WAIVE}."
        if not dataset.checks:
            return f"No failing check is on record for it, so none can prove its repair. Repair it, then {WAIVE}."
        return f"Its signals look good again, which does not show that every row is. Reload it in full, or {WAIVE}."
    if dataset.subject.asset.materialization == "snapshot":
        return f"No run can rebuild a snapshot's history. Correct or restore its bad versions, then {WAIVE}."
    rebuild = _rebuild_phrase(dataset).capitalize()
    return f"{rebuild}: no such run is known to have started since its parents became clean."


def _rebuild_phrase(dataset: HeldDataset) -> str:
    return "rebuild it" if dataset.build == "full" else "rebuild it as a full refresh"


def _needs_ordinary_run(dataset: HeldDataset) -> bool:
    """Whether it is only stale, and no run has started since its inputs became clean."""
    if not dataset.can_catch_up:
        return False
    clean_since = dataset.inputs_clean_since
    starts = [run.started for run in recorded_runs(dataset.subject)]
    starts += [run.started for run in dataset.progress.graph.reported_runs(dataset.urn) if run.outcome == "built"]
    return clean_since is None or all(started < clean_since for started in starts)


def _has_unconfirmed_run(dataset: HeldDataset) -> bool:
    """Whether its proof waits on a run that only DataHub knows of: no upload or recovery step confirms it."""
    runs = recorded_runs(dataset.subject)
    confirmed_ends = [run.ended for run in dataset.progress.graph.reported_runs(dataset.urn)]
    confirmed_ends += [step.ended for step in dataset.steps]
    if not runs or runs[-1].ended <= max(confirmed_ends, default=0):
        return False
    may_have_been_emptied = dataset.dbt_runs().complete_since is None
    if may_have_been_emptied and any(check.after for check in dataset.checks):
        return True
    return _would_prove_clean(dataset, run_started=runs[-1].started)


def _would_prove_clean(dataset: HeldDataset, *, run_started: int) -> bool:
    if dataset.is_cause or dataset.inputs_clean_since is None:
        return False
    return (dataset.build == "full" or dataset.can_catch_up) and run_started >= dataset.inputs_clean_since
