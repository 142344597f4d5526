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
MOST_OWNERS = 200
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
        owners: Counter[str] = Counter()
        for group, count in holds.filter(offering or Q()).order_by().values_list("owners").annotate(Count("pk")):
            owners.update(dict.fromkeys(group or [NO_OWNER], count))
        offered = {owner for owner, _ in owners.most_common(MOST_OWNERS)} | {query.get("owner", "")}
        labels = {owner: "No owner" if owner == NO_OWNER else name_of(owner) for owner in offered if owner}
        self.fields["owner"].widget.choices = [("", "Anyone"), *sorted(labels.items(), key=lambda one: one[::-1])]

    def matching(self) -> QuerySet[Hold]:
        if not self.is_valid():
            return self._holds.none()
        wanted = Q()
        (text, state, owner) = (self.cleaned_data[name] for name in ("q", "state", "owner"))
        if text:
            wanted &= Q(urns__icontains=text) | Q(urns__icontains=encode_name(text)) | Q(asset__icontains=text)
        if state != "all":
            wanted &= Q(state=state)
        if owner:
            wanted &= Q(owners=[]) if owner == NO_OWNER else Q(owners__contains=[owner])
        return self._holds.filter(wanted)


def with_requests(holds: Sequence[Hold], topic: str) -> list[tuple[Hold, list[Plan]]]:
    """Each hold of one recall, with the waiver and the rollback that wait for it."""
    subjects = {hold.pk: [f"{topic}/{kind}/{hold.pk}" for kind in (Kind.WAIVER, Kind.ROLLBACK)] for hold in holds}
    found = Plan.objects.filter(subject__in=[one for its in subjects.values() for one in its], state__in=UNSTARTED)
    plans = {plan.subject: plan for plan in found if not plan.overdue}
    return [(hold, [plans[one] for one in subjects[hold.pk] if one in plans]) for hold in holds]
