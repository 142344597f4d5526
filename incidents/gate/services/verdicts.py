"""Recording a check. A verdict that has changed is proposed for DataHub, and told to the model's owners."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from incidents.core.services.jobs import fail, finish
from incidents.gate.events import GATE_NOTICE, GATE_VERDICT
from incidents.gate.plans import fingerprint
from incidents.gate.services.publishing import propose_verdict, withdraw_clearance
from incidents.gate.services.standing import exemptions_for, lock_gate, relatives
from incidents.models.gate import GateBaseline, GateCheck, GatedModel
from incidents.models.jobs import Job
from incidents.notifications.services.notices import Notice, give_notice
from incidents.policy import Policy
from lineage.core.errors import AssetAmbiguous, AssetUnknown, LineageError
from lineage.core.urns import name_of, names
from lineage.gate.result import GateFinding, GateResult
from lineage.gateways.datahub.spellings import spellings

SYSTEM = Actor.system()
# A model that is retrained every night would otherwise be checked in more versions every day.
WATCHED_VERSIONS = 3
MOST_TOLD = 5
# The event that started a check does not come again, so one that failed cannot wait for the next day.
RETRY_AFTER = timedelta(minutes=30)
HEADLINES = {
    "block": "The deploy gate blocks {}",
    "warn": "The deploy gate warns about {}",
    "clear": "The deploy gate clears {} again",
    "error": "The deploy gate can no longer judge {}",
}


def record_verdict(check: GateCheck, result: GateResult, policy: Policy) -> None:
    """Its model is locked. A check that a later one has overtaken is kept, and changes nothing."""
    model = check.model
    assert model is not None
    assert check.at is not None
    check.verdict = result.verdict
    finish(check, result)
    decided = model.decided
    latest = model.latest
    if not _is_overtaken(check, model):
        model.latest = check
        if check.baseline and (model.due_at or not check.reason):
            watch(model, policy)
        if result.verdict != "error":
            model.decided = check
            check.plan = propose_verdict(check, policy)
            check.save(update_fields=["plan"])
        else:
            withdraw_clearance(model)
        model.save()
        if (model.due_at or not check.reason) and _is_news(check, decided, latest):
            _tell_owners(check, model)
    after = {"verdict": result.verdict, "summary": result.summary, "snapshot": result.snapshot, "reason": check.reason}
    before = {"verdict": latest.verdict} if latest else None
    audit.record(SYSTEM, GATE_VERDICT, f"check:{check.pk}", topic=model.key, before=before, after=after)


def record_failure(check: GateCheck, error: LineageError, urn: str | None = None) -> None:
    """A model that could not be checked does not go on reading as it last did. `urn` is its own, if DataHub said."""
    lock_gate()
    check.verdict, check.at = "error", check.at or timezone.now()
    if urn is None and not isinstance(error, AssetAmbiguous):
        urn = _version_meant(check.given)
    model = GatedModel.objects.select_for_update(no_key=True).filter(urn=urn).first() if urn else None
    check.model = model
    fail(check, error)
    if model and not _is_overtaken(check, model):
        model.latest = check
        # A version that was deleted is nobody's to ship. An unknown name may only be its group's.
        is_deleted = isinstance(error, AssetUnknown) and check.given == model.urn
        retried = model.due_at and min(model.due_at, timezone.now() + RETRY_AFTER)
        model.due_at = None if is_deleted else retried
        model.save()
        withdraw_clearance(model)
    after = {"verdict": "error", "summary": str(error), "reason": check.reason}
    audit.record(SYSTEM, GATE_VERDICT, f"check:{check.pk}", topic=model.key if model else "gate", after=after)


def _version_meant(given: str) -> str | None:
    """From our own records, for when DataHub cannot say. A group stands for its version that was met last."""
    if GatedModel.objects.filter(urn=given).exists():
        return given
    forms = {form.casefold() for form in spellings(given)}

    def is_named(urn: str) -> bool:
        return urn.casefold() in forms or name_of(urn).casefold() in forms

    known = list(GatedModel.objects.order_by("-pk").values_list("urn", "groups"))
    for urn, groups in known:
        if is_named(urn) or any(map(is_named, groups)):
            return urn
    # DataHub knows a model by other names too, such as the one that it displays.
    checked = GateCheck.objects.filter(given=given).values("model")
    baselined = GateBaseline.objects.filter(given=given).values("model")
    model = GatedModel.objects.filter(Q(pk__in=checked) | Q(pk__in=baselined)).order_by("pk").last()
    return model.urn if model else None


def give_up(key: str, reason: str) -> None:
    if check := GateCheck.objects.filter(pk=int(key), state=Job.State.RUNNING).first():
        record_failure(check, LineageError(reason))


def watch(model: GatedModel, policy: Policy) -> None:
    """For a locked model, which the caller saves. It is due again no later than when an exemption ends."""
    ends = exemptions_for(model.urn, model.groups).values_list("until", flat=True)
    model.due_at = min([timezone.now() + policy.gate.recheck_every, *ends])
    others = relatives(model.urn, model.groups).exclude(pk=model.pk).exclude(due_at=None).order_by("-pk")
    GatedModel.objects.filter(pk__in=others[WATCHED_VERSIONS - 1 :]).update(due_at=None)


def _is_overtaken(check: GateCheck, model: GatedModel) -> bool:
    """By a later reading. One that failed read nothing, and so hides no verdict."""
    latest = model.latest
    if latest and check.result and not latest.result:
        latest = model.decided
    return bool(latest and latest.at and check.at and latest.at > check.at)


def _is_news(check: GateCheck, decided: GateCheck | None, latest: GateCheck | None) -> bool:
    """Whoever asked for a check sees its error. Nobody sees that of one that ran by itself, nor its end."""
    unjudged = bool(latest and latest.result and latest.verdict == "error")
    if check.verdict == "error":
        return bool(check.reason) and not unjudged
    if unjudged and latest and latest.reason:
        return True
    if decided is None:
        return check.verdict != "clear"
    return fingerprint(decided.value) != fingerprint(check.value)


def _tell_owners(check: GateCheck, model: GatedModel) -> None:
    result = check.value
    findings = [one for one in result.findings if one.action != "exempt"]
    more = [f"and {len(findings) - MOST_TOLD:,} more"] if len(findings) > MOST_TOLD else []
    lines = [*([result.summary] if result.error or not findings else []), *map(_line, findings[:MOST_TOLD]), *more]
    notice = Notice(
        title=HEADLINES[result.verdict].format(name_of(model.urn)),
        lines=(*lines, f"It was checked because {check.reason or f'{check.asked_by} asked'}."),
        path=f"/gate/checks/{check.pk}/",
        link="Open the report",
        owners=tuple(model.owners),
        domains=tuple(model.domains),
    )
    give_notice(GATE_NOTICE, f"check:{check.pk}", notice)


def _line(finding: GateFinding) -> str:
    if finding.changed_by:
        return f"• {finding.summary} (changed by {name_of(finding.changed_by)})"
    return f"• {finding.summary}" + (f" (owner: {names(finding.owners)})" if finding.owners else "")
