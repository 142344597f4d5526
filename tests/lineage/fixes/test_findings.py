"""From a fault in a real dbt project, through its investigation, to a fix and a test that real dbt runs."""

from datetime import timedelta

import pytest
import yaml
from django.template.loader import render_to_string
from django.utils.html import escape

from evaluation.estate.records import Estate
from incidents.models import Incident
from lineage.core.complaints import Complaint
from lineage.core.times import DAY, HOUR, moment
from lineage.reports.fixes import pull_request_body
from tests.fixtures.desk import now
from tests.fixtures.repos import apply, commit, git
from tests.incidents.fixes.conftest import pull_requests
from tests.incidents.fixes.github_double import NAME, TOKEN, GitHubDouble
from tests.lineage.fixes.faulty_project import FAULTS, MACROS, PROPERTIES, FaultyProject

pytestmark = pytest.mark.slow

# By pipeline: the draft's method, and its test's type.
EXPECTED = {
    "doubled": ("add_test", "unique"),
    "nulls": ("add_test", "not_null"),
    "units": ("add_test", "singular"),
    "country": ("add_test", "singular"),
    "stopped": ("add_test", "singular"),
    "hole": ("add_test", "singular"),
    "orphans": ("add_test", "relationships"),
    "narrowed": ("revert", "singular"),
    "joined": ("revert", "unique"),
    "macro": ("revert", None),
    "renamed": ("follow_rename", None),
    "status": ("extend_values", "accepted_values"),
}
DIRECTIONS = {"narrowed": "low", "joined": "high", "macro": "high"}


def day(days_ago):
    return (moment(now()).date() - timedelta(days=days_ago)).isoformat()


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return FaultyProject(tmp_path_factory.mktemp("faulty"))


@pytest.fixture
def project(built, catalog, tmp_path):
    catalog.load_records(built.records)
    return built.copy(tmp_path)


def test_a_fault_in_a_source_gets_a_note_with_its_segment_and_days(project, catalog):
    fix = project.fix(catalog, "country")
    note = fix.owner_note
    assert note.segment == {"country": "de"}
    assert note.days == (day(2), day(1))
    assert note.owners == ("urn:li:corpGroup:payments",)
    assert f"reload {day(2)} to {day(1)} (UTC)" in note.text
    assert note.rows_sql in note.text
    assert note.text in pull_request_body(fix, project.diagnosis.causes[0], "http://desk/1")

    alone = project.fix(catalog, "country", repository=False)
    assert alone.outcome == "no_diff"
    assert alone.test.path == ""
    assert alone.test.code == fix.test.code


def test_a_revert_is_tried_on_the_failing_rows_of_a_dbt_test(project, catalog):
    estate = Estate(now())
    node = project.nodes["model.db.stg_joined"]
    estate.assertion(node, "unique_stg_joined_id", {now() - HOUR: "FAILURE"}, column="id")
    catalog.load_records(estate.records)
    fix = project.fix(catalog, "joined", root="stg", column=None)
    (trial,) = (trial for trial in fix.trials if "fail unique(id)" in trial.after.summary)
    assert fix.outcome == "cures"
    assert trial.after.observed == "0"
    assert trial.before.observed != "0"


def test_without_a_commit_the_template_that_datahub_recorded_is_restored(project, catalog):
    file = "models/stg_joined.sql"
    sound = git(project.clone, "show", f"HEAD~4:{file}") + "\n"
    git(project.clone, "checkout", "--orphan", "squashed")
    commit(project.clone, {}, at=now() - 90 * DAY)
    node = project.nodes["model.db.stg_joined"]
    (today,) = (
        record for record in project.records if (record["entityUrn"], record["aspectName"]) == (node, "viewProperties")
    )
    estate = Estate(now())
    before = {"materialized": True, "viewLanguage": "SQL", "viewLogic": sound}
    estate.add(node, "viewProperties", before, at=now() - 2 * DAY)
    estate.add(node, "viewProperties", today["aspect"]["json"])
    catalog.reset()
    catalog.load_records([*(record for record in project.records if record is not today), *estate.records])
    fix = project.fix(catalog, "joined", complaint=Complaint(direction="high"))
    apply(project.clone, fix.diff)
    assert fix.outcome == "cures"
    assert (project.clone / file).read_text() == sound


