"""What is in force for a model: its baseline and its exemptions. Both can come from another version in its group."""

from collections.abc import Sequence

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals.locks import lock
from incidents.models.gate import GateBaseline, GatedModel, GateExemption

WATCHED = GatedModel.objects.exclude(due_at=None)


def lock_gate() -> None:
    """Before any model's row, since a change to one version can reach the others in its group."""
    lock("gate")


def relatives(urn: str, groups: Sequence[str]) -> QuerySet[GatedModel]:
    """The version itself, and the others in its groups."""
    return GatedModel.objects.filter(Q(urn=urn) | Q(groups__overlap=list(groups)))


def baseline_for(urn: str, groups: Sequence[str]) -> GateBaseline | None:
    """Its own, else the one last accepted in its group."""
    accepted = GateBaseline.objects.exclude(accepted_at=None).defer("result").order_by("accepted_at", "pk")
    return accepted.filter(model__urn=urn).last() or accepted.filter(model__in=relatives(urn, groups)).last()


def exemptions_for(urn: str, groups: Sequence[str]) -> QuerySet[GateExemption]:
    return GateExemption.objects.filter(model__in=relatives(urn, groups), until__gt=timezone.now()).order_by("until")
