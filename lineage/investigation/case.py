"""The state that all parts of one investigation share."""

from dataclasses import dataclass, field

from lineage.core.complaints import Complaint
from lineage.core.graph import Graph
from lineage.investigation.asker import Asker
from lineage.investigation.model_sql.pipeline import Pipeline
from lineage.investigation.model_sql.queries import Queries
from lineage.investigation.model_sql.read_set import ReadSet
from lineage.investigation.series.measures import Number
from lineage.investigation.series.period import Period
from lineage.investigation.suspects import Note
from lineage.signals.policy import DiagnosisPolicy
from lineage.sql.dialects import Dialect


@dataclass
class Case:
    graph: Graph
    policy: DiagnosisPolicy
    pipeline: Pipeline
    read_set: ReadSet
    number: Number
    asker: Asker
    complaint: Complaint | None
    holidays: dict[int, str]
    # When each asset was built, as far as that is on record.
    builds: dict[str, tuple[int, ...]]
    notes: list[Note] = field(default_factory=list)

    @property
    def queries(self) -> Queries:
        return self.number.queries

    @property
    def period(self) -> Period:
        return self.number.period

    @property
    def dialect(self) -> Dialect:
        return self.pipeline.dialect

    def note(
        self, text: str, days: list[int] | None = None, *, is_business: bool = False, is_mild: bool = False
    ) -> None:
        self.notes.append(Note(text, days or [], is_business, is_mild))
