"""A trust grade for the terminal."""

from rich.console import Console
from rich.tree import Tree

from lineage.core.evidence import Evidence
from lineage.core.urns import name_of, names, platform_of
from lineage.reports.gaps import by_reason
from lineage.reports.terminal import line
from lineage.trust.result import Trust, counted

COLOURS = {"A": "green", "B": "green", "C": "yellow", "D": "red", "F": "red"}
MOST_CITED = 15


def print_trust(console: Console, trust: Trust) -> None:
    colour = "yellow" if trust.unverified and trust.grade in "AB" else COLOURS[trust.grade]
    extent = f"  {trust.score} of 100, over {counted(trust.upstream, 'upstream asset')}"
    head = line((f"GRADE {trust.label}", f"bold {colour}"), "  ", (name_of(trust.asset), "bold"), extent)
    tree = Tree(head, guide_style="dim")
    if trust.doubts:
        tree.add(line(("Unverified: ", "bold yellow"), " ".join(trust.doubts)))
    if trust.capped:
        tree.add(line(("Capped: ", "bold red"), f"an unhealthy chain gets no better than {trust.grade}."))
    cited = _add_checks(tree, trust)
    if trust.fix_first:
        branch = tree.add(line(("Fix first", "bold")))
        for one in trust.fix_first:
            assets = "" if one.assets == (trust.asset,) else f"\n{names(one.assets)}"
            outcome = f" Then {one.score}, {one.grade}."
            branch.add(line((f"+{one.gain}  ", "green"), one.action, outcome, (assets, "dim")))
    for gap in by_reason(trust.gaps)[:MOST_CITED]:
        tree.add(line(("Gap: ", "bold"), gap))
    console.print(tree)
    if cited:
        console.print(line(("To check the evidence yourself (--json has a command for each fact):", "bold")))
    for number, item in enumerate(cited, 1):
        console.print(line(f"[{number}] {item.reproduce}"), soft_wrap=True, style="dim")


def _add_checks(tree: Tree, trust: Trust) -> list[Evidence]:
    cited = []
    for title, found in trust.checks:
        if found is None:
            tree.add(line(("  0  ", "dim"), (f"{title}: nothing found.", "dim")))
            continue
        branch = tree.add(line((f"{-found.penalty:>3}  ", "bold red"), (found.summary, "bold")))
        cited.append(found.evidence[0])
        for place, item in enumerate(found.evidence[:MOST_CITED]):
            # One name often exists on several platforms.
            note = f"  {platform_of(item.asset)}" + ("" if place else f" [{len(cited)}]")
            branch.add(line(item.summary, (note, "dim")))
        if (more := len(found.evidence) - MOST_CITED) > 0:
            branch.add(line((f"and {more:,} more; --json lists them all", "dim")))
    return cited
