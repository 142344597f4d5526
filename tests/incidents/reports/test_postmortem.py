from itertools import pairwise

from markdown_it import MarkdownIt

from approvals import audit
from evaluation.estate.records import Estate
from incidents.alerts.services import grouping
from incidents.core.services import handling, incidents
from incidents.models import Alert, Comment
from lineage.core.times import HOUR, MINUTE
from tests.fixtures.desk import Api, now
from tests.incidents.web.browser import Browser
from tests.incidents.web.builders import SYSTEM, new_incident

HOSTILE = "=1+1 <!channel> <script>x</script> | [a](//b) ![c](d) *e* `f` @here"
OURS = {"heading", "paragraph", "bullet_list", "list_item", "blockquote", "table", "thead", "tbody", "tr", "th", "td"}


def read(api, incident_id):
    """Each section's text as a Markdown reader shows it, having checked that all the markup is ours."""
    response = api.get(f"incidents/{incident_id}/postmortem/")
    assert response["Content-Type"] == "text/markdown; charset=utf-8"
    tokens = MarkdownIt().enable("table").parse(response.content.decode())
    sections = {}
    title = ""
    for before, token in pairwise(tokens):
        assert token.type.removesuffix("_open").removesuffix("_close") in {*OURS, "inline", "fence"}
        parts = token.children or [token]
        allowed = {"text", "strong_open", "strong_close"} | (set() if title else {"link_open", "link_close"})
        assert token.type != "inline" or {part.type for part in token.children} <= allowed
        text = "".join(part.content for part in parts)
        title = text if (before.type, before.tag) == ("heading_open", "h2") else title
        sections[title] = f"{sections.get(title, '')} {text}".strip()
    return sections


def test_it_tells_the_whole_story_and_still_does_once_the_data_is_mended(desk, make_actor):
    estate = Estate(now())
    raw = estate.table(f"raw.{HOSTILE}")
    estate.table("mart.takings", [raw])
    job = estate.job("nightly", "load", outputs=[raw])
    estate.run(job, now() - 3 * HOUR, "FAILURE", error="disk full")
    desk.catalog.load_records(estate.records)
    number = desk.service.post("alerts/", asset=raw, title=HOSTILE, id="a").json()["incident"]
    desk.work()
    incident = desk.incident(number)
    responder = make_actor("responder", name="on_call")
    twin = new_incident(title="The twin")
    desk.decide(incident["plans"][0], "reject")
    handling.comment(responder, twin.pk, f"{HOSTILE}\n\n---\n# Loud\n1. one\n    indented\n===\n```")
    grouping.merge(responder, twin.pk, number)
    desk.decide(desk.act(incident, "recall")["plans"][-1])

    told = read(desk.auditor, number)
    for section in ("", "Summary", "Cause", "Alerts", "Recall and proof", "Comments", "Open follow-ups"):
        assert HOSTILE in told[section], section
    assert "3 hours before" in told["Times"]
    assert "disk full" in told["Cause"]
    assert "mart.takings" in told["Impact"]
    assert "Recall contained" in told["Times"]
    assert "verified" not in told["Times"]
    assert f"rejected by {desk.approver.user.username}" in told["Decisions"]
    assert "applied" in told["Decisions"]
    assert "2 held, 0 proven clean" in told["Recall and proof"]
    assert "mart.takings is still" in told["Open follow-ups"]
    assert "# Loud" in told["Comments"]
    assert "The twin" in told["Merged incidents"]
    assert told["Timeline"].index("Incident opened") < told["Timeline"].index("Recall contained")
    assert f"merged into incident {number}" in read(desk.auditor, twin.pk)["Summary"]

    browser = Browser(desk.auditor.user)
    page = browser.open(f"/incidents/{number}/postmortem/")
    assert [heading.text for heading in page.all("h2")] == list(told)[1:]
    assert HOSTILE in page.one(id="alerts").text
    assert not any(script.text for script in page.all("script"))
    saved = browser.client.get(page.one("a", css="primary")["href"])
    assert saved["Content-Disposition"] == f'attachment; filename="incident-{number}-postmortem.md"'
    assert saved.content == desk.auditor.get(f"incidents/{number}/postmortem/").content

    estate.run(job, now() - 30 * MINUTE, "SUCCESS")
    desk.catalog.load_records(estate.records)
    desk.service.post("alerts/", asset=raw, title=HOSTILE, id="a", status="resolved")
    desk.work()
    assert desk.act(incident, "diagnose")["state"] != "diagnosed"
    incidents.resolve(responder, number, "Made room.")
    mended = read(desk.auditor, number)
    assert "disk full" in mended["Cause"]
    assert "The latest says" in mended["Cause"]
    assert (mended["Impact"], mended["Fix"]) == (told["Impact"], told["Fix"])
    assert "Made room." in mended["Summary"]
    assert "Resolve the incident" not in mended["Open follow-ups"]


def test_it_is_bounded_and_says_what_it_left_out(make_token, django_assert_max_num_queries):
    incident = new_incident()
    api = Api(make_token())
    Alert.objects.bulk_create(Alert(incident=incident, title=f"{number % 60} {'x' * 900}") for number in range(600))
    Comment.objects.bulk_create(Comment(incident=incident, text="y" * 10_000) for _ in range(70))
    with audit.atomic():
        for number in range(400):
            audit.record(SYSTEM, "bell.ring", incident.key, after={"reason": f"ring-{number} {'z' * 2000}"})
    with django_assert_max_num_queries(30):
        told = read(api, incident.pk)
    assert "And 10 more" in told["Alerts"]
    assert "And 20 more" in told["Comments"]
    assert all(words in told["Timeline"] for words in ("ring-73 ", "251 entries left out", "ring-325 ", "ring-399 "))
    assert sum(map(len, told.values())) < 320_000
    assert api.get(f"incidents/{incident.pk + 1}/postmortem/").json()["error"]["code"] == "not_found"
