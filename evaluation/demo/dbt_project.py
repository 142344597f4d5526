"""A small dbt project, read from its files. dbt itself takes seconds to start, which only a recovery should pay."""

import re
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import yaml


class Test(msgspec.Struct, frozen=True):
    name: str
    column: str
    # Selects the rows that fail.
    sql: str


class Node(msgspec.Struct, frozen=True, kw_only=True):
    """A source or a model. `table` is database.schema.name, as are `parents`."""

    id: str
    table: str
    file: str
    description: str
    owner: str
    tests: tuple[Test, ...]
    parents: tuple[str, ...] = ()
    template: str = ""
    sql: str = ""

    @property
    def name(self) -> str:
        return self.table.rpartition(".")[2]


class Project:
    """It knows `ref`, `source`, and the generic tests in macros/tests.sql. Models are tables in the target's schema."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        settings = self._yaml("dbt_project.yml")
        profile = self._yaml("profiles.yml")[settings["profile"]]
        target = profile["outputs"][profile["target"]]
        self.name: str = settings["name"]
        self._schema = f"{Path(target['path']).stem}.{target['schema']}"
        self._jinja = jinja2.Environment(undefined=jinja2.StrictUndefined)
        macros = re.sub(r"{% (end)?test\b", r"{% \1macro", (folder / "macros/tests.sql").read_text())
        self._macros = self._jinja.from_string(macros).module
        described = self._yaml("models/schema.yml")
        self._sources = dict(self._read_sources(described["sources"]))
        found = {node.table: node for node in (*self._sources.values(), *map(self._model, described["models"]))}
        order = TopologicalSorter({table: node.parents for table, node in found.items()}).static_order()
        # Parents come first.
        self.nodes = [found[table] for table in order]

    @property
    def models(self) -> list[Node]:
        return [node for node in self.nodes if node.sql]

    def _yaml(self, file: str) -> Any:
        return yaml.safe_load((self.folder / file).read_text())

    def _read_sources(self, sources: list[dict[str, Any]]) -> Iterator[tuple[tuple[str, str], Node]]:
        for source in sources:
            for about in source["tables"]:
                key = source["name"], about["name"]
                table = f"{source['database']}.{source['schema']}.{about['name']}"
                yield key, self._node(".".join(("source", self.name, *key)), table, "models/schema.yml", about)

    def _model(self, about: Mapping[str, Any]) -> Node:
        name, parents = about["name"], []

        def read(table: str) -> str:
            parents.append(table)
            return _quoted(table)

        (path,) = self.folder.glob(f"models/**/{name}.sql")
        template = path.read_text().strip()
        sql = self._jinja.from_string(template).render(
            ref=lambda model: read(f"{self._schema}.{model}"), source=lambda *key: read(self._sources[key].table)
        )
        file = path.relative_to(self.folder).as_posix()
        node = self._node(f"model.{self.name}.{name}", f"{self._schema}.{name}", file, about)
        return msgspec.structs.replace(node, parents=tuple(dict.fromkeys(parents)), template=template, sql=sql)

    def _node(self, unique_id: str, table: str, file: str, about: Mapping[str, Any]) -> Node:
        tests = tuple(
            Test(
                use["name"],
                column["name"],
                getattr(self._macros, macro)(_quoted(table), column["name"], **use["arguments"]).strip(),
            )
            for column in about.get("columns", ())
            for test in column.get("data_tests", ())
            for macro, use in test.items()
        )
        owner = about["config"]["meta"]["owner"]
        return Node(id=unique_id, table=table, file=file, description=about["description"], owner=owner, tests=tests)


def _quoted(table: str) -> str:
    return ".".join(f'"{part}"' for part in table.split("."))
