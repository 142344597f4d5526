"""A report as grids of text, which the terminal and the page both show."""

from collections.abc import Iterable

from msgspec import Struct

from evaluation.gate.outcomes import METHODS as GATE_METHODS
from evaluation.gate.report import GateReport
from evaluation.metadata.grading.outcomes import METHODS
from evaluation.metadata.grading.report import CASES_FOR_A_CLAIM, Report, Table
from evaluation.pipelines import report as pipeline_report
from evaluation.pipelines.report import PipelineReport, Scores
from evaluation.recalls.report import RECALLS_FOR_A_CLAIM, RecallReport

MEASURES = {
    "exact": "Exact cause set",
    "false_alarms": "False alarms",
    "traps_refused": "Traps refused",
    "abstentions": "Abstentions",
    "right": "Right, of all cases",
}
GATE_MEASURES = {"false_blocks": "False blocks", "missed_blocks": "Missed blocks", "exact": "Exact verdict"}
PIPELINE_MEASURES = {
    "exact": "Exact, where the evidence can decide",
    "called_healthy": "Called healthy, of those",
    "exact_of_all": "Exact, of all faults",
    "called_healthy_of_all": "Called healthy, of all faults",
    "certain_right": "Certain causes that are right",
    "false_alarms": "False alarms on sound cases",
    "sound_inconclusive": "Inconclusive on sound cases",
    "right": "Right, of all cases",
}
LOCATED = "Right asset and column"
HEADLINES = {True: "Every target is met", False: "A target is missed", None: "Not every target could be measured"}
RESULTS = {True: "Met", False: "Missed", None: "Not measured"}


class Grid(Struct, frozen=True):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(report: Report | GateReport | PipelineReport | RecallReport) -> str:
    if isinstance(report, RecallReport):
        measured_on = f"{report.recalls:,} recall{'s' * (report.recalls != 1)}"
        caveat = f" A claim needs {RECALLS_FOR_A_CLAIM}." if report.recalls < RECALLS_FOR_A_CLAIM else ""
    else:
        enough = pipeline_report.CASES_FOR_A_CLAIM if isinstance(report, PipelineReport) else CASES_FOR_A_CLAIM
        measured_on = f"{report.cases:,} case{'s' * (report.cases != 1)}"
        caveat = f" A claim needs {enough:,} cases." if report.cases < enough else ""
    return f"{HEADLINES[report.met]} on {measured_on} with seed {report.seed}.{caveat}"


def recall_grids(report: RecallReport) -> list[Grid]:
    restores = report.restores
    counts = {
        "Cases": report.cases,
        "Recalls, where the causes were found": report.recalls,
        "Restores asked for": restores.asked,
        "Refused": restores.refused,
        "Left alone, as the table equals its snapshot": restores.left_alone,
        "Ran": restores.ran,
        "Ran, and made the table equal its twin": restores.equal_to_twin,
        "Ran, and said what was left to reload": restores.said_to_be_partial,
    }
    return [Grid("Recalls", ("Measure", "Count"), [(name, f"{count:,}") for name, count in counts.items()])]


def pipeline_grids(report: PipelineReport) -> list[Grid]:
    def rows(groups: Iterable[Scores], *measures: str) -> list[tuple[str, ...]]:
        return [
            (group.name, *(str(getattr(group, measure)) for measure in measures)) for group in groups if group.cases
        ]

    overall: list[tuple[str, ...]] = [
        (label, str(getattr(report.overall, measure))) for measure, label in PIPELINE_MEASURES.items()
    ]
    if report.median_queries is not None:
        overall.append(("Queries per diagnosis", f"median {report.median_queries}, at most {report.most_queries}"))
    undecidable = [
        (row.reason, *map(str, (row.cases, row.exact, row.wrong_cause, row.inconclusive, row.healthy)))
        for row in report.undecidable
    ]
    return [
        Grid("Pipelines that really run", ("Measure", "Headwater"), overall),
        Grid(
            "Pipelines by history and project",
            ("Cases", "Exact", "Called healthy", "False alarms", "Certain and right"),
            rows(report.settings, "exact", "called_healthy", "false_alarms", "certain_right"),
        ),
        Grid(
            "Pipelines by fault",
            ("Fault", "Exact", "Called healthy", "Exact, with the undecidable"),
            rows(report.fault_kinds, "exact", "called_healthy", "exact_of_all"),
        ),
        Grid(
            "Sound pipelines",
            ("Case", "Called healthy", "False alarms", "Inconclusive"),
            rows(report.sound_kinds, "right", "false_alarms", "sound_inconclusive"),
        ),
        Grid(
            "Faults that the evidence cannot decide",
            ("Reason", "Cases", "Exact", "Wrong cause", "Inconclusive", "Healthy"),
            undecidable,
        ),
    ]


def grids(report: Report) -> list[Grid]:
    overall = [
        (label, *(str(getattr(report.overall[method], measure)) for method in METHODS))
        for measure, label in MEASURES.items()
    ]
    return [Grid("Metadata only", ("Measure", *METHODS.values()), overall), *map(_grid, report.tables)]


def gate_grids(report: GateReport) -> list[Grid]:
    overall = [
        (label, *(str(getattr(report.overall[method], measure)) for method in GATE_METHODS))
        for measure, label in GATE_MEASURES.items()
    ]
    changes = [
        (row.name.replace("_", " "), *(str(row.scores[method].exact) for method in GATE_METHODS), str(row.located))
        for row in report.changes
    ]
    return [
        Grid("Deploy gate", ("Measure", *GATE_METHODS.values()), [*overall, (LOCATED, str(report.located), "-")]),
        Grid("Exact gate verdict by change", ("Change", *GATE_METHODS.values(), LOCATED), changes),
    ]


def _grid(table: Table) -> Grid:
    """Rows that can hold planted faults are scored on those alone, so that healthy cases do not flatter them."""
    measure = "right" if table.name in ("type", "decoy") else "exact"
    ours = ["false_alarms", "traps_refused", "abstentions"] if table.name in ("noise", "size") else ["abstentions"]
    rows = [
        (
            row.name,
            *(str(getattr(row.scores[method], measure)) for method in METHODS),
            *(str(getattr(row.scores["headwater"], other)) for other in ours),
        )
        for row in table.rows
        if row.cases
    ]
    title = f"{'Right answers' if measure == 'right' else MEASURES[measure]} by {table.title.lower()}"
    return Grid(
        f"Metadata only: {title.lower()}",
        (table.title, *METHODS.values(), *(f"Our {MEASURES[other].lower()}" for other in ours)),
        rows,
    )
