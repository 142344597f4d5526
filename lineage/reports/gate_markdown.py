"""The gate's verdicts as GitHub's Markdown, in which other people's words stay text and notify nobody."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lineage.core.urns import name_of
from lineage.gate.result import GateFinding
from lineage.reports import gate
from lineage.reports.gate import MOST_FINDINGS, Checked
from lineage.reports.markdown import block, code, inert
from lineage.reports.terminal import one_line

GRAVITY = {"block": 0, "warn": 2, "clear": 3}
LONGEST_TEXT = 1000


def checks_markdown(checks: Sequence[Checked], limit: int | None = None) -> str:
    """The gravest first. To stay within `limit` bytes it gives up findings, then models, and says so."""
    ranked = sorted(checks, key=lambda checked: GRAVITY.get(checked.result.verdict, 1))
    counts = Counter(checked.result.verdict for checked in ranked)
    tally = ", ".join(f"{count:,} {_words(verdict)}" for verdict, count in counts.items())
    findings = MOST_FINDINGS
    models = len(ranked)
    while True:
        sections = [f"## Headwater deploy gate: {tally}"]
        sections += [part for checked in ranked[:models] for part in _check(checked, findings)]
        if models < len(ranked):
            sections.append(
                f"There is no room here for {len(ranked) - models:,} more models, which the count includes."
            )
        document = "\n\n".join(sections)
        if limit is None or len(document.encode()) <= limit or not models:
            return document
        findings, models = (findings // 2, models) if findings else (0, models * 3 // 4)


def _check(checked: Checked, most: int) -> Iterator[str]:
    result = checked.result
    yield f"### {_words(result.verdict.upper())} {_name(name_of(result.model))}"
    yield f"**Verdict:** {_words(result.summary)}"
    for finding in result.findings[:most]:
        yield from _finding(finding, checked.site)
    if (more := len(result.findings) - most) > 0:
        yield f"Findings left out here: {more:,}. The check's page lists them all."
    facts = [f"- **Coverage:** {gate.profiled(result.coverage)}"] if result.snapshot else []
    facts += [f"  - Gap: {_words(gap)}" for gap in gate.gaps(result.coverage) if facts]
    if used := gate.baseline_used(result.baseline_of, result.baseline_at):
        facts.append(f"- **Baseline:** {_words(used)}")
    if checked.url:
        facts.append(f"- [Open the check in Headwater](<{checked.url}>)")
    if checked.plan is not None:
        facts.append(f"- [Its plan to publish the verdict](<{gate.plan_url(checked.site, checked.plan)}>)")
    if facts:
        yield from ("**About this check**", "\n".join(facts))
    for advice, command in gate.ways_out(checked):
        yield from (advice, block(command, "sh"))


def _finding(finding: GateFinding, site: str) -> Iterator[str]:
    yield f"#### {_words(finding.action.capitalize())}: {_words(finding.summary)}"
    yield block("\n".join(gate.path_tree(finding)), "text")
    facts = [f"- **Finding:** {_name(finding.id)} ({_words(gate.kind_of(finding))})"]
    for label, fact in gate.finding_facts(finding, site):
        facts.append(f"- **{label}:** {f'<{fact}>' if label == 'Recall' else _words(fact)}")
    yield "\n".join(facts)
    if finding.evidence:
        yield "<details><summary>Evidence</summary>"
        for item in finding.evidence:
            yield f"In {_name(item.source)}: observed {_name(item.observed)}, expected {_name(item.expected)}."
            yield block(one_line(item.reproduce), "sh")
        yield "</details>"


def _words(value: str) -> str:
    return inert(_short(value))


def _name(value: str) -> str:
    return code(_short(value).strip() or '""')


def _short(value: str) -> str:
    return one_line(value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}…")
