"""Gathering the evidence that can clear a recall's models and deployments."""

from collections import Counter
from collections.abc import Sequence

from django.utils import timezone

from approvals.models import Effect, EffectState
from approvals.policy import Kind
from incidents.models import BLOCKING, DeploymentReport, Hold, HoldState, Recall
from incidents.models.incidents import KEY_PREFIX
from incidents.policy import Policy, load_policy
from incidents.recalls.plans.rollback import MoveAlias
from lineage.core.errors import InvalidInput
from lineage.core.registry import HeldModel, MlFacts, Rollback, ServingReport
from lineage.core.times import millis, parse_time
from lineage.core.urns import encode_name, name_of
from lineage.gateways.registry.policy import RegistryPolicy
from lineage.gateways.registry.reader import read_models
from lineage.proof.versions import ModelVersions

MODEL = "mlModel"
DEPLOYMENT = "mlModelDeployment"


def read_ml_facts(recall: Recall, holds: Sequence[Hold], policy: Policy) -> MlFacts:
    """Call it outside any transaction. A registry that is down or unset is a reason in the facts, not an error."""
    if not any(_is_active_model_or_deployment(hold) for hold in holds):
        return MlFacts()
    registry = policy.recovery.registry
    # Rollbacks are read before the registry, so that one which lands in between is not judged against older aliases.
    rollbacks = applied_rollbacks(recall)
    reports = _latest_reports(recall, [hold for hold in holds if hold.type == DEPLOYMENT])
    urns = [hold.asset for hold in holds if hold.type == MODEL]
    models, unread = read_models(urns, registry, served=[report.model for report in reports.values()])
    return MlFacts(
        models=models,
        unread={urn: str(error) for urn, error in unread.items()},
        read_at=millis(timezone.now()),
        rollbacks=rollbacks,
        reports=reports,
        returned={hold.asset: millis(hold.returned_at) for hold in holds if hold.returned_at},
        separator=registry.separator,
    )


def _is_active_model_or_deployment(hold: Hold) -> bool:
    return hold.state == HoldState.ACTIVE and hold.type in (MODEL, DEPLOYMENT)


def blocked_versions(name: str, registry: RegistryPolicy) -> dict[Hold, int]:
    """The holds that block a version of the registered model `name`, each with that version's number."""
    candidates = Hold.objects.filter(type=MODEL, state__in=BLOCKING, asset__contains=f",{encode_name(name)}")
    numbers = {}
    for hold in candidates.select_related("recall__incident").order_by("pk"):
        try:
            registered_name, number = registry.locate(hold.asset)
        except InvalidInput:
            continue
        if registered_name == name:
            numbers[hold] = number
    return numbers


def standing_of(hold: Hold, held: HeldModel) -> ModelVersions:
    recall = hold.recall
    inputs = list(recall.holds.filter(asset__in=hold.parents).values_list("clean_since", flat=True))
    clean = [millis(since) for since in inputs if since]
    return ModelVersions(
        urn=hold.asset,
        held=held,
        last_good=millis(recall.last_good) if recall.last_good else None,
        onset=millis(recall.onset),
        inputs_clean_since=max(clean, default=None) if len(clean) == len(inputs) else None,
        rollbacks=applied_rollbacks(recall),
    )


def contaminated_in_use(hold: Hold, held: HeldModel) -> list[int]:
    """The numbers of the contaminated versions that are in use.

    These are the held version, and any version that was trained on the same data but is missing from DataHub.
    """
    standing = standing_of(hold, held)
    separator = load_policy().recovery.registry.separator
    with_holds = {name_of(urn) for urn in hold.recall.holds.filter(type=MODEL).values_list("asset", flat=True)}
    numbers = []
    for number in sorted(held.registered.versions_in_use()):
        has_hold = f"{standing.name}{separator}{number}" in with_holds
        # A replaced hold never ends, so it must not block a version from after the repair just for having no run.
        is_after_repair = hold.state == HoldState.REPLACED and standing.follows_repair(number)
        if number == held.number or (not has_hold and not is_after_repair and standing.is_suspect(number)):
            numbers.append(number)
    return numbers


def applied_rollbacks(recall: Recall) -> tuple[Rollback, ...]:
    """The recall's rollbacks, and those of other recalls of its models whose last good time is no later."""
    earlier = Recall.objects.filter(last_good__lte=recall.last_good) if recall.last_good else Recall.objects.none()
    with_same_model = earlier.filter(holds__asset__in=recall.holds.filter(type=MODEL).values("asset"))
    topics = [recall.incident.key, *(f"{KEY_PREFIX}{pk}" for pk in with_same_model.values_list("incident", flat=True))]
    effects = Effect.objects.filter(
        plan__topic__in=topics, plan__kind=Kind.ROLLBACK, type=MoveAlias.type, state=EffectState.APPLIED
    )
    rollbacks = [_as_rollback(effect) for effect in effects.order_by("pk")]
    return tuple(sorted(rollbacks, key=lambda rollback: rollback.at))


def _as_rollback(effect: Effect) -> Rollback:
    move = MoveAlias.of(effect)
    return Rollback(
        model=move.model,
        alias=move.alias,
        previous=move.previous,
        version=move.version,
        created=move.created,
        at=parse_time(effect.result["read_back_at"]),
        plan=effect.plan_id,
    )


def _latest_reports(recall: Recall, deployments: Sequence[Hold]) -> dict[str, ServingReport]:
    count_by_name = Counter(name_of(hold.asset) for hold in deployments)
    recent = DeploymentReport.objects.filter(received_at__gte=recall.created_at)
    reports = {}
    for hold in deployments:
        # A report that came before the hold was placed is stored under the name that it gave.
        name = name_of(hold.asset)
        latest = recent.filter(deployment__in=[*hold.urns, name]).order_by("pk").last()
        if latest and (latest.deployment != name or count_by_name[name] == 1):
            reports[hold.asset] = ServingReport(
                id=latest.pk,
                deployment=latest.deployment,
                model=latest.model,
                sender=latest.sender,
                received_at=millis(latest.received_at),
            )
    return reports
