"""The gate's results for a terminal or a job's log. Print the lines unwrapped, so that commands can be copied."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from lineage.core.urns import name_of
from lineage.gate.result import BaselineResult, GateCoverage, GateFinding
from lineage.reports import gate
from lineage.reports.gate import MAX_FINDINGS, Checked
from lineage.reports.terminal import line, one_line

COLOURS = {"clear": "green", "warn": "yellow", "block": "red", "exempt": "cyan"}


def check_lines(checked: Checked) -> Iterator[Text]:
    result = checked.result
    yield _headline(result.verdict, result.summary)
    yield from _findings(result.findings, checked.site)
    if result.snapshot:
        yield from _coverage(result.coverage)
    if used := gate.baseline_used(result.baseline_of, result.baseline_at):
        yield _fact("Baseline", used)
    if checked.url:
        yield _fact("Details", checked.url)
    if checked.plan is not None:
        yield _fact("Publish plan", gate.plan_url(checked.site, checked.plan))
    for advice, command in gate.next_commands(checked):
        yield from (line(), line("  ", (advice, "bold")), line(f"    {command}"))


def baseline_lines(result: BaselineResult, site: str, url: str, plan: int | None) -> Iterator[Text]:
    yield _headline("unchanged" if plan is None else "proposed", result.summary)
    yield line()
    reads = [f"{name_of(read.asset)}: {', '.join(read.columns) or 'no column in particular'}" for read in result.reads]
    yield from _listed("Reads", gate.first_few(reads, MAX_FINDINGS))
    if used := gate.baseline_used(result.baseline_of, result.baseline_at):
        yield _fact("Last baseline", used)
    yield from _findings(result.differences, site)
    yield from _listed("Also accepts", gate.first_few(result.minor, MAX_FINDINGS))
    yield from _coverage(result.coverage)
    yield _fact("Details", url)
    yield line()
    yield line("Nothing needs approval.") if plan is None else awaiting(site, plan)


def awaiting(site: str, plan: int) -> Text:
    return line(f"It takes effect once someone else approves plan {plan}: {gate.plan_url(site, plan)}")


def _findings(findings: Sequence[GateFinding], site: str) -> Iterator[Text]:
    yield line()
    for finding in findings[:MAX_FINDINGS]:
        yield line("  ") + _headline(finding.action, finding.summary)
        yield _fact("Finding", f"{finding.id} ({gate.kind_of(finding)})", 4)
        yield from _listed("Path", list(gate.path_tree(finding)), 4)
        yield from (_fact(label, fact, 4) for label, fact in gate.finding_facts(finding, site))
        for item in finding.evidence:
            yield _fact("Evidence", f"{item.source}: observed {item.observed}, expected {item.expected}", 4)
            yield _fact("Re-check", item.reproduce, 4)
        yield line()
    if (more := len(findings) - MAX_FINDINGS) > 0:
        yield line(f"  And {more:,} more, which --json lists.")


def _coverage(coverage: GateCoverage) -> Iterator[Text]:
    yield _fact("Coverage", gate.describe_coverage(coverage))
    yield from _listed("Gaps", gate.gaps(coverage))


def _headline(word: str, summary: str) -> Text:
    return line((one_line(word.upper()), f"bold {COLOURS.get(word, 'magenta')}"), "  ", one_line(summary))


def _listed(label: str, facts: Sequence[str], indent: int = 2) -> Iterator[Text]:
    # A bar starts each further line: GitHub Actions obeys one that starts with `::`, even after spaces.
    return (_fact("│" if number else label, fact, indent) for number, fact in enumerate(facts))


def _fact(label: str, fact: str, indent: int = 2) -> Text:
    return line((f"{' ' * indent}{label:<14}", "dim"), one_line(fact))
