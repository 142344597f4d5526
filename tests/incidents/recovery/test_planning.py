"""What needs no database: the policy section, choosing steps, the log, the command and the checkups."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from headwater.cli.pipelines.snapshot import command
from incidents.policy import load_policy
from incidents.policy.recovery_checkups import examine
from incidents.recovery.effects.log import HEAD, TAIL, Log, secrets_in
from incidents.recovery.plans.steps import selector
from lineage.core.errors import InvalidInput
from tests.incidents.recovery.conftest import table

TRUE = {"arguments": ["true"]}


def step(name="a", assets=("*",), **fields):
    return {"name": name, "assets": list(assets), **fields}


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([step()], "exactly one of"),
        ([step(command=TRUE, dbt={"project_dir": "."})], "exactly one of"),
        ([step(command=TRUE), step(command=TRUE)], "two steps are named 'a'"),
        ([step(assets=[], command=TRUE)], "length >= 1"),
        ([step(restore={})], "missing required field `url`"),
        ([step(restore={"url": "postgresql://me:hunter2@db/shop"})], "write the password as ${VARIABLE}"),
        ([step(airflow={"url": "http://a", "dag": "d", "token": "hunter2"})], "write the token as ${VARIABLE}"),
        ([step(dbt={"project_dir": "."}, full_refresh=True)], "goes under dbt"),
        ([step(dbt={"project_dir": ".", "select": ["a --empty"]})], "not options"),
        ([step(dbt={"project_dir": ".", "full_refresh": True}, backfill=True)], "either a backfill or a full refresh"),
        ([step(restore={"url": "duckdb:///a"}, backfill=True)], "takes no backfill"),
    ],
)
def test_a_mistake_in_a_step_is_named_with_its_line(site, steps, said):
    site.allow(*steps)
    with pytest.raises(InvalidInput, match=r"line \d+: recovery") as error:
        load_policy()
    assert said in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("definition", "released"),
    [
        ({"restore": {"url": "duckdb:///a"}}, '{"assets":["*"],"name":"a","restore":{"url":"duckdb:///a"}}'),
        (
            {"sql": {"url": "duckdb:///a", "statements": ["SELECT 1"]}},
            '{"assets":["*"],"name":"a","sql":{"statements":["SELECT 1"],"url":"duckdb:///a"}}',
        ),
    ],
)
def test_a_step_keeps_the_digest_that_stored_plans_have(site, definition, released):
    site.allow(step(**definition))
    assert load_policy().recovery.steps[0].digest == hashlib.sha256(released.encode()).hexdigest()


def test_the_documented_policies_load(site):
    examples = re.findall(
        r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/guides/recovery.md").read_text(), re.S
    )
    assert examples
    for example in examples:
        site.path.write_text(example)
        assert load_policy().recovery.steps


def test_only_the_steps_own_variables_are_kept_from_other_processes(site):
    site.allow(
        step("a", sql={"url": "postgresql://me:${WRITE_PASSWORD}@db/shop", "statements": ["SELECT 1"]}),
        step("b", command={**TRUE, "env": ["PATH", "DATAHUB_GMS_URL", "SLACK_BOT_TOKEN", "LOADER_KEY"]}),
    )
    assert load_policy().recovery.secrets == {"WRITE_PASSWORD", "LOADER_KEY"}


def test_steps_that_match_a_held_asset_come_in_the_policys_order(site):
    raw = table("shop.main.raw")
    mart = table("shop.main.mart", dbt_id="model.shop.mart")
    site.allow(
        step("z", ["raw"], command=TRUE), step("m", ["other"], command=TRUE), step("a", dbt={"project_dir": "."})
    )
    found = site.recovery(mart, raw, table("shop.main.stg_raw"))
    assert [(one.content.step, one.type, one.target) for one in found.changes] == [
        ("z", "run_command", raw.urn),
        ("a", "dbt_build", mart.urn),
    ]
    assert (found.covers, found.notes) == ({raw.urn, mart.urn}, ())
    narrowed = site.recovery(mart, raw, only=["a", "m"])
    assert narrowed.covers == {mart.urn}
    assert "m is left out" in narrowed.notes[0]
    with pytest.raises(InvalidInput, match="'rm -rf' is not on the allowlist"):
        site.recovery(raw, only=["rm -rf"])


@pytest.mark.parametrize("dbt_id", ["model.shop.a+", "model.shop.*", "model.shop.a b", "source.shop.a.b", ""])
def test_a_catalog_cannot_widen_a_dbt_selection(dbt_id):
    assert selector(dbt_id) is None


def test_planning_and_the_handlers_load_no_warehouse_driver():
    code = (
        "import django, sys; django.setup(); import incidents.recovery.plans.recover, incidents.recovery.effects;"
        "print({'duckdb', 'sqlalchemy', 'dbt'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("size", [1, 3, 7, 1000])
def test_a_secret_is_hidden_however_the_output_is_cut(monkeypatch, size):
    for name, value in {"KEY": "abcabcab", "URL": "postgresql://me:p%40ssword@db/shop", "PATH": "/bin"}.items():
        monkeypatch.setenv(name, value)
    log = Log(secrets_in(["KEY", "URL", "PATH"]))
    output = "/bin abc\0abcab p@ssword postgresql://me:p%40ssword@db/shop a"
    for start in range(0, len(output), size):
        log.write(output[start : start + size])
        assert "abc" not in log.text
        assert "ssw" not in log.text
    log.say("Done.")
    assert log.text == "/bin ${KEY} ${URL} ${URL} a\nDone.\n"


def test_a_long_log_keeps_its_start_and_its_end():
    log = Log({})
    for number in range(50_000):
        log.write(f"line {number}\n")
    assert log.text.startswith("line 0\n")
    assert log.text.endswith("line 49999\n")
    assert "left out here" in log.text
    assert len(log.text) < HEAD + TAIL + 100


def snapshot(*arguments):
    result = CliRunner().invoke(command, [*arguments, "--json"], standalone_mode=False, catch_exceptions=False)
    return result.return_value, [json.loads(line) for line in result.stdout.splitlines()]


def test_snapshots_are_taken_listed_and_verified_without_a_write(site, duck):
    duck.sql("CREATE TABLE orders AS FROM range(3); CREATE TABLE empty (id int); CREATE VIEW seen AS FROM orders")
    site.allow(tables=["orders", table("shop.main.empty").urn])
    before = duck.path.read_bytes()
    assert (snapshot("list"), snapshot("verify")[0]) == ((0, []), 2)

    code, taken = snapshot("take")
    assert (code, [(one["table"], one["rows"]) for one in taken]) == (
        0,
        [("shop.main.orders", 3), ("shop.main.empty", 0)],
    )
    code, failures = snapshot("take", "absent", "seen")
    assert (code, [one["error"]["code"] for one in failures]) == (2, ["asset_unknown", "snapshot_failed"])
    assert duck.path.read_bytes() == before
    assert snapshot("list", "orders") == snapshot("verify", "main.orders") == (0, taken[:1])
    assert snapshot("verify", "rders")[0] == 2
    assert [one.status for one in examine(load_policy())] == ["ok"]

    manifest = next(site.folder.rglob(f"{taken[0]['id']}.json"))
    manifest.with_suffix(".duckdb").write_bytes(b"")
    assert (snapshot("verify")[0], snapshot("verify", "orders")[0], snapshot("verify", "empty")[0]) == (1, 1, 0)
    assert snapshot("list")[0] == 0
    assert [one.status for one in examine(load_policy())] == ["problem"]
    manifest.write_text(manifest.read_text().replace('"rows":3', '"rows":4'))
    assert snapshot("list")[0] == 1


def test_the_doctor_names_what_a_step_lacks_and_runs_nothing(site):
    site.allow(
        step("a", command={"arguments": ["touch", "ran"]}),
        step("b", dbt={"project_dir": "absent"}),
        step("c", sql={"url": "${NOT_SET_ANYWHERE}", "statements": ["SELECT 1"]}),
    )
    _, fine, no_project, no_variable = examine(load_policy())
    assert (fine.status, no_project.status, no_variable.status) == ("ok", "problem", "note")
    assert "dbt_project.yml" in no_project.detail
    assert "NOT_SET_ANYWHERE" in no_variable.detail
    assert not (site.folder / "ran").exists()
