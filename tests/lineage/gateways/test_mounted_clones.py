"""A clone that belongs to another user, as one mounted into a container does."""

import os
import shutil

import pytest

from lineage.core.observations import Change
from lineage.core.snapshot import Asset
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.commits import ProjectHistory
from lineage.gateways.repositories.git import GitFailure
from lineage.gateways.repositories.health import examine
from lineage.gateways.repositories.policy import RepositoryPolicy, last_commit
from tests.fixtures.repos import commit, git

MODEL = "dbt/models/orders.sql"
POLICY = RepositoryPolicy(project="shop", path="clone/dbt")
ORDERS = Asset(
    "urn:li:dataset:(urn:li:dataPlatform:dbt,shop.orders,PROD)",
    dbt_id="model.shop.orders",
    dbt_file="models/orders.sql",
)
FAR_FUTURE = 4_000_000_000_000


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    commit(folder, {MODEL: "select 1\n\n\n\nfrom a\n", ".gitattributes": "*.sql diff=own merge=own filter=own\n"})
    git(folder, "checkout", "-b", "side")
    commit(folder, {MODEL: "select 2\n\n\n\nfrom a\n"})
    git(folder, "checkout", "main")
    commit(folder, {MODEL: "select 1\n\n\n\nfrom b\n"})
    git(folder, "merge", "side")
    return folder


@pytest.fixture
def give_away(tmp_path, monkeypatch):
    """Only root can change an owner, so git is told to see another one, by the switch that its own tests use."""

    def give_away():
        script(tmp_path / "bin/git", f'GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec "{shutil.which("git")}" "$@"')
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("HOME", str(tmp_path))

    return give_away


def read_everything(base):
    clone = Clone(POLICY, base)
    file = clone.read("models/orders.sql")
    assert file.text == clone.text_at(clone.commit, MODEL) == "select 2\n\n\n\nfrom b\n"
    assert clone.search("SELECT") == [MODEL]
    assert len(list(clone.revisions(ORDERS.urn, file, since=0, until=FAR_FUTURE))) == 2
    history = ProjectHistory(clone, since=0)
    states, _ = history.states(ORDERS, "models/orders.sql")
    assert history.author(states[-1]) == "Tests <tests@example.com>"
    assert isinstance(last_commit([POLICY], ORDERS, at=FAR_FUTURE, base=base), Change)


def test_the_configured_clone_is_read_whoever_owns_it_even_through_a_link(clone, give_away, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    give_away()
    read_everything(tmp_path / "link")


def test_another_user_s_remote_is_still_refused_since_a_push_runs_its_hooks(clone, give_away, tmp_path):
    git(tmp_path, "clone", "--bare", "clone", "remote")
    give_away()
    [checkup] = examine([RepositoryPolicy(project="shop", path="clone/dbt", remote="remote")], tmp_path)
    assert checkup.status == "problem"
    assert f"dubious ownership in repository at '{tmp_path / 'remote'}'" in checkup.detail


@pytest.mark.parametrize("is_ours", [True, False])
def test_nothing_in_a_clone_s_config_runs_a_program(clone, give_away, tmp_path, is_ours):
    ran = tmp_path / "ran"
    program = script(tmp_path / "program", f'echo "$@" >> "{ran}"')
    programs = ("core.fsmonitor", "core.pager", "diff.external", "diff.own.textconv", "merge.own.driver", "gpg.program")
    for name in (*programs, "filter.own.clean", "filter.own.smudge", "remote.origin.uploadpack"):
        git(clone, "config", name, program)
    git(clone, "config", "log.diffMerges", "remerge")
    # A partial clone fetches an object that it lacks.
    git(clone, "config", "remote.origin.url", str(clone))
    git(clone, "config", "remote.origin.promisor", "true")
    if not is_ours:
        give_away()

    read_everything(tmp_path)
    with pytest.raises(GitFailure):
        Clone(POLICY, tmp_path).text("1" * 40, MODEL)
    assert not ran.exists()
