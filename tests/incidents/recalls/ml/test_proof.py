"""What clears a model or a deployment, and all that only looks as if it should."""

import pytest
from msgspec.structs import replace

from lineage.core.registry import HeldModel, MlFacts, RegisteredModel, Rollback, ServingReport, TrainingRun, Version
from lineage.proof.models import is_replacement, judge_deployment, judge_model
from lineage.proof.result import Proof, Unproven
from tests.incidents.recalls.ml.world import DEPLOYMENT, LAST_GOOD, MODEL, ONSET, REPAIRED, model

NOW = REPAIRED + 100_000


def version(number, started, status="FINISHED", **more):
    run = TrainingRun(f"run{number}", status, started, started + 1000)
    return Version(**{"number": number, "created": started + 1000, "run_id": run.id, "run": run, **more})


OLD = version(1, LAST_GOOD - 9000)
CLEAN = version(2, LAST_GOOD - 5000)
HELD = version(3, ONSET + 1000)
RETRAINED = version(4, REPAIRED + 1)
ROLLBACK = Rollback(model="churn", alias="champion", previous=3, version=2, created=CLEAN.created, at=NOW - 5, plan=7)


def facts(*more, rollbacks=(), serves=None, **aliases):
    registered = RegisteredModel("churn", {each.number: each for each in (OLD, CLEAN, HELD, *more)}, aliases)
    report = ServingReport(id=1, deployment=DEPLOYMENT, model=serves, sender="service:serving", received_at=NOW - 1)
    return MlFacts(
        models={model(f"churn_{number}"): HeldModel(registered, number) for number in range(1, 6)},
        read_at=NOW,
        rollbacks=tuple(rollbacks),
        reports={DEPLOYMENT: report} if serves else {},
    )


def of_model(known, urn=MODEL, last_good=LAST_GOOD, clean=REPAIRED):
    return judge_model(urn, known, last_good=last_good, onset=ONSET, inputs_clean_since=clean)


def of_deployment(known, inputs=None, last_good=LAST_GOOD):
    inputs = {MODEL: REPAIRED} if inputs is None else inputs
    return judge_deployment(
        DEPLOYMENT, list(inputs), known, last_good=last_good, onset=ONSET, inputs_clean_since=inputs
    )


def test_a_rollback_that_still_stands_clears_the_model_before_its_inputs_are_repaired():
    proof = of_model(facts(champion=2, rollbacks=[ROLLBACK]), clean=None)
    assert (proof.method, proof.clean_since) == ("rollback", ROLLBACK.at)
    assert [each.observed for each in proof.evidence] == ["2", "2"]
    assert "plans/7/" in proof.evidence[0].reproduce


def test_a_retraining_counts_from_when_its_alias_was_seen():
    proof = of_model(facts(RETRAINED, champion=4, baseline=1))
    assert (proof.method, proof.clean_since) == ("retraining", NOW)


def test_only_proof_about_the_version_itself_calls_it_clean():
    rolled_back = facts(champion=2, rollbacks=[ROLLBACK])
    retrained = facts(RETRAINED, champion=4)
    proofs = [of_model(rolled_back), of_model(retrained), *(of_model(retrained, model(f"churn_{n}")) for n in (2, 4))]
    assert list(map(is_replacement, proofs)) == [True, True, False, False]


def test_a_rollback_does_not_vouch_for_the_time_in_which_the_version_was_back():
    known = facts(champion=2, rollbacks=[ROLLBACK])
    assert of_model(replace(known, returned={MODEL: ROLLBACK.at + 1})).clean_since == NOW
    assert of_model(replace(known, returned={MODEL: ROLLBACK.at - 1})).clean_since == ROLLBACK.at


@pytest.mark.parametrize(
    ("known", "in_use"),
    [
        (facts(champion=2, canary=1), {1, 2}),
        (facts(replace(OLD, stage="Staging"), replace(HELD, stage="Archived"), champion=2), {1, 2}),
        (facts(replace(OLD, stage="Production")), {1}),
        (facts(), {3}),
    ],
)
def test_a_name_stands_for_its_aliases_and_live_stages_or_else_its_newest_version(known, in_use):
    assert known.models[MODEL].registered.versions_in_use() == in_use


def test_a_held_version_that_is_itself_a_retraining_is_clean():
    assert of_model(facts(RETRAINED, champion=4), model("churn_4")).method == "retraining"


