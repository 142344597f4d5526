"""Proof for models and deployments, which only their own systems can give. Tags are claims, and are not read."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.registry import LIVE_STAGES, MlFacts, ServingReport, reported_version
from lineage.core.reproduce import show_route
from lineage.core.times import format_time, iso
from lineage.core.urns import name_of, names
from lineage.proof.result import Method, Proof, Unproven
from lineage.proof.versions import ALIAS, ModelVersions

REPORT = "have its serving system report the version to POST /api/v1/deployments/reports/"
USE_REPLACEMENT = "Use the version that replaced it. This one stays contaminated."
MAX_QUOTE_LENGTH = 200


def is_replacement(proof: Proof) -> bool:
    """Proof that rests on an alias shows that a version is out of use, not that it is clean."""
    return any(item.field.startswith(ALIAS) for item in proof.evidence[:1])


def judge_model(
    urn: str, facts: MlFacts, *, last_good: int | None, onset: int, inputs_clean_since: int | None
) -> Proof | Unproven:
    """`last_good` is when the cause was last known to be good. Without it, nothing is proven to predate it."""
    if urn not in facts.models:
        return Unproven(_explain_unread(urn, facts))
    standing = _standing(urn, facts, last_good, onset, inputs_clean_since)
    number = standing.held.number
    version = standing.version(number)
    if proof := _prove_by_training_run(standing, facts.read_at):
        return proof
    if suspect := standing.suspect_aliases():
        return Unproven(_advise_moving_aliases(standing, suspect))
    if version and version.stage in LIVE_STAGES:
        return Unproven(f"Archive version {number} of {standing.name}: it is still in the {version.stage} stage.")
    if proof := _prove_by_replacement(standing, facts.read_at, facts.returned.get(urn, 0)):
        return proof
    if version is None:
        return Unproven(f"MLflow has no version {number} of {standing.name}. Check the registry, or ask for a waiver.")
    return Unproven(
        f"No alias of {standing.name} points to version {number}, but nothing proves that a clean version took its "
        f"place. {_explain_retraining(standing)} If this version is not in use, ask for a waiver."
    )


def judge_deployment(
    urn: str,
    models: Sequence[str],
    facts: MlFacts,
    *,
    last_good: int | None,
    onset: int,
    inputs_clean_since: Mapping[str, int | None],
) -> Proof | Unproven:
    """`models` are its held parents. A moved alias does not show that anything reloaded, so it takes a report."""
    report = facts.reports.get(urn)
    if not models:
        return Unproven("No held model is known to be deployed here, so no report can clear it. Ask for a waiver.")
    if report is None:
        return Unproven(f"Deploy a clean version in place of {names(models)}, then {REPORT}.")
    if unread := [model for model in models if model not in facts.models]:
        return Unproven(f"Its report cannot be checked. {_explain_unread(unread[0], facts)}")
    parents = [_standing(model, facts, last_good, onset, inputs_clean_since.get(model)) for model in sorted(models)]
    for standing in parents:
        number = reported_version(report.model, standing.urn, standing.name, facts.separator)
        if number is not None:
            return _judge_served_version(urn, report, standing, number, parents)
    return Unproven(_explain_unknown_version(report, parents[0].name))


def _judge_served_version(
    urn: str, report: ServingReport, standing: ModelVersions, number: int, parents: Sequence[ModelVersions]
) -> Proof | Unproven:
    # Several versions of the model may be held. The inputs of all of them must be clean.
    inputs_clean_since = _latest_clean_inputs([parent for parent in parents if parent.name == standing.name])
    standing = replace(standing, inputs_clean_since=inputs_clean_since)
    clean = _cite_clean_version(standing, number)
    served = f"version {number} of {standing.name}"
    if clean is None:
        flaw = "is not proven clean" if standing.version(number) else "MLflow does not have"
        return Unproven(
            f"It last reported {served}, which {flaw}. Deploy a rolled-back or retrained one, then {REPORT}."
        )
    other_models = [parent for parent in parents if parent.name != standing.name]
    if others := [model.urn for model in other_models if not model.predates(model.held.number)]:
        return Unproven(
            f"It serves the clean {served}, but DataHub says that it also serves {names(others)}, and a report names "
            "one model. Replace that too, then ask for a waiver."
        )
    summary = f"{report.sender} reported at {format_time(report.received_at)} that it serves {served}."
    command = show_route(f"deployments/reports/?{urlencode({'deployment': report.deployment})}")
    cited = Evidence(
        urn, "deployment report", "model", report.model, "a clean version", command, summary, iso(report.received_at)
    )
    return Proof(method="serving", summary=summary, evidence=(cited, clean), clean_since=report.received_at)


def _latest_clean_inputs(versions: Sequence[ModelVersions]) -> int | None:
    times = [version.inputs_clean_since for version in versions]
    return None if None in times else max(at or 0 for at in times)


def _cite_clean_version(standing: ModelVersions, number: int) -> Evidence | None:
    if training_run := standing.predates(number) or standing.retrained(number):
        return training_run
    rollbacks = standing.rollbacks_to(number)
    return standing.of_rollback(rollbacks[0]) if rollbacks else None


def _prove_by_training_run(standing: ModelVersions, read_at: int) -> Proof | None:
    """The held version was trained before the contamination, or after its inputs became clean."""
    number = standing.held.number
    version = standing.version(number)
    predates = standing.predates(number)
    cited = predates or standing.retrained(number)
    if not version or not cited:
        return None
    method: Method = "predates" if predates else "retraining"
    return Proof(method=method, summary=cited.summary, evidence=(cited,), clean_since=version.trained_by or read_at)


def _standing(urn: str, facts: MlFacts, last_good: int | None, onset: int, inputs: int | None) -> ModelVersions:
    return ModelVersions(
        urn=urn,
        held=facts.models[urn],
        last_good=last_good,
        onset=onset,
        inputs_clean_since=inputs,
        rollbacks=facts.rollbacks,
    )


def _prove_by_replacement(standing: ModelVersions, read_at: int, returned_at: int) -> Proof | None:
    aliases = sorted(standing.held.registered.aliases.items())
    for rollback in reversed(standing.rollbacks):
        if (rollback.alias, rollback.version) in aliases and rollback in standing.rollbacks_to(rollback.version):
            evidence = standing.of_rollback(rollback), standing.of_alias(rollback.alias, read_at)
            # If the held version was in use again after that rollback, what was made meanwhile is not clean.
            since = rollback.at if rollback.at > returned_at else read_at
            return Proof(method="rollback", summary=evidence[0].summary, evidence=evidence, clean_since=since)
    for alias, number in aliases:
        if number > standing.held.number and (run := standing.retrained(number)):
            evidence = standing.of_alias(alias, read_at), run
            summary = " ".join(item.summary for item in evidence)
            # MLflow does not record when an alias moved, so it counts from when we saw it.
            return Proof(method="retraining", summary=summary, evidence=evidence, clean_since=read_at)
    return None


def _advise_moving_aliases(standing: ModelVersions, suspect: Mapping[str, int]) -> str:
    points = "; ".join(
        f"{alias} points to version {number}{_why_not_retrained(standing, number)}" for alias, number in suspect.items()
    )
    return f"Ask for a rollback of {standing.name}, or retrain it: {points}. {_explain_retraining(standing)}"


def _why_not_retrained(standing: ModelVersions, number: int) -> str:
    """Why a version that looks like a retraining is not one."""
    version = standing.version(number)
    clean = standing.inputs_clean_since
    if version is None or number == standing.held.number:
        return ""
    if version.run is None:
        return ", which has no training run"
    if not version.ready or version.run.status != "FINISHED":
        return f", whose run is {version.run.status}" if version.ready else f", which is {version.status}"
    return ", whose run started before its inputs were clean" if clean else ", whose inputs are not proven clean"


def _explain_retraining(standing: ModelVersions) -> str:
    clean = standing.inputs_clean_since
    when = "after its inputs are cleared" if clean is None else f"after {format_time(clean)}"
    return f"A retraining counts if its run starts {when}, once that run has finished and the alias points to it."


def _explain_unread(urn: str, facts: MlFacts) -> str:
    return facts.unread.get(urn) or f"The model registry has not been asked about {name_of(urn)} yet. Verify again."


def _explain_unknown_version(report: ServingReport, name: str) -> str:
    text = report.model if len(report.model) <= MAX_QUOTE_LENGTH else f"{report.model[:MAX_QUOTE_LENGTH]}…"
    moving = text.removeprefix("models:/").startswith((f"{name}@", f"{name}/"))
    flaw = "names an alias or a stage, which can move" if moving else f"is not a version of {name}"
    return (
        f'It last reported "{text}", which {flaw}. Report the number of the loaded version, as models:/{name}/NUMBER.'
    )
