"""Gathering what can clear a recall's models and deployments."""

from collections import Counter
from collections.abc import Sequence

from django.utils import timezone

from approvals.models import Effect, EffectState
from approvals.policy import Kind
from incidents.models import DeploymentReport, Hold, HoldState, Recall
from incidents.models.incidents import KEY_PREFIX
from incidents.plans.rollback import MoveAlias
from incidents.policy import Policy
from lineage.core.registry import MlFacts, Rollback, ServingReport
from lineage.core.times import millis, parse_time
from lineage.core.urns import name_of
from lineage.gateways.registry.reader import read_models

MODEL, DEPLOYMENT = "mlModel", "mlModelDeployment"


def ml_facts(recall: Recall, holds: Sequence[Hold], policy: Policy) -> MlFacts:
    """Call it outside any transaction. A registry that is down or unset is a reason in the facts, not an error."""
    if not any(hold.state == HoldState.ACTIVE and hold.type in (MODEL, DEPLOYMENT) for hold in holds):
        return MlFacts()
    registry = policy.recovery.registry
    # Before the registry is read: a rollback that lands in between must not be judged against the older aliases.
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
        separator=registry.separator,
    )


def applied_rollbacks(recall: Recall) -> tuple[Rollback, ...]:
    """Its own, and another recall's that goes back at least as far."""
    earlier = Recall.objects.filter(last_good__lte=recall.last_good) if recall.last_good else Recall.objects.none()
    alike = earlier.filter(holds__asset__in=recall.holds.filter(type=MODEL).values("asset"))
    topics = [recall.incident.key, *(f"{KEY_PREFIX}{pk}" for pk in alike.values_list("incident", flat=True))]
    effects = Effect.objects.filter(
        plan__topic__in=topics, plan__kind=Kind.ROLLBACK, type=MoveAlias.type, state=EffectState.APPLIED
    )
    rollbacks = (
        Rollback(
            model=move.model,
            alias=move.alias,
            previous=move.previous,
            version=move.version,
            created=move.created,
            at=parse_time(effect.result["read_back_at"]),
            plan=effect.plan_id,
        )
        for effect in effects.order_by("pk")
        for move in [MoveAlias.of(effect)]
    )
    return tuple(sorted(rollbacks, key=lambda rollback: rollback.at))


def _latest_reports(recall: Recall, deployments: Sequence[Hold]) -> dict[str, ServingReport]:
    namesakes = Counter(name_of(hold.asset) for hold in deployments)
    recent = DeploymentReport.objects.filter(received_at__gte=recall.created_at)
    reports = {}
    for hold in deployments:
        # A report that came before the hold was placed is stored under the name that it gave.
        name = name_of(hold.asset)
        latest = recent.filter(deployment__in=[*hold.urns, name]).order_by("pk").last()
        if latest and (latest.deployment != name or namesakes[name] == 1):
            reports[hold.asset] = ServingReport(
                id=latest.pk,
                deployment=latest.deployment,
                model=latest.model,
                sender=latest.sender,
                received_at=millis(latest.received_at),
            )
    return reports
