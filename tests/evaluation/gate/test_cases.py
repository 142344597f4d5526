import json
from typing import get_args

import msgspec
import pytest
from msgspec.structs import replace

from evaluation.estate.sql_lineage import column_lineage
from evaluation.gate import runner
from evaluation.gate.cases import CHANGES, Key, generate, plant
from evaluation.gate.outcomes import Check, GateOutcome
from evaluation.gate.planting import Expected
from evaluation.gate.records import sql_of
from evaluation.gate.report import summarise_gate
from evaluation.metadata.generator.recipe import recipe_for
from evaluation.metadata.grading.outcomes import METHODS, Answer, Outcome
from evaluation.metadata.grading.report import DEFAULT_CASES, summarise
from evaluation.models import Run
from evaluation.runs import services as runs_services
from lineage.core.capacities import dialect_of
from lineage.gate.result import FindingKind, GateFinding, GateResult
from tests.fixtures.stack import headwater
from tests.incidents.web.browser import Browser

TURN = range(1, len(CHANGES) + 1)
DROPPED = Expected("block", "column_dropped", "table", "amount")


def outcome(*pairs):
    checks = [Check(Expected(due), {"headwater": given, "naive": "clear"}, True, "<b>") for due, given in pairs]
    gate = GateOutcome(1, "column_dropped", tuple(checks))
    return Outcome(recipe_for(1, 9), "healthy", (), dict.fromkeys(METHODS, Answer("healthy")), gate)


def test_the_default_run_plants_every_kind_of_finding_and_spares_some_neighbours():
    keys = [list(plant(1, number).key.values()) for number in TURN]

    assert len(CHANGES) <= DEFAULT_CASES
    assert {first.kind for first, _ in keys} == {"", *get_args(FindingKind)}
    assert {("block", "clear"), ("block", "block"), ("clear", "clear")} <= {(a.verdict, b.verdict) for a, b in keys}


def test_a_case_depends_only_on_its_seed_and_number():
    assert generate(1, 5) == generate(1, 5) != generate(2, 5)


def test_the_generated_sql_parses_in_its_dialect_to_the_lineage_that_the_key_uses():
    pipelines = [plant(1, number).before for number in range(1, 9)]
    with_sql = [
        (pipeline, table)
        for pipeline in pipelines
        for table in pipeline.tables.values()
        if table.step in ("view", "dbt")
    ]

    assert len({table.platform for _, table in with_sql}) >= 5
    for pipeline, table in with_sql:
        parents = {name: [column.name for column in pipeline.tables[name].columns] for name in table.parents}
        # Snowflake would fold the unquoted names of the schema.
        dialect = dialect_of(table.platform.replace("snowflake", "postgres"))
        assert column_lineage(sql_of(table), parents, dialect=dialect) == {
            column.name: sorted(column.sources) for column in table.columns
        }


@pytest.mark.slow
def test_the_gate_answers_a_case_of_every_change_rightly():
    report = summarise_gate(1, [runner.run_gate_case(1, number) for number in TURN])

    assert (report.wrong, report.met) == ((), True)
    assert report.overall["naive"].false_blocks.count
    assert report.overall["naive"].missed_blocks.count


@pytest.mark.parametrize(
    ("found", "right"),
    [
        ([{}], True),
        ([{"asset": "twin"}], True),
        ([{"column": "tax"}], False),
        ([{"kind": "type_changed"}], False),
        ([{}, {"asset": "bystander"}], False),
    ],
)
def test_a_block_for_the_wrong_reason_is_not_right(found, right):
    said = {"id": "", "confidence": "certain", "summary": "", "path": (), "path_columns": ()}
    finding = GateFinding(kind="column_dropped", action="block", asset="table", column="amount", **said)
    findings = tuple(replace(finding, **other) for other in found)
    result = GateResult(model="", verdict="block", summary="", at="", findings=findings)

    assert runner.judge(Key(DROPPED, True, frozenset({"table"}), {"twin": "table"}), result).is_right is right


@pytest.mark.parametrize(
    ("pair", "missed"),
    [
        (("warn", "block"), ["Gate: no false block"]),
        (("block", "warn"), ["Gate: no missed block"]),
        (("clear", "error"), ["Gate: no error"]),
        (("clear", "warn"), []),
    ],
)
def test_a_false_block_a_missed_one_or_an_error_fails_the_run(pair, missed):
    report = summarise(1, [outcome(pair, ("block", "block"))])

    assert [target.name for target in report.targets if target.met is False] == missed
    assert (report.met is False, len(report.gate.wrong)) == (bool(missed), 1)


def test_a_crash_is_an_error_for_both_models(monkeypatch):
    monkeypatch.setattr(runner, "answer", lambda scenario: 1 / 0)

    checks = runner.run_gate_case(1, 1).checks

    assert [(check.verdicts["headwater"], check.found[:17]) for check in checks] == [("error", "ZeroDivisionError")] * 2


def test_the_page_shows_the_gate_and_still_opens_a_run_from_before_it(desk, make_user):
    browser = Browser(make_user("viewer"))
    stored = outcome(("clear", "block"), ("block", "block"))
    runs_services.save_run(1, [stored])
    page = browser.open("/evaluation/")
    assert "Wrong gate answers" in page.text
    assert "--gate --seed 1" in page.text
    assert "block <b>" in page.text

    Run.objects.update(outcomes=[{key: value for key, value in msgspec.to_builtins(stored).items() if key != "gate"}])
    page = browser.open("/evaluation/")
    assert "Traps refused" in page.text
    assert "False blocks" not in page.text


@pytest.mark.slow
def test_the_command_replays_a_gate_case():
    done = headwater("eval", "--gate", "--only", "1", "--json")

    assert (done.returncode, json.loads(done.stdout)["results"][0]["verdict"]) == (0, "block"), done.stderr
