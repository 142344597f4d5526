"""Diagnoses a case as a user would: over HTTP from a sandbox catalog, with a warehouse and no other configuration."""

from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from evaluation.pipelines.folders import CATALOG, KEY, POLICY, QUESTION, build_or_reuse_case
from evaluation.pipelines.outcomes import Blamed, Key, PipelineOutcome, Question
from evaluation.pipelines.recipes import recipe_for
from evaluation.sandbox import Sandbox
from lineage.core.snapshot import Snapshot
from lineage.core.times import parse_time
from lineage.core.urns import name_of
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy


def answer(folder: Path) -> tuple[Snapshot, Diagnosis]:
    """It never opens the key."""
    question = _read_question(folder)
    at = parse_time(question.at)
    policy = msgspec.yaml.decode((folder / POLICY).read_bytes(), type=dict[str, list[WarehousePolicy]])
    with Sandbox(clock=lambda: at / 1000) as sandbox:
        sandbox.load(folder / CATALOG)
        with Catalog(CatalogSettings(sandbox.url)) as catalog:
            investigator = Investigator(catalog, DiagnosisPolicy(), warehouses=policy["warehouses"], base=folder)
            return investigator.diagnose(question.asset, at=at, column=question.column, complaint=question.complaint)


def grade(folder: Path) -> tuple[PipelineOutcome, Diagnosis | None]:
    """A crash is a wrong answer, and does not cost the rest of the run."""
    question = _read_question(folder)
    key = msgspec.json.decode((folder / KEY).read_bytes(), type=Key)
    try:
        _, diagnosis = answer(folder)
    except Exception as error:
        summary = f"{type(error).__name__}: {error}"[:300]
        return PipelineOutcome(question=question, key=key, verdict="error", summary=summary), None
    causes = [
        Blamed(name_of(cause.asset).partition(".")[2], cause.kind.value, cause.confidence == "certain")
        for cause in diagnosis.causes
    ]
    outcome = PipelineOutcome(
        question=question,
        key=key,
        verdict=diagnosis.verdict,
        causes=tuple(causes),
        summary=diagnosis.summary,
        queries=diagnosis.cost.queries if diagnosis.cost else None,
    )
    return outcome, diagnosis


def build_and_grade(seed: int, number: int, keep: Path | None = None) -> tuple[PipelineOutcome, Diagnosis | None]:
    recipe = recipe_for(seed, number)
    if keep:
        return grade(build_or_reuse_case(recipe, keep.resolve()))
    with TemporaryDirectory(prefix="headwater-case-") as parent:
        return grade(build_or_reuse_case(recipe, Path(parent)))


def run_pipeline_case(seed: int, number: int, keep: Path | None = None) -> PipelineOutcome:
    return build_and_grade(seed, number, keep)[0]


def _read_question(folder: Path) -> Question:
    return msgspec.json.decode((folder / QUESTION).read_bytes(), type=Question)
