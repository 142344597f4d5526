"""The pages that are timed, and what each must show."""

from datetime import timedelta
from urllib.parse import urlencode

from django.db.models import Max
from msgspec import Struct

from approvals.models import AuditEntry
from incidents.models import Hold, Incident

FULL = 50


class Case(Struct, frozen=True):
    name: str
    path: str
    # The answer has this at least so many times.
    shows: str
    times: int = 1
    # Its cost follows the period that it sums up, so it has no target.
    aggregate: bool = False


def cases(size: int) -> list[Case]:
    """For the database in use, which `history.fill` has filled."""
    # The newest incident has a plan that waits and a recall that holds.
    oldest = Incident.objects.get(pk=1)
    newest = Incident.objects.get(pk=size)
    plan = size + 1000
    hold = Hold.objects.filter(recall__incident=size).aggregate(last=Max("pk"))["last"]
    middle = AuditEntry.objects.filter(topic=f"incident:{size // 2}").earliest("pk")
    until, since = ((middle.at - timedelta(days=days)).strftime("%Y-%m-%dT%H:%M") for days in (0, 30))

    def listed(name: str, rows: int, **query: object) -> Case:
        shows = '<a class="strong" href="/incidents/' if rows else "No incident here matches"
        return Case(f"Incidents, {name}", f"/incidents/?{urlencode(query)}", shows, rows or 1)

    def logged(name: str, shows: str, times: int = FULL, **query: object) -> Case:
        return Case(f"Audit log, {name}", f"/audit/?{urlencode(query)}", shows, times)

    def rest(path: str, rows: int = FULL) -> Case:
        return Case(f"REST {path.partition('=')[0]}", f"/api/v1/{path}", '{"id":', rows)

    # Two of 100 incidents are merged, so the page to compare is the last, with two rows.
    past_two = Incident.objects.filter(state="merged").order_by("pk").values_list("pk", flat=True)[1] + 1
    return [
        Case("Home", "/", f'href="/incidents/{size}/'),
        listed("unresolved", FULL),
        listed("awaiting", 20, state="awaiting"),
        *(listed(state, 2, state=state) for state in ("diagnosing", "healthy", "inconclusive", "failed")),
        *(listed(state, FULL, state=state) for state in ("diagnosed", "all")),
        listed("resolved", 34, state="resolved"),
        listed("merged", 2, state="merged", after=past_two),
        listed("assigned to me", FULL, assignee="me"),
        listed("all of mine", FULL, assignee="me", state="all"),
        listed("a deep page", FULL, state="all", after=max(size // 10, 60)),
        listed("a search that finds one", 1, q="eppeli fares", state="all"),
        listed("a search that finds 5%", FULL, q="finance", state="all"),
        listed("a search that finds all", FULL, q="shop", state="all"),
        listed("a search of the unresolved", FULL, q="finance"),
        listed("a search that finds none", 0, q="quarterly", state="all"),
        Case("The newest incident", f"/incidents/{size}/", newest.title),
        Case("The oldest incident", "/incidents/1/", "Amounts are negative"),
        Case("An open recall", f"/incidents/{size}/recall/", f'id="hold-{hold}"'),
        Case("A closed recall", "/incidents/1/recall/", "The recall is closed"),
        Case("An asset", f"/assets/?{urlencode({'urn': newest.asset})}", f'href="/incidents/{size}/'),
        Case("Approvals", "/approvals/", "/approve/", 10),
        Case("A plan", f"/plans/{plan}/", "Nothing has been written yet."),
        Case("Holds", "/holds/", '<a class="strong" href="/holds/', FULL),
        Case("Holds, all", "/holds/?state=all", '<a class="strong" href="/holds/', FULL),
        Case("A hold", f"/holds/{hold}/", newest.given),
        Case("Inbox", "/inbox/", "No such asset.", 20),
        logged("plain", 'href="/incidents/'),
        logged("by actor", "person-1", actor="person-1"),
        logged("by action", "incident.open", action="incident.op"),
        logged("by a rare action", "recall.closed", 1, action="recall.closed"),
        logged("by incident", f'href="/incidents/{size // 2}/', 10, incident=size // 2),
        logged("up to a time", 'href="/incidents/', until=until),
        logged("in a month", 'href="/incidents/', since=since, until=until),
        Case("Deploy gate", "/gate/", 'href="/gate/models/', FULL),
        Case("Trust", "/trust/", "catalog.table_", 40),
        *map(rest, ("incidents/", "alerts/", "plans/", "holds/", "holds/?state=active", "audit/")),
        *map(rest, ("gate/checks/", "gate/models/", "trust/", "trust/assets/")),
        rest(f"incidents/?asset={oldest.asset}", 1),
        rest("plans/?state=pending&limit=25", 25),
        rest("alerts/?state=inbox&limit=25", 25),
        Case("Reports", "/reports/", "Time to resolve", aggregate=True),
    ]
