"""The gate's reports: what they show, and that other people's words stay text."""

import re
import shlex

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from lineage.core.evidence import Evidence
from lineage.core.snapshot import Gap
from lineage.gate.result import GateCoverage, GateFinding, GateResult
from lineage.reports.gate import Checked, path_tree
from lineage.reports.gate_markdown import checks_markdown
from lineage.reports.gate_terminal import check_lines

PIECES = [
    *"`\\*_<>[]()|~$&\n\r\x1b :.,a",
    "```",
    "@team",
    "#12",
    "GH-3",
    ":+1:",
    "https://x.example",
    "<img>",
    "::error::",
]
LIVE = re.compile(r"@\w|#\d|GH-\d|:\+1:|://")


def checked(word="orders", verdict="block", count=1, **changes):
    finding = GateFinding(
        id="f1",
        kind="column_dropped",
        action="block",
        asset=word,
        column=word,
        confidence="certain",
        summary=word,
        path=(word, word),
        path_columns=(word, None),
        doubt=f"a{word}",
        change=f"a{word}",
        owners=(word,),
        other_models=(f"a{word}",),
        evidence=(Evidence(*[word] * 8),),
    )
    coverage = GateCoverage(
        columns=40, profiled=31, complete=True, uninspected={word: (word,)}, gaps=(Gap(word, word),)
    )
    facts = {"coverage": coverage, "baseline_of": f"a{word}", "baseline_at": "noon", "snapshot": "0"}
    findings = (replace(finding, **changes),) * count
    result = GateResult(model=word, verdict=verdict, summary=word, at="", findings=findings, **facts)
    return Checked(result=result, site="https://headwater.example", check=1)


def parsed(document):
    """Its structure, and its text outside code."""
    tokens = [
        one for token in MarkdownIt("gfm-like", {"linkify": False}).parse(document) for one in token.children or [token]
    ]
    structure = [(one.type, one.content * one.type.startswith("html")) for one in tokens]
    prose = [one.content for one in tokens if one.type == "text"]
    return [one for one in structure if one[0] not in ("text", "code_inline")], prose


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("`a` `@team`` @team")
@example("\n::error::@team </details>")
def test_a_name_is_never_markup_a_mention_or_a_runners_command(word):
    structure, prose = parsed(checks_markdown([checked(word)]))
    assert structure == parsed(checks_markdown([checked()]))[0]
    assert not any(map(LIVE.search, prose))
    for line in check_lines(checked(word)):
        assert line.plain.isprintable()
        assert not line.plain.lstrip().startswith("::")


def test_the_author_is_named_and_an_owner_is_not_called_one():
    owned = checked()
    changed = checked(changed_by="urn:li:corpuser:ada")
    for render in (lambda one: checks_markdown([one]), lambda one: "\n".join(line.plain for line in check_lines(one))):
        assert "Owner" in render(owned)
        assert "Changed by" not in render(owned)
        assert re.search(r"Changed by\W+ada", render(changed))
        assert "Owner" not in render(changed)
        assert "31 of 40 columns profiled" in render(owned)
        assert "values not compared in orders" in render(owned)


def test_the_exemption_command_survives_a_shell():
    model = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,it's $(x),PROD)"
    [command] = (line.plain for line in check_lines(checked(model)) if "gate exempt" in line.plain)
    assert shlex.split(command)[:6] == ["headwater", "gate", "exempt", model, "f1", "--until"]


def test_a_long_path_keeps_both_ends():
    tree = list(path_tree(checked(path=tuple(map(str, range(100))), path_columns=("a", "b")).result.findings[0]))
    assert (tree[:3], tree[-1].strip()) == (["0 [a]", "└─ 1 [b]", "   └─ 2"], "└─ 99")
    assert (len(tree), tree[8].strip()) == (17, "└─ (84 more steps)")


def test_a_report_that_is_too_long_loses_findings_then_clear_models_and_says_so():
    many = checks_markdown([checked("é" * 300, count=200)], 65_000)
    assert len(many.encode()) <= 65_000
    assert "Findings left out here" in many
    assert "#### Block" in many
    crowd = checks_markdown([*[checked(verdict="clear", count=0)] * 300, checked("last")], 65_000)
    assert len(crowd.encode()) <= 65_000
    assert "no room here" in crowd
    assert crowd.startswith("## Headwater deploy gate: 1 block, 300 clear\n\n### BLOCK `last`")
