"""The Agent Skill names only what exists, and its installer loses no edits."""

import re
import shutil
import sys

import click
import pytest
import yaml
from click.testing import CliRunner

from headwater.agent import skill
from headwater.agent.server import TOOLS
from headwater.cli import headwater
from tests.headwater.agent.client import connected

MAIN = "SKILL.md"
REFERENCE = "references/datahub-mcp.md"
TEXTS = {name: (skill.SOURCE / name).read_text() for name in (MAIN, REFERENCE)}


def calls(text):
    """Tools are written as `name(argument, ...)`."""
    return [(name, set(re.findall(r"\w+", given))) for name, given in re.findall(r"`(\w+)\(([^`]*)\)`", text)]


def test_it_follows_the_agent_skills_specification():
    _, front, body = TEXTS[MAIN].split("---\n", 2)
    fields = yaml.safe_load(front)

    assert set(fields) == {"name", "description", "license", "compatibility"}
    assert fields["name"] == skill.SOURCE.name
    assert 0 < len(fields["description"]) <= 1024
    assert 0 < len(fields["compatibility"]) <= 500
    assert body.count("\n") < 500
    files = {path.relative_to(skill.SOURCE).as_posix() for path in skill.SOURCE.rglob("*.*")}
    assert {MAIN, *re.findall(r"]\((.+?)\)", body)} == files == set(TEXTS)


def test_every_command_and_flag_that_it_names_exists():
    text = "".join(TEXTS.values())
    lines = re.findall(r"`headwater ([^`]+)`", text)
    assert len(lines) >= 6
    assert not re.search(r"--\w", re.sub(r"`headwater [^`]+`", "", text))

    for line in lines:
        command = headwater
        words = line.replace(" N ", " 1 ").split()
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        command.make_context(line, words)


def test_every_tool_and_field_of_ours_that_it_names_exists():
    listings = {name: tool.listing() for name, tool in TOOLS.items()}
    assert {name for name, _ in calls(TEXTS[MAIN])} == set(listings)

    for name, arguments in calls(TEXTS[MAIN]):
        assert arguments <= set(listings[name].inputSchema["properties"]), name
    schemas = str([listing.outputSchema for listing in listings.values()])
    assert {word for word in re.findall(r"`(\w+)`", TEXTS[MAIN]) if f"'{word}'" not in schemas} == {"asset_ambiguous"}


def test_every_tool_of_datahub_s_that_it_names_exists(catalog, tmp_path):
    # With every gate open, and without the filters that hide tools from Core and from a catalog without documents.
    code = "from mcp_server_datahub.mcp_server import mcp, register_all_tools as add; add(is_oss=True); mcp.run()"
    gates = dict.fromkeys(("TOOLS_IS_MUTATION_ENABLED", "DATA_QUALITY_TOOLS_ENABLED"), "true")
    settings = {**gates, "DATAHUB_GMS_URL": catalog.url, "HOME": str(tmp_path)}
    with connected(tmp_path / "log", (sys.executable, "-c", code), **settings) as datahub:
        tools = datahub.tools

    assert len(calls(TEXTS[REFERENCE])) > 15
    for name, arguments in calls(TEXTS[REFERENCE]):
        assert arguments <= set(tools[name].inputSchema["properties"]), name


def install(*arguments):
    return CliRunner().invoke(headwater, ["skill", "install", *map(str, arguments)])


def test_install_updates_its_own_files_and_never_loses_an_edit(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(skill, "SOURCE", shutil.copytree(skill.SOURCE, tmp_path / "release/headwater"))
    folder = tmp_path / ".agents/skills/headwater"
    assert str(folder) in install().output
    assert {name: (folder / name).read_text() for name in TEXTS} == TEXTS
    assert "up to date" in install().output

    (skill.SOURCE / REFERENCE).write_text("newer")
    (folder / MAIN).write_text("mine")
    assert "has edits in SKILL.md." in str(install().exception)
    assert [(folder / name).read_text() for name in TEXTS] == ["mine", TEXTS[REFERENCE]]

    assert "SKILL.md.1.bak" in install("--force").output
    assert [(folder / name).read_text() for name in TEXTS] == [TEXTS[MAIN], "newer"]
    (folder / MAIN).write_text("mine again")
    install("--force")
    assert [path.read_text() for path in sorted(folder.rglob("*.bak"))] == ["mine", "mine again"]


@pytest.mark.parametrize(("occupied", "said"), [("headwater", "Not a directory"), ("headwater/SKILL.md", "has edits")])
def test_install_leaves_alone_what_it_did_not_write(tmp_path, occupied, said):
    (tmp_path / occupied).parent.mkdir(exist_ok=True)
    (tmp_path / occupied).write_text("theirs")

    assert said in str(install("--dir", tmp_path).exception)
    assert (tmp_path / occupied).read_text() == "theirs"
