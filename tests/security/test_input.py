"""`.env` as people save it, and small files that stand for a lot of work."""

import gzip
import os
from unittest import mock

import pytest

from evaluation.sandbox.errors import SandboxError
from evaluation.sandbox.files import read_text
from headwater.environment import prepare_environment
from incidents.alerts.intake.large_json import Limit, decode, read_within_limits
from incidents.integrations.dbt.intake.artifacts import Metadata, Results, Timing
from incidents.policy.yaml_file import read_policy
from lineage.core.errors import InvalidInput
from tests.fixtures.desk import NOBODY_HOME
from tests.fixtures.stack import headwater
from tests.incidents.integrations.dbt.artifacts import ORDERS, manifest, result, run
from tests.incidents.integrations.dbt.test_send import send, write


@pytest.fixture
def read_env(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        with mock.patch.dict(os.environ):
            prepare_environment()
            return os.environ.get("LLM_MODEL"), capsys.readouterr().err

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dotenv_is_read_however_it_was_saved(read_env, encoding):
    assert read_env('export LLM_MODEL = "größe" # ours\r\n\r\nother=1\r\n', encoding) == ("größe", "")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("LLM_API_KEY: hunter2", "not NAME=value"),
        ("LLM_API_KEY='hunter2", "not NAME=value"),
        ("hunter2", "not NAME=value"),
        ("llm_api_key=hunter2", "Did you mean LLM_API_KEY?"),
        ("LLM_API_KEY=\u201chunter2\u201d", "curly quotes"),
    ],
)
def test_a_doubtful_line_is_named_without_its_value_and_costs_no_other(read_env, line, says):
    value, warning = read_env(f"# A note.\n\n{line}\nLLM_MODEL=tiny\n")
    assert value == "tiny"
    assert ".env, line 3: " in warning
    assert says in warning
    assert "hunter2" not in warning


def test_a_value_that_the_locale_cannot_hold_is_named_and_costs_no_other(tmp_path):
    (tmp_path / ".env").write_text("LLM_MODEL=größe\nDATAHUB_GMS_URL=nonsense\n", encoding="utf-8")
    done = headwater("diagnose", "a", cwd=tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert "LLM_MODEL" in done.stderr
    assert "UTF-8 locale" in done.stderr
    assert "DATAHUB_GMS_URL must be an address" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        f"assets: [{{match: &long {'x' * 100_000}}}, {'{match: *long}, ' * 300}]",
        f"limits: {{<<: [&none {{}}, &many {{<<: [{'*none, ' * 500}]}}, {'*many, ' * 500}]}}",
    ],
    ids=["a long text", "empty mappings"],
)
def test_every_use_of_an_alias_counts_towards_the_limit(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(InvalidInput, match="aliases"):
        read_policy(tmp_path / "policy.yaml")


def test_a_file_of_too_many_values_is_refused_before_it_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr("incidents.policy.yaml_file.MAX_VALUES", 1000)
    # Reading on to the end would meet the missing brackets.
    (tmp_path / "policy.yaml").write_text("signals:\n  sensitive: [" + "a, " * 5000)
    with pytest.raises(InvalidInput, match="limit of 1,000 values"):
        read_policy(tmp_path / "policy.yaml")


def test_gzip_may_have_many_parts_unless_they_are_tiny():
    def size(part):
        return sum(map(len, read_within_limits([gzip.compress(part)] * 1100, "It", Limit(2**30, "A_SETTING"))))

    assert size(b" " * 2**15) == 1100 * 2**15
    with pytest.raises(InvalidInput, match="tiny parts"):
        size(b"")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (b'{"metadata": {"dbt_schema_version": ""}, "Results": []}', "missing required field `results`"),
        (b'{"metadata": {"dbt_schema_version": ""}, "results": []}\n{}', "not JSON Lines"),
    ],
)
def test_results_in_another_form_never_read_as_an_empty_run(text, says):
    with pytest.raises(InvalidInput, match=says):
        decode(text, Results, "It")


@pytest.mark.parametrize("written", ['"20260304"', "20260304", "46085.25"])
def test_a_date_written_as_a_number_is_not_read_as_1970(written):
    metadata = f'{{"dbt_schema_version": "", "generated_at": {written}}}'
    for shape, text in ((Metadata, metadata), (Timing, f'{{"completed_at": {written}}}')):
        with pytest.raises(InvalidInput, match="_at is not a time"):
            decode(text.encode(), shape, "It")


@pytest.mark.parametrize("written", ['"2026-03-04T06:00:00Z"', '"2026-03-04 07:00:00+0100"', "1772604000"])
def test_other_spellings_of_a_time_agree(written):
    assert decode(f'{{"started_at": {written}}}'.encode(), Timing, "It").started_at.timestamp() == 1772604000


def test_artifacts_are_found_in_any_letter_case(tmp_path):
    write(tmp_path, Manifest=manifest(), RUN_RESULTS=run(result(ORDERS, "error"), which="compile"))
    code, answer = send(tmp_path, HEADWATER_URL=NOBODY_HOME.url, HEADWATER_TOKEN="x")
    assert code == 2
    assert "run_results.json was written by `dbt compile`" in answer["error"]["message"]


def test_a_compressed_catalog_file_is_called_that(tmp_path):
    (tmp_path / "catalog.json").write_bytes(gzip.compress(b"[]"))
    with pytest.raises(SandboxError, match="gzip"):
        read_text(tmp_path / "catalog.json")
