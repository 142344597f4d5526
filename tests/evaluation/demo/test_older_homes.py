import json
import shutil

from evaluation.demo import revenue, stale_data, streaming
from evaluation.demo.company import build_company
from evaluation.demo.places import newer_policy
from evaluation.demo.policy_file import default_policy
from evaluation.demo.seeding import Kept, furnish
from headwater.cli.running.demo import _welcome
from headwater.local.home import Home
from incidents.policy.yaml_file import read_policy
from lineage.core.times import DAY
from tests.fixtures.desk import now


def as_released(home, policy):
    """As 0.1 left it, two months ago. The registry stays, since it is slow to make."""
    for folder in ("billing", "snapshots", "warehouses", "repositories"):
        shutil.rmtree(home / folder)
    (home / "demo-seed.json").write_text(json.dumps({"founded": now() - 60 * DAY, "people": {"a": 1}, "seeded": []}))
    (home / "headwater.yaml").write_text(policy)


def test_an_older_home_gets_the_new_policy_and_a_mistake_from_last_night(home):
    as_released(home, stale_data.POLICY)

    furnish(home, now())

    assert ((home / "headwater.yaml").read_text(), newer_policy(home).exists()) == (default_policy(), False)
    assert (home / streaming.WAREHOUSE).exists()
    kept = Kept.read(home, now() + DAY)
    assert (kept.people, (home / revenue.WAREHOUSE).exists()) == ({"a": 1}, True)
    records = build_company(kept.founded, now(), kept.joined)[0].records
    (update,) = (one for one in records if one["aspectName"] == "operation" and "billing." in one["entityUrn"])
    assert now() - DAY < update["aspect"]["json"]["timestampMillis"] < now()


def test_an_edited_policy_is_kept_and_the_new_one_is_offered_once(home):
    edited = stale_data.POLICY + "# Mine.\n"
    as_released(home, edited)

    furnish(home, now())
    assert ((home / "headwater.yaml").read_text(), newer_policy(home).read_text()) == (edited, default_policy())
    demo = {"url": "", "catalog_url": "", "users": {"admin": {"password": ""}}, "scenarios": {}}
    assert "new default is in headwater.new.yaml" in _welcome(demo, Home(home))

    newer_policy(home).unlink()
    furnish(home, now())
    assert ((home / "headwater.yaml").read_text(), newer_policy(home).exists()) == (edited, False)


def test_the_commented_watch_works_and_outlasts_a_restart(home):
    path = home / "headwater.yaml"
    assert len(read_policy(path).watches) == 1
    path.write_text(path.read_text().replace("# - {upstream_of", "- {upstream_of"))

    furnish(home, now())

    assert (len(read_policy(path).watches), newer_policy(home).exists()) == (2, False)
