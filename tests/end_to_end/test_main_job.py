"""The main job on the real stack: web server, broker, workers, MCP server and catalog, each in its own process."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings

LOGS = ("web", "worker-read")


def marks(demo, plan):
    """The tags on the plan's target, and the states of its DataHub incidents."""
    query = """query($urn: String!) { dataset(urn: $urn) {
        tags { tags { tag { urn } } } incidents { incidents { status { state } } } } }"""
    with Catalog(CatalogSettings(demo.catalog_url)) as catalog:
        dataset = catalog.query(query, urn=plan["effects"][0]["target"])["dataset"]
    tags = sorted(one["tag"]["urn"].removeprefix("urn:li:tag:") for one in (dataset["tags"] or {}).get("tags", ()))
    return tags, [one["status"]["state"] for one in dataset["incidents"]["incidents"]]


def approve(demo, plan):
    approver = demo.client("catalog-approver")
    assert approver.post(f"plans/{plan['id']}/approve/", json={"digest": plan["digest"]}).status_code == 200
    return approver.poll(f"plans/{plan['id']}/", lambda body: body["state"] not in ("approved", "running"))


def test_from_an_alert_to_a_verified_write_back_and_back_again(demo):
    responder = demo.client("responder")
    posted = demo.client("service").post("alerts/", json={"asset": demo.scenarios["failed-job"]["asset"]})
    alert = posted.json()
    path = f"incidents/{alert['incident']}/"
    incident = responder.poll(path, lambda body: body["context"] or body["state"] == "failed")
    assert [(cause["kind"], len(cause["path"])) for cause in incident["diagnosis"]["causes"]] == [("job_failed", 4)]
    assert incident["context"][0]["via"] == "mcp"
    (plan,) = incident["plans"]
    assert marks(demo, plan) == (["PII"], [])

    applied = approve(demo, plan)
    assert (applied["state"], applied["effects"][2]["result"]) == ("applied", {"via": "mcp"})
    assert marks(demo, plan) == (["PII", "headwater-root-cause"], ["ACTIVE"])

    undo = responder.post(f"{path}resolve/", json={"reason": "Password rotated."}).json()["plans"][-1]
    assert approve(demo, undo)["state"] == "applied"
    assert marks(demo, plan) == (["PII"], ["RESOLVED"])

    # One id leads from the alert's request into the worker, and there to the incident.
    web, read = ([json.loads(line) for line in demo.log(name).splitlines() if line[:1] == "{"] for name in LOGS)
    for lines, action in ((web, "alert.receive"), (read, "incident.diagnosing")):
        ours = [line for line in lines if line.get("incident") == incident["id"] and line["message"] == action]
        assert ours[0]["request_id"] == posted.headers["X-Request-ID"]
    assert demo.client().get("/readyz?strict").status_code == 200

    replayed = demo.run("replay", incident["id"])
    assert (replayed.returncode, "identical" in replayed.stdout) == (0, True)
    assert demo.run("replay", 10**9).returncode == 2
    assert demo.run("audit", "verify").returncode == 0
    assert demo.run("doctor").returncode == 0


@pytest.mark.slow
def test_beat_runs_the_watches_and_a_worker_probes_the_warehouse(demo):
    responder = demo.client("responder")
    opened = responder.post("incidents/", json=demo.scenarios["stale-data"]).json()
    (cause,) = responder.poll(f"incidents/{opened['id']}/", "diagnosed")["diagnosis"]["causes"]
    assert ("deliveries_eu.main.staging_trips" in cause["asset"], cause["evidence"][0]["source"]) == (True, "probe")
    watches = responder.poll("watches/", lambda body: body["results"] and body["results"][0]["outcome"])
    assert [watch["outcome"] for watch in watches["results"]] == ["healthy"]


@pytest.mark.slow
def test_approve_racing_reject_ends_in_exactly_one_outcome(demo):
    responder = demo.client("responder")
    opened = responder.post("incidents/", json=demo.scenarios["null-rate"]).json()
    plans = responder.poll(f"incidents/{opened['id']}/", "diagnosed")["plans"]
    (plan,) = (one for one in plans if one["kind"] == "publish")

    def decide(verdict):
        return demo.client("catalog-approver").post(f"plans/{plan['id']}/{verdict}/", json={"digest": plan["digest"]})

    with ThreadPoolExecutor(2) as pool:
        approval, rejection = (response.status_code for response in pool.map(decide, ("approve", "reject")))
    assert sorted((approval, rejection)) == [200, 409]
    ended = responder.poll(f"plans/{plan['id']}/", "applied" if approval == 200 else "rejected")
    assert len(ended["decisions"]) == 1
    assert marks(demo, plan) == ((["headwater-root-cause"], ["ACTIVE"]) if approval == 200 else ([], []))
