"""The cases are reproducible, balanced and honest. Nothing here asks the engine."""

import ast
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import evaluation.metadata.generator
from evaluation.metadata.generator.cases import make_case, simulate
from evaluation.metadata.generator.decidable import symptoms_of, traced_assets
from evaluation.metadata.generator.explanations import kind_explains
from evaluation.metadata.generator.recipe import ANOMALY_KINDS, FAULT_KINDS, NOISE_LEVELS, TRAPS, Recipe, recipe_for
from lineage.core.kinds import Kind
from lineage.core.times import parse_time, weekday

SIGNAL_ASPECTS = {"operation", "datasetProfile", "assertionRunEvent", "dataProcessInstanceRunEvent"}


@pytest.fixture(scope="module")
def truths():
    return [simulate(replace(recipe_for(3, number), size=40, noise=10)) for number in range(1, 127)]


def aspects(case, name, urn=None):
    found = [
        record
        for record in case.scenario.records
        if record["aspectName"] == name and urn in (None, record["entityUrn"])
    ]
    return [record["aspect"]["json"] for record in found]


def test_a_case_is_the_same_in_any_process_and_differs_by_seed():
    script = """
import hashlib, msgspec
from evaluation.metadata.generator.cases import generate
for seed in (1, 2):
    print(hashlib.sha256(msgspec.json.encode([generate(seed, number) for number in (4, 6, 8)])).hexdigest())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": salt}).split()
        for salt in "12"
    )
    assert first == second
    assert first[0] != first[1]


def test_a_thousand_cases_cover_every_size_kind_and_trap_at_every_noise_level():
    recipes = [recipe_for(1, number) for number in range(1, 1001)]
    sizes = sorted(recipe.size for recipe in recipes)
    assert sizes[0] == 10
    assert 1900 <= sizes[-1] <= 2000
    assert sum(size > 200 for size in sizes) == 200
    pairs = Counter((recipe.variant or recipe.kinds[0], recipe.noise) for recipe in recipes if recipe.type != "healthy")
    assert min(pairs[what, level] for what in (*FAULT_KINDS, *TRAPS) for level in NOISE_LEVELS) >= 4


def test_the_generator_imports_neither_the_detectors_nor_the_rules():
    files = list(Path(evaluation.metadata.generator.__file__).parent.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.split(".")[1] for name in imported if name.startswith("lineage")} == {"core"}


def test_every_effect_comes_from_a_planted_fault_and_follows_it(truths):
    for truth in (truth for truth in truths if truth.faults):
        assert {node for effect in truth.spread for node in effect.entered_at} == {fault.node for fault in truth.faults}
        for effect in truth.spread:
            for cause in effect.because:
                assert cause.began <= effect.began
                assert cause.node in (effect.node, *effect.node.parents)
                assert kind_explains(cause.defect, effect.defect)


def test_faults_change_kind_and_column_name_on_their_way(truths):
    steps = [(cause, effect) for truth in truths for effect in truth.spread for cause in effect.because]
    assert {(cause.kind.value, effect.kind.value) for cause, effect in steps} >= {
        ("job_failed", "freshness"),
        ("freshness", "volume"),
        ("freshness", "null_rate"),
        ("volume", "null_rate"),
        ("null_rate", "job_failed"),
        ("schema_change", "job_failed"),
        ("assertion_failed", "freshness"),
    }
    columns = [(cause.defect.column, effect.defect.column) for cause, effect in steps]
    assert any(before and after and before.name != after.name for before, after in columns)


def test_noise_is_of_every_kind_and_is_excluded_in_every_way(truths):
    oddities = [anomaly for truth in truths if truth.faults for anomaly in truth.unrelated]
    assert {anomaly.kind for anomaly in oddities} == set(ANOMALY_KINDS)
    reasons = {"wrong kind", "no column path", "began later", "ended earlier", "behind a good asset"}
    assert {anomaly.reason for anomaly in oddities} >= reasons
    assert len(oddities) >= 0.09 * 40 * sum(bool(truth.faults) for truth in truths)


def test_a_healthy_asset_has_no_lasting_anomaly_whatever_the_noise(truths):
    front = [node for truth in truths if not truth.faults for node in truth.world.nearest_observed()]
    assert front
    assert all(effect.ended for node in front for effect in node.effects)


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_planted_fault_leaves_the_names_and_descriptions_innocent(kind):
    case = make_case(Recipe(1, 1, "one_cause", 20, 10, (kind,)))
    text = msgspec.json.encode(case.scenario).decode().lower()
    secrets = [
        "planted",
        "unrelated",
        "one_cause",
        "cause_found",
        kind.value,
        *(anomaly.reason for anomaly in case.key.unrelated),
    ]
    assert case.key.causes[0].asset.lower() in text
    assert [secret for secret in secrets if secret in text] == []


def test_planted_nulls_are_in_the_profiles_from_the_onset_and_not_before():
    case = make_case(Recipe(1, 1, "one_cause", 12, 0, (Kind.NULL_RATE,)))
    [cause] = case.key.causes
    shares = {True: [], False: []}
    for profile in aspects(case, "datasetProfile", cause.asset):
        [field] = [field for field in profile["fieldProfiles"] if field["fieldPath"] == cause.column]
        shares[profile["timestampMillis"] >= parse_time(cause.onset)].append(field["nullProportion"])
    assert len(shares[False]) > 15
    assert min(shares[True]) > max(shares[False]) + 0.1


def test_a_weekday_feed_is_asked_about_on_monday_and_last_loaded_on_friday():
    case = make_case(Recipe(1, 1, "trap", 12, 0, variant="weekday_feed"))
    loads = [
        operation["lastUpdatedTimestamp"]
        for operation in aspects(case, "operation")
        if operation["operationType"] == "INSERT"
    ]
    assert (weekday(case.scenario.question.at), weekday(max(loads))) == (0, 4)


@pytest.mark.parametrize(("variant", "left"), [("no_telemetry", set()), ("stalled_ingestion", {"operation"})])
def test_a_blind_case_has_nothing_recent_to_go_by(variant, left):
    case = make_case(Recipe(1, 1, "blind", 15, 10, variant=variant))
    records = [record for record in case.scenario.records if record["aspect"]["json"].get("operationType") != "CREATE"]
    assert {record["aspectName"] for record in records} & SIGNAL_ASPECTS == left
    assert case.key.verdict == "inconclusive"


def test_no_cause_of_two_is_hidden_by_an_explanation_of_the_symptoms_own_kind():
    for number in range(60):
        truth = simulate(Recipe(1, number, "two_causes", 10, 0, (Kind.VOLUME, Kind.FRESHNESS)))
        links = {
            effect: [explainer for explainer in explainers if explainer.kind == effect.kind] or explainers
            for effect, explainers in truth.links.items()
        }
        assert {fault.node for fault in truth.faults} <= traced_assets(symptoms_of(truth.world, links), links)