@pytest.mark.parametrize(
    ("known", "action"),
    [
        (MlFacts(), "has not been asked"),
        (MlFacts(unread={MODEL: "MLflow is down."}), "MLflow is down."),
        (facts(champion=3), "champion points to version 3"),
        (facts(), "nothing proves"),
        (facts(champion=2), "nothing proves"),
        (facts(champion=3, rollbacks=[ROLLBACK]), "champion points to version 3"),
        (facts(champion=1, rollbacks=[ROLLBACK]), "nothing proves"),
        (facts(champion=2, canary=3, rollbacks=[ROLLBACK]), "canary points to version 3"),
        (facts(champion=2, rollbacks=[replace(ROLLBACK, model="other")]), "nothing proves"),
        (facts(replace(CLEAN, created=NOW), champion=2, rollbacks=[ROLLBACK]), "nothing proves"),
        (facts(replace(HELD, stage="Production"), champion=2, rollbacks=[ROLLBACK]), "Archive version 3"),
        (facts(RETRAINED, champion=3), "champion points to version 3"),
        (facts(RETRAINED, champion=3, challenger=4), "champion points to version 3"),
        (facts(RETRAINED, version(5, ONSET + 5000), champion=5, challenger=4), "champion points to version 5"),
        (facts(replace(HELD, number=4, created=NOW), champion=4), "started before its inputs were clean"),
        (facts(version(4, REPAIRED), champion=4), "started before its inputs were clean"),
        (facts(version(4, REPAIRED + 1, "RUNNING"), champion=4), "whose run is RUNNING"),
        (facts(version(4, REPAIRED + 1, "FAILED"), champion=4), "whose run is FAILED"),
        (facts(replace(RETRAINED, status="PENDING_REGISTRATION"), champion=4), "PENDING_REGISTRATION"),
        (facts(replace(RETRAINED, run=None), champion=4), "no training run"),
    ],
)
def test_what_does_not_clear_a_model_says_why(known, action):
    assert action in of_model(known).action


def test_nothing_is_a_retraining_while_an_input_is_held():
    assert "inputs are not proven clean" in of_model(facts(RETRAINED, champion=4), clean=None).action


def test_a_version_that_mlflow_lacks_is_not_confirmed():
    assert "MLflow has no version 5" in of_model(facts(RETRAINED, champion=4), model("churn_5")).action


@pytest.mark.parametrize(
    ("held", "last_good", "cleared"),
    [
        (CLEAN, LAST_GOOD, True),
        (CLEAN, None, False),
        (version(2, LAST_GOOD - 500), LAST_GOOD, False),
        (version(2, LAST_GOOD - 5000, "RUNNING"), LAST_GOOD, False),
        (replace(CLEAN, run=None), LAST_GOOD, False),
    ],
)
def test_a_version_predates_only_if_its_run_ended_while_the_data_was_known_good(held, last_good, cleared):
    verdict = of_model(facts(held, champion=2), model("churn_2"), last_good)
    assert verdict.method == "predates" if cleared else isinstance(verdict, Unproven)


@pytest.mark.parametrize("text", [model("churn_2"), "models:/churn/2", "churn/2", "churn:2", "churn_2", "churn/4"])
def test_a_report_of_a_clean_version_clears_the_deployment(text):
    proof = of_deployment(facts(RETRAINED, champion=3, serves=text))
    assert (proof.method, proof.clean_since, proof.evidence[0].observed) == ("serving", NOW - 1, text)


@pytest.mark.parametrize(
    ("text", "action"),
    [
        (None, "deployments/reports/"),
        ("churn/3", "version 3 of churn, which is not proven clean"),
        ("churn/9", "MLflow does not have"),
        ("models:/churn@champion", "an alias or a stage"),
        ("models:/churn/Production", "an alias or a stage"),
        *((text, "not a version of churn") for text in ("2", "fraud/2", "churn_1_2", "churn_²", "churn_" + "9" * 5000)),
        (model("churn_2", env="DEV"), "not a version of churn"),
        (model("churn_2", "sagemaker"), "not a version of churn"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_rollback_clears_no_deployment_without_a_report_of_a_clean_version(text, action):
    assert action in of_deployment(facts(champion=2, rollbacks=[ROLLBACK], serves=text)).action


def test_when_nobody_knows_the_start_only_a_standing_approval_vouches_for_an_old_version():
    further = replace(ROLLBACK, previous=2, version=1, created=OLD.created)
    verdicts = [
        of_deployment(facts(rollbacks=rollbacks, serves="churn/2"), last_good=None)
        for rollbacks in ([], [ROLLBACK], [ROLLBACK, further])
    ]
    assert list(map(type, verdicts)) == [Unproven, Proof, Unproven]


def test_a_served_retraining_must_follow_the_inputs_of_every_held_version():
    known = facts(RETRAINED, serves="churn/4")
    assert isinstance(of_deployment(known, {model("churn_2"): REPAIRED, MODEL: None}), Unproven)


def test_a_report_speaks_for_one_registered_model():
    known = facts(serves="churn/2")
    fraud = model("fraud_3")
    inputs = {MODEL: REPAIRED, fraud: REPAIRED}
    assert "cannot be checked" in of_deployment(known, inputs).action
    known = replace(known, models={**known.models, fraud: HeldModel(RegisteredModel("fraud", {3: HELD}, {}), 3)})
    assert "also serves fraud_3" in of_deployment(known, inputs).action
    assert isinstance(of_deployment(known, {}), Unproven)
