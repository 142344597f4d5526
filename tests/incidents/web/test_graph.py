import json

import pytest

from approvals.models import Work
from incidents.diagnosis.services import drawing
from incidents.diagnosis.tasks import ILLUSTRATE
from incidents.models import Illustration, Incident
from tests.incidents.web.browser import Page

pytestmark = pytest.mark.slow


def part(reader, url):
    return Page(reader.client.get(url, headers={"HX-Request": "true"}))


def awaited(page):
    return page.one(css="awaited")["hx-get"]


def test_the_graph_is_drawn_when_first_viewed_and_again_when_it_is_outdated(desk, incident, browser):
    reader = browser("viewer")
    url = f"/incidents/{incident.pk}/"
    assert not Work.objects.filter(task=ILLUSTRATE.name).exists()
    again = awaited(part(reader, awaited(reader.open(url))))
    desk.work()
    charts = {template["data-figure"] for template in part(reader, again).all("template")}

    page = reader.open(url)
    graph = page.one("lineage-graph")
    verdict = page.one(id="verdict")
    nodes = {node["key"]: node for node in json.loads(graph["data-graph"])["nodes"]}
    links = {link["data-node"]: link for link in graph.one(css="lineage-list").all("a")}
    assert links.keys() == nodes.keys()
    assert {node["role"] for node in nodes.values()} == {"cause", "path", "symptom", "rejected", "affected", "ok"}
    assert {slot["data-plot"] for slot in verdict.all("div") if slot.has("data-plot")} <= charts
    assert "2 failed" in verdict.all(role="img")[0]["aria-label"]
    [rejected] = [key for key, node in nodes.items() if node["role"] == "rejected"]
    details = reader.follow(links[rejected]).one(css="node-details")
    assert "which was good in the signal" in details.text
    assert details.one(css="signal").all("polygon")
    assert "not in the graph" in part(reader, f"{graph['data-address']}?node=gone").text
    assert reader.open(f"/incidents/{incident.pk}/diagnoses/999999/lineage/").status == 404

    Illustration.objects.update(result={"format": 0})
    part(reader, awaited(reader.open(url)))
    desk.work()
    assert "Daily sales" in reader.open(url).one("lineage-graph").text
    Incident.objects.update(impact=None)
    part(reader, awaited(reader.open(url)))
    desk.work()
    assert "What lies downstream is not shown." in reader.open(url).text


def test_a_failed_drawing_says_why_and_an_earlier_diagnosis_has_its_own(desk, incident, browser, monkeypatch):
    desk.act({"id": incident.pk}, "diagnose")
    reader = browser("viewer")
    url = f"/incidents/{incident.pk}/diagnoses/{incident.diagnosis_id}/"
    again = awaited(part(reader, awaited(reader.open(url))))
    with monkeypatch.context() as patch:
        patch.setattr(drawing, "illustrate", lambda *_: 1 / 0)
        desk.work()
    failed = part(reader, again)
    assert "could not be drawn. ZeroDivisionError" in failed.text
    assert not failed.all(css="awaited")
    reader.open(failed.one("a")["href"])
    desk.work()
    assert reader.open(url).one("lineage-graph")
    assert reader.page.all(css="signal")
    assert Illustration.objects.get().diagnosis_id == incident.diagnosis_id
