"""Offering the dbt test that would have caught a fault, and writing it into the project."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from lineage.core.inquiry import Cell
from lineage.core.snapshot import Asset
from lineage.fixes import properties
from lineage.fixes.data_test_choice import Chooser
from lineage.fixes.data_tests import DataTest, Subject, subject_of
from lineage.fixes.faults import Fault
from lineage.fixes.properties import SECTIONS, Route
from lineage.fixes.result import NoDraft, OfferedTest
from lineage.fixes.templates import Unrenderable
from lineage.gateways.definitions.compiler import dialect_for, table_name
from lineage.gateways.fixes.workspace import Changes, Workspace
from lineage.gateways.repositories.commits import PROJECT_FILE
from lineage.gateways.warehouses.failures import ProbeFailure

# Where dbt looks for YAML, with its defaults.
FOLDERS = {"model-paths": "models", "seed-paths": "seeds", "snapshot-paths": "snapshots"}


def choose_test(workspace: Workspace, fault: Fault, repaired: Mapping[str, str]) -> DataTest | None:
    """None also if the warehouse cannot be asked: a test that was not checked might fail for ever."""
    if fault.finding is None:
        return None
    asset = fault.asset

    def ask(sql: str, subjects: Sequence[Subject]) -> Sequence[Sequence[Cell]]:
        for subject in subjects:
            sql = sql.replace(subject.relation, table_name(subject.asset, dialect_for(asset)))
        return workspace.bench(asset, [subject.asset for subject in subjects]).rows(sql)

    with suppress(Unrenderable, ProbeFailure):
        return Chooser(workspace.graph, fault, fault.finding, ask, repaired=repaired).choose()
    return None


def offered(test: DataTest, path: str = "") -> OfferedTest:
    code = test.file_text
    if test.type != "singular" and not path.endswith(".sql"):
        code = properties.dumped([{"name": test.column, "data_tests": [test.entry(nested=False)]}])
    summary = f"The test checks, on {test.subject.name}, that {test.demand}."
    return OfferedTest(asset=test.subject.asset.urn, type=test.type, summary=summary, code=code, path=path)


def write_test(changes: Changes, test: DataTest) -> str:
    """Returns the path of the file that it went into. Empty if the project has that test already."""
    project = _ProjectFiles(changes)
    if test.type != "singular":
        with suppress(NoDraft):
            return project.declare(test)
    folder = project.folders("test-paths", "tests")[0]
    path = posixpath.join(folder, test.file_name)
    if any(posixpath.basename(other) == test.file_name for other in changes.clone.blobs):
        return ""
    changes.write(path, test.file_text)
    return path


def extend_accepted_values(changes: Changes, assets: Sequence[Asset], replaces: Mapping[str, str]) -> None:
    """Once the SQL handles a new value, the tests that list the old one must accept it too."""
    project = _ProjectFiles(changes)
    # The same number is in the lists of unrelated columns.
    replaces = {new: old for new, old in replaces.items() if not old.isdecimal()}
    for asset in filter(subject_of, assets):
        with suppress(NoDraft):
            for path, entry in project.declarations(asset):
                text = properties.extend_lists(changes.text(path), entry, replaces, _is_accepted_values)
                changes.write(path, text)


def _is_accepted_values(route: Route) -> bool:
    return route[-1] == "values" and "accepted_values" in route


class _ProjectFiles:
    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.clone = changes.clone
        self.settings = {}
        if self.clone.prefix + PROJECT_FILE in self.clone.blobs:
            with suppress(NoDraft):
                loaded = properties.load(changes.text(self.clone.prefix + PROJECT_FILE))
                self.settings = loaded if isinstance(loaded, dict) else {}

    def folders(self, key: str, default: str) -> list[str]:
        """From the repository's root. One outside the project is not written to."""
        given = self.settings.get(key)
        paths = [posixpath.normpath(str(folder)) for folder in given] if isinstance(given, list) else []
        inside = [path for path in paths if not path.startswith(("/", ".."))] or [default]
        return [posixpath.normpath(self.clone.prefix + path) for path in inside]

    def declarations(self, asset: Asset) -> Iterator[tuple[str, Route]]:
        """Raises NoDraft if a file that names the asset cannot be read, as that may declare it."""
        for path in self._yaml_with(asset.dbt_id.rpartition(".")[2]):
            if entry := properties.declaration(properties.load(self.changes.text(path)), asset.dbt_id):
                yield path, entry

    def declare(self, test: DataTest) -> str:
        """Raises NoDraft if the YAML cannot take it."""
        asset = test.subject.asset
        if not re.fullmatch(r"\w+", test.column):
            raise NoDraft("its column's name must be quoted")
        # The project's own habits show which version of dbt it is for.
        key = "tests" if self._yaml_with(" tests:") and not self._yaml_with("data_tests:") else "data_tests"
        item = test.entry(nested=self._nests_arguments())
        for path, entry in self.declarations(asset):
            text = self.changes.text(path)
            if test.type in properties.tests_of(properties.load(text), entry, test.column):
                return ""
            self.changes.write(path, properties.add_test(text, entry, test.column, item, key))
            return path
        if not asset.dbt_id.startswith("model."):
            raise NoDraft("only a model is declared anew")
        name = asset.dbt_id.rpartition(".")[2]
        path = self.clone.locate(asset.dbt_file or f"{name}.sql", anywhere=True).removesuffix(".sql") + ".yml"
        if path in self.clone.blobs:
            raise NoDraft("its file's name is taken")
        model = {"name": name, "columns": [{"name": test.column, key: [item]}]}
        self.changes.write(path, properties.dumped({"version": 2, SECTIONS["model"]: [model]}))
        return path

    def _nests_arguments(self) -> bool:
        """Macros are described with `arguments` too."""
        texts = (self.changes.text(path) for path in self._yaml_with(" arguments:"))
        return any(re.search(r"- [\w.]+:\s+arguments:", text) for text in texts)

    def _yaml_with(self, text: str) -> list[str]:
        folders = tuple(f"{folder}/" for key, default in FOLDERS.items() for folder in self.folders(key, default))
        return [
            path for path in self.clone.search(text) if path.startswith(folders) and path.endswith((".yml", ".yaml"))
        ]
