"""The comment that a CI job keeps on its pull request, against a double of GitHub."""

import json

import pytest

from headwater.cli.gate.pull_request import MAX_COMMENT_CHARACTERS, keep_comment
from lineage.core.errors import LineageError
from tests.headwater.cli.gating import github  # noqa: F401
from tests.incidents.fixes.github_double import TOKEN, bot, person


@pytest.mark.parametrize("us", [bot("github-actions"), bot("our-app"), person("deployer")], ids=str)
def test_our_comment_is_found_past_the_first_page_and_among_copies_of_it(github, us):  # noqa: F811
    github.user = us
    keep_comment(["churn"], "First")
    ours = github.comments.pop()["body"]
    for number in range(150):
        github.comment(7, f"Remark {number}", user=person("ada"))
    for body, author in [
        (ours, person("mallory")),
        (ours.replace(us["login"], "mallory"), person("mallory")),
        (ours, bot("echo")),
        (ours, None),
        (f"> {ours}", us),
    ]:
        github.comment(7, body, user=author)
    others = [dict(one) for one in github.comments]
    address = keep_comment(["churn"], "x" * MAX_COMMENT_CHARACTERS)
    assert keep_comment(["churn"], "Third") == address
    assert github.comments[:-1] == others
    assert github.comments[-1]["body"].endswith("-->\nThird")


def test_a_lost_answer_a_pause_and_a_deleted_comment_each_leave_one(github):  # noqa: F811
    github.fail("POST issues", lost=True)
    github.fail("PATCH issues", 403, "secondary rate limit", headers={"retry-after": "7"})
    keep_comment(["churn"], "First")
    assert (len(github.comments), github.pauses) == (1, [0.5, 7])
    github.fail("PATCH issues", 404, "Not Found")
    keep_comment(["churn"], "Second")
    assert [one["body"].rpartition("\n")[2] for one in github.comments[1:]] == ["Second"]


def test_the_pull_request_is_found_from_the_event_the_ref_or_the_commit(github, monkeypatch):  # noqa: F811
    for event, ref, commit in [
        ({"issue": {"number": 8, "pull_request": {}}}, "refs/heads/main", ""),
        ({"workflow_run": {"pull_requests": [{"number": 8}]}}, "refs/heads/main", ""),
        ([], "refs/pull/8/merge", ""),
        ({"issue": {"number": 7}}, "refs/heads/topic", "8" * 40),
    ]:
        github.event.write_text(json.dumps(event))
        monkeypatch.setenv("GITHUB_REF", ref)
        monkeypatch.setenv("GITHUB_SHA", commit)
        assert "/pull/8#" in keep_comment(["churn"], "Text")
    github.pulls[1]["state"] = "closed"
    with pytest.raises(LineageError, match="not running for a pull request"):
        keep_comment(["churn"], "Text")


def test_what_keeps_it_from_commenting_is_named(github, monkeypatch):  # noqa: F811
    for name, value, cause in [
        ("GITHUB_TOKEN", "", "GITHUB_TOKEN is not set"),
        ("GITHUB_TOKEN", "expired", "Bad credentials"),
        ("GITHUB_REPOSITORY", "", "GITHUB_REPOSITORY"),
        ("GITHUB_EVENT_PATH", "", "not running for a pull request"),
    ]:
        with monkeypatch.context() as changed, pytest.raises(LineageError, match=cause) as caught:
            changed.setenv(name, value)
            keep_comment(["churn"], "Text")
        assert TOKEN not in str(caught.value)
    github.fail("GET issues", 429, headers={"retry-after": "3600"})
    with pytest.raises(LineageError, match="rate limit"):
        keep_comment(["churn"], "Text")
    github.fail("GET issues", times=3)
    with pytest.raises(LineageError, match="HTTP 502"):
        keep_comment(["churn"], "Text")
    assert (github.writes, github.pauses) == ([], [0.5, 0.5])