def test_a_list_in_a_variable_is_extended_with_the_test_that_repeats_it(project, catalog):
    listed = (
        "    columns:\n      - name: status\n        tests:\n          - accepted_values: {values: [paid, shipped]}\n"
    )
    files = {
        "dbt_project.yml": (project.clone / "dbt_project.yml").read_text()
        + "vars:\n  sold:\n    - paid\n    - shipped\n",
        "macros/money.sql": MACROS.replace("'paid', 'shipped'", "'{{ var('sold') | join(\"', '\") }}'"),
        "models/status.yml": f"models:\n  - name: stg_status\n{listed}",
    }
    commit(project.clone, files, at=now() - HOUR)
    fix = project.fix(catalog, "status")
    apply(project.clone, fix.diff)
    assert fix.outcome == "cures"
    assert (project.clone / "dbt_project.yml").read_text() == files["dbt_project.yml"] + "    - in_transit\n"
    assert "[paid, shipped, in_transit]" in (project.clone / "models/status.yml").read_text()


@pytest.mark.parametrize("host", ["github", "remote"])
def test_a_test_in_a_new_file_can_be_the_whole_pull_request(project, desk, monkeypatch, host):
    remote = project.home / "remote.git"
    git(project.home, "clone", "--bare", "clone", remote)
    policy = {
        "warehouses": [{"platform": "duckdb", "url": "duckdb:///db.duckdb"}],
        "repositories": [{"project": "db", "path": "clone", host: NAME if host == "github" else "remote.git"}],
    }
    (project.home / "headwater.yaml").write_text(yaml.safe_dump(policy))
    desk.approver = desk.api("code-approver")
    with GitHubDouble(remote) as github:
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        incident = desk.diagnosed("db.main.daily_units", column="revenue")
        (plan,) = pull_requests(incident)
        assert desk.decide(plan)["state"] == "applied"
    fix = incident["fix"]
    assert fix["outcome"] == "test_only"
    assert fix["owner_note"]["days"] == [day(2), day(1)]
    assert git(remote, "show", f"{fix['branch']}:{fix['test']['path']}") + "\n" == fix["test"]["code"]
    page = render_to_string("incidents/_fix.html", {"incident": Incident.objects.get(pk=incident["id"])})
    assert all(escape(text) in page for text in (fix["owner_note"]["text"], fix["test"]["summary"], "payments"))


def test_each_test_fails_on_its_fault_and_passes_once_that_is_repaired(project, catalog):
    later_edit = "orders.status,"
    tests = {}
    repairs = []
    for name, (method, test) in EXPECTED.items():
        complaint = Complaint(direction=DIRECTIONS[name]) if name in DIRECTIONS else None
        fix = project.fix(catalog, name, complaint=complaint)
        outcome = "test_only" if method == "add_test" else "cures"
        assert (name, fix.method, fix.outcome, fix.test and fix.test.type) == (name, method, outcome, test), fix
        assert (fix.owner_note is None) == (method == "revert")
        repairs.append((fix.diff, fix.test.path if fix.test else ""))
        if fix.test:
            git(project.clone, "apply", f"--include={fix.test.path}", given=fix.diff.encode())
            commit(project.clone, {})
            tests[name] = fix.test

    # The draft for the new status handles it, so its test is for the next one.
    project.sql("update raw.status set status = 'lost' where id = 1")
    results = project.dbt("test")
    assert results.pop("not_null_stg_joined_id") == "pass"
    assert list(results.values()) == ["fail"] * len(tests), results

    for diff, test_path in repairs:
        git(project.clone, "apply", f"--exclude={test_path}", given=diff.encode())
    project.reload("status", "renamed")
    project.sql("update raw.status set status = (select status from raw.hole where id = 1) where id = 1")
    assert set(project.dbt("build").values()) == {"success", "pass"}
    revenue = {name: round(project.sql(f"select sum(revenue) from daily_{name}")[0][0]) for name in FAULTS}
    assert revenue == dict.fromkeys(FAULTS, revenue["hole"]) | {"macro": pytest.approx(revenue["hole"] * 1.02, abs=2)}
    assert later_edit in (project.clone / "models/stg_narrowed.sql").read_text()
    assert (project.clone / "models/properties.yml").read_text() == PROPERTIES.replace(
        "[not_null]", "[not_null, unique]"
    )
