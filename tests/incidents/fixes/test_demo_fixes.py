"""The demo's scenarios, from the incident to the branch."""

import duckdb
from django.test import Client

from approvals.models import User
from evaluation.demo import null_rate, shop_project
from evaluation.demo.shop_project import STAGING
from incidents.models import ProbeRecord
from lineage.core.urns import name_of
from tests.fixtures.repos import apply, commit, git
from tests.incidents.fixes.conftest import pull_requests


def page(desk, incident):
    client = Client()
    client.force_login(User.objects.get(pk=desk.approver.user.pk), "django.contrib.auth.backends.ModelBackend")
    return client.get(f"/incidents/{incident['id']}/").content.decode()


def test_null_rate_yields_a_diff_that_applies_and_cures_the_check(shop, desk):
    incident = shop.diagnosed()
    (cause,), fix = incident["diagnosis"]["causes"], incident["fix"]
    assert (name_of(cause["asset"]), cause["kind"]) == ("shop.staging.stg_customers", "sql_change")
    (trial,) = fix["trials"]
    assert (fix["outcome"], trial["before"]["observed"], trial["after"]["observed"]) == ("cures", "12,390", "20,580")
    assert [item["source"] for item in fix["evidence"]] == ["git"]
    with duckdb.connect(shop.home / shop_project.WAREHOUSE, read_only=True) as database:
        counts = [database.execute(trial[side]["reproduce"]).fetchone()[-1] for side in ("before", "after")]
        assert counts == [12_390, 20_580]
        # The trial built nothing.
        assert database.execute("SELECT count(email) FROM staging.stg_customers").fetchone() == (12_390,)

    apply(shop.clone, fix["diff"])
    cured = (shop.clone / STAGING).read_text()
    assert "regexp" not in cured
    assert "upper(country)" in cured
    assert git(shop.clone, "hash-object", STAGING) == fix["files"][0]["new_blob"]
    assert all(text in page(desk, incident) for text in ("Cures the check", 'class="added"', "the local repository"))


def test_the_approved_plan_pushes_a_branch_and_leaves_the_clone_alone(shop, desk):
    (shop.clone / STAGING).write_text("unsaved work")
    incident = shop.diagnosed()
    (plan,), branch = pull_requests(incident), incident["fix"]["branch"]
    before = git(shop.clone, "for-each-ref"), git(shop.remote, "rev-parse", "main")
    assert git(shop.remote, "branch", "--format=%(refname:short)") == "main"

    done = desk.decide(plan)
    assert done["state"] == "applied"
    assert "No GitHub repository" in done["effects"][0]["result"]["note"]
    assert (
        git(shop.remote, "diff", "--full-index", "main", branch).splitlines()[:2]
        == (incident["fix"]["diff"].splitlines()[:2])
    )
    assert git(shop.remote, "diff", "--name-only", "main", branch) == STAGING
    assert (git(shop.clone, "for-each-ref"), git(shop.remote, "rev-parse", "main")) == before
    assert (shop.clone / STAGING).read_text() == "unsaved work"


def test_a_local_push_refuses_a_file_that_has_changed(shop, desk):
    (plan,) = pull_requests(shop.diagnosed())
    commit(shop.clone, {STAGING: "select 1"})
    git(shop.clone, "push")
    failed = desk.decide(plan)
    assert (failed["state"], "has changed on main" in failed["reason"]) == ("failed", True)
    assert git(shop.remote, "branch", "--format=%(refname:short)") == "main"


def test_orchestration_failures_yield_no_diff_and_probe_nothing(shop, desk):
    incident = desk.diagnosed(desk.load_demo()["failed-job"].asset)
    fix = incident["fix"]
    assert (fix["outcome"], fix["diff"], pull_requests(incident)) == ("no_diff", None, [])
    assert "orchestration failure" in fix["summary"]
    assert "airflow.example.com" in fix["next_steps"][0]
    assert "orchestration failure" in page(desk, incident)
    assert not ProbeRecord.objects.exists()
    assert not any("probe" in gap["reason"] for gap in incident["diagnosis"]["coverage"]["gaps"])


def test_a_restart_keeps_what_people_did(shop):
    commit(shop.clone, {"notes.md": "mine"})
    with duckdb.connect(shop.home / shop_project.WAREHOUSE) as database:
        database.execute("CREATE TABLE mine AS SELECT 7")
    null_rate.create_files(shop.home, shop.calendar)
    assert git(shop.clone, "show", "HEAD:notes.md") == "mine"
    with duckdb.connect(shop.home / shop_project.WAREHOUSE) as database:
        assert database.execute("FROM mine").fetchall() == [(7,)]
