"""A diagnosis as a tree for the terminal."""

from rich.console import Console
from rich.tree import Tree

from lineage.core.evidence import Evidence
from lineage.core.urns import name_of
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.reports.gaps import by_reason
from lineage.reports.terminal import line

VERDICTS = {
    "cause_found": ("CAUSE FOUND", "red"),
    "healthy": ("HEALTHY", "green"),
    "inconclusive": ("INCONCLUSIVE", "yellow"),
}
MOST_LISTED = 8


def print_diagnosis(console: Console, diagnosis: Diagnosis) -> None:
    label, colour = VERDICTS[diagnosis.verdict]
    tree = Tree(line((label, f"bold {colour}"), "  ", diagnosis.summary), guide_style="dim")
    cited: list[Evidence] = []
    for cause in diagnosis.causes:
        _add_cause(tree, cause, cited)
    for item in diagnosis.evidence[:MOST_LISTED]:
        tree.add(line(item.summary))
    for step in diagnosis.next_steps:
        tree.add(line(("To settle it: ", "bold"), step))
    if unrelated := [one for one in diagnosis.rejected if not one.on_path]:
        lines = [f"{name_of(one.asset)}, {one.kind.label}: {one.reason}" for one in unrelated]
        _add_some(tree.add(line((f"Ruled out ({len(lines)})", "bold"))), lines)
    _add_coverage(tree, diagnosis)
    console.print(tree)
    if cited:
        console.print(line(("To check the evidence yourself:", "bold")))
    for number, item in enumerate(cited, 1):
        # Outside the tree and unwrapped, so that it can be copied.
        console.print(line(f"[{number}] {item.reproduce}"), soft_wrap=True, style="dim")


def _add_cause(tree: Tree, cause: Cause, cited: list[Evidence]) -> None:
    column = f".{cause.column}" if cause.column else ""
    branch = tree.add(line((name_of(cause.asset) + column, "bold"), f"  {cause.kind.label}, {cause.confidence}"))
    branch.add(line((cause.asset, "dim")))
    for item in cause.evidence:
        cited.append(item)
        branch.add(line(item.summary, (f" [{len(cited)}]", "dim"), f"\n{item.url}" if item.url else ""))
    if change := cause.change:
        by = f", by {name_of(change.author)}" if change.author else ""
        branch.add(line(("Change: ", "bold"), f"{change.summary} ({change.at}{by})"))
    if len(cause.path) > 1:
        branch.add(line(("Path: ", "bold"), " → ".join(map(name_of, cause.path))))
    branch.add(line(("Owners: ", "bold"), ", ".join(map(name_of, cause.owners)) or "none in DataHub"))


def _add_coverage(tree: Tree, diagnosis: Diagnosis) -> None:
    coverage = diagnosis.coverage
    cut = "" if coverage.complete else "; the walk was cut off"
    branch = tree.add(line(("Coverage: ", "bold"), f"{coverage.inspected} of {coverage.assets} assets inspected{cut}"))
    _add_some(branch, by_reason(coverage.gaps))


def _add_some(branch: Tree, lines: list[str]) -> None:
    for text in lines[:MOST_LISTED]:
        branch.add(line(text))
    if len(lines) > MOST_LISTED:
        branch.add(line((f"and {len(lines) - MOST_LISTED} more; --json lists them all", "dim")))
