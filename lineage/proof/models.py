"""Proof for models and deployments, which only their own systems can give. Tags are claims, and are not read."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.registry import LIVE_STAGES, MlFacts, ServingReport, reported_version
from lineage.core.reproduce import show_route
from lineage.core.times import iso, spoken
from lineage.core.urns import name_of, names
from lineage.proof.result import Method, Proof, Unproven
from lineage.proof.versions import ALIAS, Standing

REPORT = "have its serving system report the version to POST /api/v1/deployments/reports/"
USE_REPLACEMENT = "Use the version that replaced it. This one stays contaminated."
LONGEST_QUOTE = 200


def is_replacement(proof: Proof) -> bool:
    """Proof that rests on an alias shows that a version is out of use, not that it is clean."""
    return any(item.field.startswith(ALIAS) for item in proof.evidence[:1])


def judge_model(
    urn: str, facts: MlFacts, *, last_good: int | None, onset: int, inputs_clean_since: int | None
) -> Proof | Unproven:
    """`last_good` is when the cause was last known to be good. Without it, nothing is proven to predate it."""
    if urn not in facts.models:
        return Unproven(_unread(urn, facts))
    standing = _standing(urn, facts, last_good, onset, inputs_clean_since)
    number = standing.held.number
    own = standing.version(number)
    if own and (cited := standing.predates(number) or standing.retrained(number)):
        method: Method = "predates" if standing.predates(number) else "retraining"
        since = own.trained_by or facts.read_at
        return Proof(method=method, summary=cited.summary, evidence=(cited,), clean_since=since)
    if suspect := standing.suspect_aliases():
        return Unproven(_move_aliases(standing, suspect))
    if own and own.stage in LIVE_STAGES:
        return Unproven(f"Archive version {number} of {standing.name}: it is still in the {own.stage} stage.")
    if proof := _replaced(standing, facts.read_at, facts.returned.get(urn, 0)):
        return proof
    if own is None:
        return Unproven(f"MLflow has no version {number} of {standing.name}. Check the registry, or ask for a waiver.")
    return Unproven(
        f"No alias of {standing.name} points to version {number}, but nothing proves that a clean version took its "
        f"place. {_retrain(standing)} If this version is not in use, ask for a waiver."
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
        return Unproven(f"Its report cannot be checked. {_unread(unread[0], facts)}")
    parents = [_standing(model, facts, last_good, onset, inputs_clean_since.get(model)) for model in sorted(models)]
    numbers = {each.urn: reported_version(report.model, each.urn, each.name, facts.separator) for each in parents}
    named = next(((each, number) for each in parents if (number := numbers[each.urn]) is not None), None)
    if named is None:
        return Unproven(_names_nothing(report, parents[0].name))
    standing, number = named
    inputs = [each.inputs_clean_since for each in parents if each.name == standing.name]
    standing = replace(standing, inputs_clean_since=None if None in inputs else max(each or 0 for each in inputs))
    clean = standing.predates(number) or standing.retrained(number)
    clean = clean or next(map(standing.of_rollback, standing.rollbacks_to(number)), None)
    served = f"version {number} of {standing.name}"
    if clean is None:
        flaw = "is not proven clean" if standing.version(number) else "MLflow does not have"
        return Unproven(
            f"It last reported {served}, which {flaw}. Deploy a rolled-back or retrained one, then {REPORT}."
        )
    if others := [each.urn for each in parents if each.name != standing.name and not each.predates(each.held.number)]:
        return Unproven(
            f"It serves the clean {served}, but DataHub says that it also serves {names(others)}, and a report names "
            "one model. Replace that too, then ask for a waiver."
        )
    summary = f"{report.sender} reported at {spoken(report.received_at)} that it serves {served}."
    command = show_route(f"deployments/reports/?{urlencode({'deployment': report.deployment})}")
    cited = Evidence(
        urn, "deployment report", "model", report.model, "a clean version", command, summary, iso(report.received_at)
    )
    return Proof(method="serving", summary=summary, evidence=(cited, clean), clean_since=report.received_at)


def _standing(urn: str, facts: MlFacts, last_good: int | None, onset: int, inputs: int | None) -> Standing:
    return Standing(
        urn=urn,
        held=facts.models[urn],
        last_good=last_good,
        onset=onset,
        inputs_clean_since=inputs,
        rollbacks=facts.rollbacks,
    )


def _replaced(standing: Standing, read_at: int, returned_at: int) -> Proof | None:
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
            summary = " ".join(each.summary for each in evidence)
            # MLflow does not record when an alias moved, so it counts from when we saw it.
            return Proof(method="retraining", summary=summary, evidence=evidence, clean_since=read_at)
    return None


def _move_aliases(standing: Standing, suspect: Mapping[str, int]) -> str:
    points = "; ".join(
        f"{alias} points to version {number}{_flaw(standing, number)}" for alias, number in suspect.items()
    )
    return f"Ask for a rollback of {standing.name}, or retrain it: {points}. {_retrain(standing)}"


def _flaw(standing: Standing, number: int) -> str:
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


def _retrain(standing: Standing) -> str:
    clean = standing.inputs_clean_since
    when = "after its inputs are cleared" if clean is None else f"after {spoken(clean)}"
    return f"A retraining counts if its run starts {when}, once that run has finished and the alias points to it."


def _unread(urn: str, facts: MlFacts) -> str:
    return facts.unread.get(urn) or f"The model registry has not been asked about {name_of(urn)} yet. Verify again."


def _names_nothing(report: ServingReport, name: str) -> str:
    text = report.model if len(report.model) <= LONGEST_QUOTE else f"{report.model[:LONGEST_QUOTE]}…"
    moving = text.removeprefix("models:/").startswith((f"{name}@", f"{name}/"))
    flaw = "names an alias or a stage, which can move" if moving else f"is not a version of {name}"
    return (
        f'It last reported "{text}", which {flaw}. Report the number of the loaded version, as models:/{name}/NUMBER.'
    )
