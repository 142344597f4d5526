import copy
import shutil

import pytest
import yaml

from evaluation.demo import null_rate, shop_project
from evaluation.demo.calendar import Calendar
from evaluation.estate.records import Estate
from tests.fixtures.desk import now
from tests.incidents.fixes.github_double import NAME, TOKEN, GitHubDouble


@pytest.fixture(scope="session")
def furnished(tmp_path_factory):
    home = tmp_path_factory.mktemp("furnished")
    calendar = Calendar(now(), now())
    null_rate.create_files(home, calendar)
    return home, calendar


class Shop:
    """The demo's `null-rate` scenario, with its warehouse and repositories, on the desk."""

    def __init__(self, desk, home, calendar):
        self.desk = desk
        self.home = home
        self.calendar = calendar
        self.clone, self.remote = home / shop_project.CLONE, home / shop_project.REMOTE
        self.policy = copy.deepcopy(null_rate.POLICY)
        self.save_policy()
        estate = Estate(now())
        self.scenario = null_rate.build(estate, calendar)
        desk.catalog.load_records(estate.records)
        desk.approver = desk.api("code-approver")

    def save_policy(self):
        (self.home / "headwater.yaml").write_text(yaml.safe_dump(self.policy))

    def diagnosed(self):
        return self.desk.diagnosed(self.scenario.asset, column=self.scenario.column)


def pull_requests(incident):
    """Oldest first."""
    return sorted((plan for plan in incident["plans"] if plan["kind"] == "pull_request"), key=lambda plan: plan["id"])


@pytest.fixture
def shop(desk, furnished, tmp_path):
    shutil.copytree(furnished[0], tmp_path, dirs_exist_ok=True)
    return Shop(desk, tmp_path, furnished[1])


@pytest.fixture
def github(shop, monkeypatch):
    """The shop's remote, served as a GitHub repository."""
    (repository,) = shop.policy["repositories"]
    repository["github"] = NAME
    del repository["remote"]
    shop.save_policy()
    with GitHubDouble(shop.remote) as double:
        monkeypatch.setenv("GITHUB_API_URL", double.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield double
