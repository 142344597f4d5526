"""`headwater gate` against a live server."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.examples.test_examples import EXAMPLES, PATH
from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.stack import user_environment
from tests.headwater.cli.gating import gate, gate_json, github, models  # noqa: F401

pytestmark = pytest.mark.slow

BOTH_SHAPES = {"asset", "error", "model", "verdict", "findings", "coverage", "given", "check", "url", "plan"}


def test_from_no_baseline_through_a_block_to_an_exemption(models):  # noqa: F811
    code, [nothing] = gate_json("check", "--all")
    assert (code, nothing["error"]["code"]) == (2, "no_models")
    code, [first, unknown] = gate_json("check", "churn", "no such & model?")
    assert (code, first["error"]["code"], unknown["error"]["code"]) == (2, "no_baseline", "asset_unknown")
    for line in (first, unknown):
        assert line.keys() >= BOTH_SHAPES
        assert (line["asset"], line["verdict"]) == (line["given"], "error")

    code, [early] = gate_json("exempt", "churn", "f1", "--until", "2099-01-01", "--reason", "Unused.")
    assert (code, early["error"]["code"]) == (2, "no_baseline")

    proposed = gate("baseline", "churn")
    plan = int(proposed.out.split(f"{models.url}/plans/")[1].strip("/\n"))
    assert proposed.code == 0
    assert "PROPOSED" in proposed.out
    assert "shop.raw.orders: amount" in proposed.out
    models.approve(plan)
    code, [same] = gate_json("baseline", "churn")
    assert (code, same["plan"], same["url"]) == (0, None, f"{models.url}/gate/baselines/{same['baseline']}/")
    models.accept("fraud", "eta")
    assert gate("check", "--all").code == 0

    models.drop("amount")
    code, lines = gate_json("check", "eta", "churn", "--all")
    assert (code, [line["verdict"] for line in lines]) == (1, ["warn", "block", "block"])
    assert [line["given"] for line in lines] == ["eta", "churn", lines[2]["model"]]
    assert lines[1]["url"] == f"{models.url}/gate/checks/{lines[1]['check']}/"
    assert "error" not in lines[1]
    assert models.desk.plan({"id": lines[1]["plan"]})["kind"] == "publish"
    blocked = gate("check", "churn")
    for said in ("BLOCK  churn", "shop.raw.orders [amount]", "└─ churn (model)", "0 of 2 columns profiled"):
        assert said in blocked.out
    assert "Owner         data-platform" in blocked.out
    assert re.search("Other models .*fraud", blocked.out)
    assert "column dropped" in gate("baseline", "fraud").out

    code, [wrong] = gate_json("exempt", "churn", "nonesuch", "--until", "2d", "--reason", "Unused.")
    assert (code, wrong["error"]["code"], "nonesuch" in wrong["error"]["message"]) == (2, "invalid", True)
    [printed] = (line for line in blocked.out.splitlines() if "headwater gate exempt" in line)
    code, [asked] = gate_json(*shlex.split(printed)[2:])
    assert (code, asked["url"], gate("check", "churn").code) == (0, f"{models.url}/plans/{asked['plan']}/", 1)
    models.approve(asked["plan"])
    exempt = gate("check", "churn")
    assert (exempt.code, f"Exempt until  {asked['until']}" in exempt.out) == (0, True)
    assert "WARN  churn may ship" in exempt.out
    assert "Profile its tables in DataHub" in exempt.out


def test_an_approver_lists_and_ends_an_exemption(models, make_user, make_token, monkeypatch):  # noqa: F811
    assert gate("exemptions").out == "No exemption is in force.\n"
    models.accept("churn")
    models.drop("amount")
    finding = gate_json("check", "churn")[1][0]["findings"][0]["id"]
    models.approve(gate_json("exempt", "churn", finding, "--until", "2d", "--reason", "Unused.")[1][0]["plan"])
    code, [listed] = gate_json("exemptions")
    assert (code, listed["finding"]) == (0, finding)
    assert gate("exemptions").out.startswith(f"{listed['id']}  churn, until ")

    ending = ("end-exemption", str(listed["id"]), "--reason", "It is used after all.")
    code, [refused] = gate_json(*ending)
    assert (code, refused["error"]["code"], gate("check", "churn").code) == (2, "forbidden", 0)
    monkeypatch.setenv("HEADWATER_TOKEN", make_token(make_user("ml-approver")))
    ended = gate(*ending)
    assert (ended.code, "amount was dropped" in ended.out) == (0, True)
    assert (gate("check", "churn").code, gate_json("exemptions"), gate(*ending).code) == (1, (0, []), 2)


def test_a_catalog_that_refuses_and_a_refused_token_exit_2(models, monkeypatch):  # noqa: F811
    models.accept("churn")
    models.desk.catalog.faults.refuse(503, times=None)
    code, [line] = gate_json("check", "churn")
    assert (code, line["error"]["code"], line["verdict"]) == (2, "catalog_unavailable", "error")
    monkeypatch.setenv("HEADWATER_TOKEN", "hw_not_a_token")
    for arguments in (["check", "churn"], ["check", "--all"], ["baseline", "churn"]):
        done = gate(*arguments)
        assert (done.code, done.out, "refused HEADWATER_TOKEN" in done.err) == (2, "", True)


def test_the_example_workflow_fails_on_a_block_and_says_why_in_its_comment(models, github):  # noqa: F811
    workflow = yaml.safe_load((EXAMPLES / "github-actions/gate.yml").read_text())
    [step] = (step for step in workflow["jobs"]["gate"]["steps"] if step.get("id") == "gate")
    assert step["env"].keys() == {"HEADWATER_URL", "HEADWATER_TOKEN", "GITHUB_TOKEN"} <= os.environ.keys()
    models.accept("churn")
    models.drop("amount")
    # As GitHub runs `shell: bash`.
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    settings = user_environment(PATH=PATH, GITHUB_STEP_SUMMARY="summary.md")
    with subprocess.Popen(shell, env=settings, stdout=subprocess.PIPE, text=True) as job:
        while job.poll() is None:
            models.desk.work()
            try:
                job.wait(0.05)
            except subprocess.TimeoutExpired:
                continue
        assert (job.returncode, "::error title=A model is blocked::" in job.stdout.read()) == (1, True)
    [comment], summary = github.comments, Path("summary.md").read_text()
    assert "### BLOCK `churn`" in summary
    assert comment["body"].endswith(summary.strip())


def test_it_loads_neither_django_nor_datahubs_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "headwater", "gate", "check", "a"]
    settings = user_environment(HEADWATER_URL=NOBODY_HOME.url, HEADWATER_TOKEN="token")
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot be reached" in done.stderr
    assert "requests" in loaded
    assert not loaded & {"django", "datahub", "celery"}
