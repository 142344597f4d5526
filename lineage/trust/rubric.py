"""From counts to a score and a letter. The rubric is that of the Provenance project (Apache-2.0)."""

import msgspec

from lineage.trust.result import LETTERS, Check, Letter

MIN_SCORES: dict[Letter, int] = {"A": 90, "B": 75, "C": 60, "D": 40, "F": 0}
BEST_GRADE_IF_UNHEALTHY: Letter = "D"


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """How many assets fail each check. Shares are of `judged`: the upstream assets that could be read."""

    judged: int
    sensitive_unowned: int
    ownership: int
    documentation: int
    unhealthy: int
    no_lineage: int
    no_steward: int

    @property
    def penalties(self) -> dict[Check, int]:
        return {
            "sensitive_unowned": min(4 * self.sensitive_unowned, 40),
            "ownership": 20 * self.ownership // max(self.judged, 1),
            "documentation": 15 * self.documentation // max(self.judged, 1),
            "unhealthy": min(8 * self.unhealthy, 25),
            "no_lineage": 20 * self.no_lineage,
            "no_steward": 10 * self.no_steward,
        }

    @property
    def score(self) -> int:
        return max(100 - sum(self.penalties.values()), 0)

    @property
    def earned(self) -> Letter:
        """By the score alone."""
        score = self.score
        return next(letter for letter, least in MIN_SCORES.items() if score >= least)

    @property
    def grade(self) -> Letter:
        return max(self.earned, BEST_GRADE_IF_UNHEALTHY, key=LETTERS.index) if self.unhealthy else self.earned

    def without(self, checks: tuple[Check, ...], assets: int) -> "Tally":
        """Once so many assets no longer fail these checks."""
        return msgspec.structs.replace(self, **{str(check): getattr(self, check) - assets for check in checks})
