"""How each method answered a case. These are stored: add fields only with a default."""

from typing import Literal

from msgspec import Struct

from evaluation.gate.outcomes import GateOutcome
from evaluation.metadata.generator.key import Planted
from evaluation.metadata.generator.recipe import Recipe
from evaluation.pipelines.outcomes import PipelineOutcome
from evaluation.recalls.outcomes import RecallOutcome
from lineage.core.kinds import Kind

METHODS = {"headwater": "Headwater", "nearest": "Nearest anomalous", "deepest": "Deepest anomalous"}


class Blamed(Struct, frozen=True):
    asset: str
    kind: Kind


class Answer(Struct, frozen=True):
    verdict: Literal["cause_found", "healthy", "inconclusive", "error"]
    causes: tuple[Blamed, ...] = ()
    error: str = ""


class Outcome(Struct, frozen=True):
    recipe: Recipe
    verdict: str
    planted: tuple[Planted, ...]
    answers: dict[str, Answer]
    # The gate's case and the pipeline's case of the same seed and number.
    gate: GateOutcome | None = None
    pipeline: PipelineOutcome | None = None
    # Only some cases bring one, as it takes longer than all the rest.
    recall: RecallOutcome | None = None

    def is_right(self, method: str) -> bool:
        """The verdict and the set of assets must both match. A cause too many is as wrong as one too few."""
        answer = self.answers[method]
        blamed = {cause.asset for cause in answer.causes}
        return answer.verdict == self.verdict and blamed == {cause.asset for cause in self.planted}
