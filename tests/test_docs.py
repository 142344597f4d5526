"""The manual's links lead somewhere, and every page can be found from the index."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *MANUAL]
SOURCE_FOLDERS = ["approvals", "evaluation", "examples", "headwater", "incidents", "lineage", "templates", "tests"]
SOURCE_SUFFIXES = {".py", ".html", ".md", ".yaml", ".yml", ".toml", ".example"}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def relative_links(page):
    """Yields the file and the anchor of each link. The anchor may be empty."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        yield target, anchor


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def source_files():
    paths = list(ROOT.iterdir())
    for folder in SOURCE_FOLDERS:
        paths.extend((ROOT / folder).rglob("*"))
    return [path for path in paths if path.suffix in SOURCE_SUFFIXES and path.is_file()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    broken = []
    for target, anchor in relative_links(page):
        if not target.exists():
            broken.append(str(target))
        elif anchor and anchor not in anchors(target):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_every_page_that_the_source_names_exists():
    named = []
    for path in source_files():
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8", errors="replace")):
            named.append((path, page))
    assert named
    assert [(path, page) for path, page in named if not (ROOT / page).exists()] == []


def test_the_index_links_to_every_page():
    linked = {target for target, _ in relative_links(INDEX)}
    assert set(MANUAL) - linked == {INDEX}
