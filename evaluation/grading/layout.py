"""A report as grids of text, which the terminal and the page both show."""

from msgspec import Struct

from evaluation.gate.outcomes import METHODS as GATE_METHODS
from evaluation.gate.report import GateReport
from evaluation.grading.outcomes import METHODS
from evaluation.grading.report import CASES_FOR_A_CLAIM, Report, Table

MEASURES = {
    "exact": "Exact cause set",
    "false_alarms": "False alarms",
    "traps_refused": "Traps refused",
    "abstentions": "Abstentions",
    "right": "Right, of all cases",
}
GATE_MEASURES = {"false_blocks": "False blocks", "missed_blocks": "Missed blocks", "exact": "Exact verdict"}
LOCATED = "Right asset and column"
RESULTS = {True: "Met", False: "Missed", None: "Not measured"}


class Grid(Struct, frozen=True):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(report: Report | GateReport) -> str:
    said = {True: "Every target is met", False: "A target is missed", None: "Not every target could be measured"}
    few = f" A claim needs {CASES_FOR_A_CLAIM:,} cases." if report.cases < CASES_FOR_A_CLAIM else ""
    return f"{said[report.met]} on {report.cases:,} case{'s' * (report.cases != 1)} with seed {report.seed}.{few}"


def grids(report: Report) -> list[Grid]:
    overall = [
        (label, *(str(getattr(report.overall[method], measure)) for method in METHODS))
        for measure, label in MEASURES.items()
    ]
    return [Grid("Overall", ("Measure", *METHODS.values()), overall), *map(_grid, report.tables)]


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
    ours = ["false_alarms", "traps_refused"] * (table.name in ("noise", "size")) + ["abstentions"]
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
    return Grid(title, (table.title, *METHODS.values(), *(f"Our {MEASURES[other].lower()}" for other in ours)), rows)
