"""What is open, held or blocked, in the order in which one person should look at it."""

from collections.abc import Sequence

from django.db.models import BooleanField, F, Func, IntegerField, Q, QuerySet
from django.utils import timezone

from approvals.models import User
from incidents.gate.services.in_force import WATCHED
from incidents.models import Hold, HoldState, Incident
from incidents.models.gate import GatedModel
from incidents.models.incidents import ACTIVE

# These match the index incident_urgency, so that the first few are read without sorting the rest.
ACKNOWLEDGED = Func(F("acknowledged_at"), template="(%(expressions)s IS NOT NULL)", output_field=BooleanField())
SEVERITY = Func(
    F("severity"),
    template="array_position(ARRAY['critical', 'high', 'medium', 'low'], %(expressions)s::text)",
    output_field=IntegerField(),
)
UNRESOLVED = Incident.objects.filter(state__in=ACTIVE)


def open_incidents(user: User, owners: Sequence[str]) -> tuple[QuerySet[Incident], QuerySet[Incident]]:
    """The incidents that are assigned to the user or to these owners, and the others. Snoozed ones are in neither."""
    awake = UNRESOLVED.exclude(snoozed_until__gt=timezone.now()).order_by(ACKNOWLEDGED, SEVERITY, "-pk")
    awake = awake.prefetch_related("assignee").defer("context", "targets", "drift", "reached")
    theirs = Q(assignee=user) | Q(owners__overlap=list(owners))
    return awake.filter(theirs), awake.exclude(theirs)


def held_assets(owners: Sequence[str]) -> QuerySet[Hold]:
    holds = Hold.objects.filter(state=HoldState.ACTIVE, owners__overlap=list(owners))
    return holds.defer("checks", "proof").order_by(SEVERITY, "-pk")


def blocked_models(owners: Sequence[str] | None) -> QuerySet[GatedModel]:
    """The blocked models of these owners, or of anyone if None. A later inconclusive check does not lift a block."""
    blocked = WATCHED.filter(decided__verdict="block").select_related("decided").defer("footprint").order_by("-decided")
    return blocked if owners is None else blocked.filter(owners__overlap=list(owners))
