"""Runs cases through the real gateway, over HTTP, each against a sandbox catalog of its own."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

from msgspec.structs import replace

from evaluation.gate.runner import run_gate_case
from evaluation.metadata.generator.cases import generate
from evaluation.metadata.generator.key import Case, Scenario
from evaluation.metadata.grading.baselines import baseline_answers
from evaluation.metadata.grading.outcomes import METHODS, Answer, Blamed, Outcome
from evaluation.pipelines.runner import run_pipeline_case
from evaluation.recalls.runner import run_recall
from evaluation.sandbox import Sandbox
from lineage.core.graph import Graph
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.signals.findings import Findings
from lineage.signals.policy import DiagnosisPolicy

T = TypeVar("T")
# With this ratio, a run of the default length covers every way of repairing a fault.
CASES_PER_RECALL = 4


def answer(scenario: Scenario) -> tuple[dict[str, Answer], Diagnosis]:
    """Takes the scenario alone, so the key cannot reach the catalog or any method."""
    question = scenario.question
    policy = DiagnosisPolicy()
    with Sandbox(clock=lambda: question.at / 1000) as sandbox:
        sandbox.load_records(scenario.records)
        with Catalog(CatalogSettings(sandbox.url)) as catalog:
            investigator = Investigator(catalog, policy)
            snapshot, diagnosis = investigator.diagnose(question.asset, at=question.at, column=question.column)
    graph = Graph(snapshot)
    ongoing = [
        Blamed(anomaly.asset, anomaly.kind)
        for anomaly in Findings(graph, policy).all_anomalies()
        if anomaly.ended is None
    ]
    ours = Answer(diagnosis.verdict, tuple(Blamed(cause.asset, cause.kind) for cause in diagnosis.causes))
    return {"headwater": ours, **baseline_answers(graph, ongoing)}, diagnosis


def grade(case: Case) -> tuple[Outcome, Diagnosis | None]:
    """A crash is a wrong answer, and does not cost the rest of the run."""
    key = case.key
    diagnosis = None
    try:
        answers, diagnosis = answer(case.scenario)
    except Exception as error:
        answers = dict.fromkeys(METHODS, Answer("error", error=f"{type(error).__name__}: {error}"[:300]))
    return Outcome(key.recipe, key.verdict, key.causes, answers), diagnosis


def run_metadata_case(seed: int, number: int) -> Outcome:
    return grade(generate(seed, number))[0]


def run_case(seed: int, number: int) -> Outcome:
    """The case of this number in each of the three evaluations of diagnoses and the gate; now and then, a recall."""
    outcome = run_metadata_case(seed, number)
    recall = None if number % CASES_PER_RECALL else run_recall(seed, number // CASES_PER_RECALL)
    return replace(outcome, gate=run_gate_case(seed, number), pipeline=run_pipeline_case(seed, number), recall=recall)


def run_cases(seed: int, numbers: Sequence[int], jobs: int = 1) -> Iterator[Outcome]:
    return run_each(partial(run_case, seed), numbers, jobs)


def run_each(run: Callable[[int], T], numbers: Sequence[int], jobs: int) -> Iterator[T]:
    """In the order given, whatever the number of processes."""
    if jobs == 1:
        yield from map(run, numbers)
        return
    pool = ProcessPoolExecutor(min(jobs, len(numbers)), get_context("spawn"))
    try:
        yield from pool.map(run, numbers)
    finally:
        pool.shutdown(cancel_futures=True)
