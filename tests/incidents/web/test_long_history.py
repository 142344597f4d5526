"""What keeps pages fast over a long history changes none of their answers."""

from datetime import UTC, datetime, timedelta

from approvals import audit
from approvals.models import AuditEntry
from evaluation.estate.records import dataset_urn
from incidents.core.views.incident_search import Search
from incidents.models import Incident
from incidents.reports.services.audit_log import search_audit_log
from incidents.web import counting
from tests.incidents.web.builders import SYSTEM, new_incident


def test_trigrams_find_what_reading_every_incident_finds(db, make_user):
    person = make_user("responder")
    odd = new_incident(dataset_urn("sales (eu),2026"), title='Größe "late" 100% a\\b 売上高', column="net_total")
    caused = new_incident("shop.orders", title="Nulls")
    Incident.objects.filter(pk=caused.pk).update(causes=[dataset_urn("raw.(x)")], assignee=person, summary="It\nbroke")
    for state in ("open", "resolved"):
        Incident.objects.update(state=state)
        rows = Incident.objects.filter(state=state)
        for found, texts in {
            odd: ("röße", '"LATE"', "0%", "a\\b", "売", "売上高", "(eu),2026", "t_tot ALES", f"#{odd.pk}"),
            caused: ("raw.(x)", "it BROKE", person.username.upper(), f"{person.username} ull", "ull " * 10),
            None: ("l_te", "late nulls", "nullsshop", "ull " * 11, "'); --", "%s"),
        }.items():
            for text in texts:
                search = Search(text.strip())
                expected = [found] if found else []
                assert list(search.look_up(rows)) == list(search.scan(rows)) == expected, text


def test_history_is_counted_only_so_far_and_all_of_it_is_listed(browser, monkeypatch):
    monkeypatch.setattr(counting, "MAX_COUNTED", 2)
    incident_ids = [new_incident(title=f"late {number}").pk for number in range(7)]
    Incident.objects.filter(pk__in=incident_ids[:3]).update(state="resolved")
    viewer = browser("viewer")
    for search in ("", "late"):
        page = viewer.open("/incidents/", state="all", q=search)
        tiles = {tile.one("span").text: tile.one("strong").text for tile in page.one(id="counts").all("a")}
        assert [tiles[label] for label in ("Unresolved", "Resolved", "All", "Merged")] == ["4", "2+", "2+", "0"]
        assert "2+ incidents" in page.one(id="total").text
        assert len(page.one("tbody").all("tr")) == 7


def test_a_period_of_the_audit_log_is_whole_though_the_clock_was_set_back(db, monkeypatch):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    times = [start + timedelta(days=days) for days in (0, 40, 1, 80, 39, -400, 41)]
    for at in times:
        with monkeypatch.context() as patch:
            patch.setattr(audit.timezone, "now", lambda at=at: at)
            audit.record(SYSTEM, "clock.read", "clock")
    entries = list(AuditEntry.objects.order_by("pk"))
    bounds = [None, *times[:4], datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)]
    for since in bounds:
        for until in bounds:
            expected = [entry for entry in entries if (since or entry.at) <= entry.at <= (until or entry.at)]
            assert list(search_audit_log(SYSTEM, since=since, until=until).order_by("pk")) == expected
