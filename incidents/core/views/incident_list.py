"""The incident list: what needs me now?"""

from django import forms
from django.conf import settings
from django.db.models import BooleanField, Count, ExpressionWrapper, Q
from django.http import HttpResponse
from django.utils import timezone
from msgspec import Struct

from approvals.access import why_not
from approvals.models import Plan
from approvals.roles import APPROVER_ROLES, Role
from incidents.core.views.incident_search import Search
from incidents.core.views.plan_cards import is_open
from incidents.models import Alert, Incident, State
from incidents.models.incidents import ACTIVE, ENDED, WAITING, incident_id
from incidents.web.counting import AtLeast, add_up, count_some
from incidents.web.forms import Form
from incidents.web.navigation import awaiting
from incidents.web.paging import Page, paginate
from incidents.web.visits import Visit, page

PAGE_SIZE = 50
AWAITING = "awaiting"
# The `state` parameter's values, each with its label and the states that it stands for.
GROUPS: dict[str, tuple[str, list[str]]] = {
    "unresolved": ("Unresolved", ACTIVE),
    AWAITING: ("Awaiting my approval", State.values),
    "diagnosing": ("Diagnosing", WAITING),
    **{state.value: (str(state.label), [state.value]) for state in State if state not in (*WAITING, State.MERGED)},
    "all": ("All", [*ACTIVE, State.RESOLVED.value]),
    "merged": ("Merged", [State.MERGED.value]),
}


class FilterForm(Form):
    q = forms.CharField(label="Search", required=False, max_length=2000)
    state = forms.ChoiceField(
        required=False,
        choices=[(name, name) for name in GROUPS],
        error_messages={"invalid_choice": f"Choose one of {', '.join(GROUPS)}."},
    )
    assignee = forms.ChoiceField(
        required=False, choices=[("me", "me")], error_messages={"invalid_choice": "Choose me, or leave it out."}
    )
    sort = forms.ChoiceField(
        required=False,
        choices=[("newest", "newest"), ("oldest", "oldest")],
        error_messages={"invalid_choice": "Choose newest or oldest."},
    )


class Tab(Struct, frozen=True):
    name: str
    label: str
    count: int


@page()
def incident_list(visit: Visit) -> HttpResponse:
    visit.check_reader("incident")
    form = FilterForm(visit.request.GET)
    valid = form.is_valid()
    search = form.cleaned_data.get("q", "")
    group = form.cleaned_data.get("state") or "unresolved"
    oldest_first = form.cleaned_data.get("sort") == "oldest"
    only_mine = form.cleaned_data.get("assignee") == "me"

    wanted = Search(search)
    whose = Incident.objects.filter(assignee=visit.actor.user) if only_mine else Incident.objects.all()
    found = wanted.look_up(whose)
    mine = {incident_id(topic) or 0 for topic in awaiting(visit.actor).values_list("topic", flat=True)}
    by_state = dict(found.filter(state__in=ACTIVE).values_list("state").annotate(Count("state")))
    by_state |= {state: count_some(found.filter(state=state)) for state in ENDED}
    counts = {name: add_up([by_state.get(state, 0) for state in states]) for name, (_, states) in GROUPS.items()}
    awaited = wanted.scan(whose.filter(pk__in=mine))
    counts[AWAITING] = awaited.count()

    rows = awaited if group == AWAITING else found.filter(_in(GROUPS[group][1]))
    assigned = count_some(rows.filter(assignee=visit.actor.user))
    if isinstance(counts[group], AtLeast):
        rows = wanted.scan(whose.filter(state__in=GROUPS[group][1]))
    rows = rows.select_related("assignee").defer("context", "targets", "drift")
    shown = paginate(visit.request, rows, PAGE_SIZE, oldest_first=oldest_first) if valid else Page([])
    plans = _latest_plans(shown.rows)
    present = timezone.now()
    fired = Alert.objects.filter(incident__in=shown.rows, status=Alert.Status.FIRING)
    alerts = dict(fired.values_list("incident").annotate(Count("pk")))
    return visit.render(
        "incidents/list.html",
        status=form.status,
        form=form,
        search=search,
        group=group,
        only_mine=only_mine,
        assigned=assigned,
        has_any=bool(any(by_state.values()) or search or only_mine),
        oldest_first=oldest_first,
        tabs=[
            Tab(name, label, counts[name])
            for name, (label, _) in GROUPS.items()
            if name != AWAITING or visit.actor.roles & APPROVER_ROLES
        ],
        counts=counts,
        total=counts[group] if valid else 0,
        page=shown,
        rows=[
            (one, plans.get(one.key), one.pk in mine, alerts.get(one.pk, 0), one.is_active and one.is_snoozed(present))
            for one in shown.rows
        ],
        site_url=settings.HEADWATER_URL,
        may_open=why_not(visit.actor, Role.RESPONDER) is None,
        live=any(incident.state in WAITING for incident in shown.rows)
        or not {"approved", "running"}.isdisjoint(plans.values()),
    )


def _in(states: list[str]) -> Q:
    """Spelt as the conditions of the search indexes are."""
    active = [state for state in states if state in ACTIVE]
    return Q(*[("state", state) for state in states if state in ENDED], _connector=Q.OR) | (
        Q(state__in=active) if active else Q()
    )


def _latest_plans(incidents: list[Incident]) -> dict[str, str]:
    """The state of each one's newest plan that waits or runs, or else of its newest, by its key."""
    plans = Plan.objects.filter(topic__in=[incident.key for incident in incidents]).only("topic", "state", "expires_at")
    plans = plans.annotate(is_open=ExpressionWrapper(is_open(), BooleanField())).order_by("topic", "-is_open", "-pk")
    return {plan.topic: plan.shown_state for plan in plans.distinct("topic")}
