import hashlib
import json
import shutil

import pytest

from evaluation.demo import low_revenue, stale_data
from evaluation.demo.company import build_company
from evaluation.demo.paths import new_default_policy_file
from evaluation.demo.policy_file import default_policy
from evaluation.demo.seeding import SeedState, create_files
from headwater.cli.running.demo import _welcome
from headwater.local.home import Home
from incidents.policy.yaml_file import read_policy
from lineage.core.times import DAY
from tests.fixtures.desk import now

pytestmark = pytest.mark.slow


def write_seed_of_release_0_2(home, policy, *, revenue_added):
    """As 0.2.0 left the two files. It had no low-revenue scenario."""
    for folder in ("warehouses", "repositories"):
        for path in (home / folder).glob("storefront*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    seed = {
        "founded": now() - 60 * DAY,
        "joined": {"revenue": revenue_added},
        "people": {"a": 1},
        "seeded": [],
        "policy": hashlib.sha256(stale_data.POLICY.encode()).hexdigest(),
    }
    (home / "demo-seed.json").write_text(json.dumps(seed))
    (home / "headwater.yaml").write_text(policy)


def test_a_home_of_the_last_release_gets_the_new_scenario_and_keeps_its_people_and_dates(home):
    revenue_added = now() - 20 * DAY
    write_seed_of_release_0_2(home, stale_data.POLICY, revenue_added=revenue_added)

    create_files(home, now())

    assert (home / "headwater.yaml").read_text() == default_policy()
    assert not new_default_policy_file(home).exists()
    assert (home / low_revenue.WAREHOUSE).exists()
    state = SeedState.read(home, now())
    assert state.people == {"a": 1}
    records = build_company(state.founded, now(), state.joined)[0].records
    operations = [record for record in records if record["aspectName"] == "operation"]
    (update,) = (record for record in operations if "billing." in record["entityUrn"])
    assert revenue_added - DAY < update["aspect"]["json"]["timestampMillis"] < revenue_added


def test_a_home_without_a_record_of_its_default_policy_keeps_its_file(home):
    (home / "demo-seed.json").write_text(json.dumps({"founded": now() - 60 * DAY, "people": {"a": 1}, "seeded": []}))
    (home / "headwater.yaml").write_text(stale_data.POLICY)

    create_files(home, now())

    assert (home / "headwater.yaml").read_text() == stale_data.POLICY
    assert new_default_policy_file(home).read_text() == default_policy()
    assert SeedState.read(home, now()).people == {"a": 1}


def test_an_edited_policy_is_kept_and_the_new_one_is_offered_once(home):
    edited = stale_data.POLICY + "# Mine.\n"
    write_seed_of_release_0_2(home, edited, revenue_added=now())

    create_files(home, now())
    assert ((home / "headwater.yaml").read_text(), new_default_policy_file(home).read_text()) == (
        edited,
        default_policy(),
    )
    demo = {"url": "", "catalog_url": "", "users": {"admin": {"password": ""}}, "scenarios": {}}
    assert "new default is in headwater.new.yaml" in _welcome(demo, Home(home))

    new_default_policy_file(home).unlink()
    create_files(home, now())
    assert ((home / "headwater.yaml").read_text(), new_default_policy_file(home).exists()) == (edited, False)


def test_the_commented_watch_works_and_outlasts_a_restart(home):
    path = home / "headwater.yaml"
    assert len(read_policy(path).watches) == 1
    path.write_text(path.read_text().replace("# - {upstream_of", "- {upstream_of"))

    create_files(home, now())

    assert (len(read_policy(path).watches), new_default_policy_file(home).exists()) == (2, False)
