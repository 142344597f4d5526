"""Filtering holds, for a recall's page and for the list across incidents."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django import forms
from django.db.models import Count, Q, QuerySet

from approvals.models import Plan
from approvals.models.plans import UNSTARTED
from approvals.policy import Kind
from incidents.models import Hold, HoldState
from incidents.web.forms import VERBATIM, Form
from lineage.core.urns import encode_name, name_of

NO_OWNER = "none"
MAX_OWNERS_OFFERED = 200
STATES = {
    HoldState.ACTIVE.value: "Held",
    HoldState.CLEARED.value: "Cleared",
    HoldState.WAIVED.value: "Waived",
    HoldState.REPLACED.value: "Replaced",
}


class HoldFilter(Form):
    q = forms.CharField(label="Asset", required=False, max_length=2000, widget=forms.SearchInput(VERBATIM))
    state = forms.ChoiceField(
        required=False,
        choices=[("all", "All"), *STATES.items()],
        error_messages={"invalid_choice": f"Choose one of all, {', '.join(STATES)}."},
    )
    owner = forms.CharField(required=False, max_length=2000, widget=forms.Select)

    def __init__(self, query: Any, holds: QuerySet[Hold], *, state: str, offering: Q | None = None) -> None:
        """`state` applies unless the query names one. `offering` picks the holds whose owners can be chosen."""
        super().__init__({**query.dict(), "state": query.get("state") or state})
        self._holds = holds
        self.narrowed = any(query.get(name) for name in ("q", "owner")) or self.data["state"] != state
        self.fields["owner"].widget.choices = _owner_choices(holds.filter(offering or Q()), query.get("owner", ""))

    def matching(self) -> QuerySet[Hold]:
        if not self.is_valid():
            return self._holds.none()
        wanted = Q()
        text = self.cleaned_data["q"]
        state = self.cleaned_data["state"]
        owner = self.cleaned_data["owner"]
        if text:
            wanted &= Q(urns__icontains=text) | Q(urns__icontains=encode_name(text)) | Q(asset__icontains=text)
        if state != "all":
            wanted &= Q(state=state)
        if owner:
            wanted &= Q(owners=[]) if owner == NO_OWNER else Q(owners__contains=[owner])
        return self._holds.filter(wanted)


def _owner_choices(holds: QuerySet[Hold], selected: str) -> list[tuple[str, str]]:
    """The owners with the most holds, and the selected one, in the order of their labels."""
    counts: Counter[str] = Counter()
    for owners, count in holds.order_by().values_list("owners").annotate(Count("pk")):
        counts.update(dict.fromkeys(owners or [NO_OWNER], count))
    offered = {owner for owner, _ in counts.most_common(MAX_OWNERS_OFFERED)} | {selected}
    choices = [(owner, "No owner" if owner == NO_OWNER else name_of(owner)) for owner in offered if owner]
    return [("", "Anyone"), *sorted(choices, key=lambda choice: (choice[1], choice[0]))]


def with_requests(holds: Sequence[Hold], topic: str) -> list[tuple[Hold, list[Plan]]]:
    """Pairs each hold of one recall with its waiver and rollback plans that have yet to run."""
    hold_by_subject = {f"{topic}/{kind}/{hold.pk}": hold.pk for hold in holds for kind in (Kind.WAIVER, Kind.ROLLBACK)}
    unstarted = Plan.objects.filter(subject__in=list(hold_by_subject), state__in=UNSTARTED)
    plans = {plan.subject: plan for plan in unstarted if not plan.overdue}
    requests: dict[int, list[Plan]] = {hold.pk: [] for hold in holds}
    for subject, hold_id in hold_by_subject.items():
        if subject in plans:
            requests[hold_id].append(plans[subject])
    return [(hold, requests[hold.pk]) for hold in holds]
