"""A small dbt project, read from its files. dbt itself takes seconds to start, which only a recovery should pay."""

import re
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import duckdb
import jinja2
import msgspec
import yaml

BUILT_IN_TESTS = {
    "unique": "select {column} from {table} where {column} is not null group by 1 having count(*) > 1",
    "not_null": "select * from {table} where {column} is null",
}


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
    """It knows `ref`, `source`, `unique`, `not_null` and the tests in macros/. Models are tables in one schema."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        settings = self._yaml("dbt_project.yml")
        profile = self._yaml("profiles.yml")[settings["profile"]]
        target = profile["outputs"][profile["target"]]
        self.name: str = settings["name"]
        self._schema = f"{Path(target['path']).stem}.{target['schema']}"
        self._jinja = jinja2.Environment(undefined=jinja2.StrictUndefined)
        tests = "".join(path.read_text() for path in folder.glob("macros/*.sql"))
        macros = re.sub(r"{% (end)?test\b", r"{% \1macro", tests)
        self._macros = self._jinja.from_string(macros).module
        schema = self._yaml("models/schema.yml")
        self._sources = dict(self._read_sources(schema["sources"]))
        nodes = {node.table: node for node in (*self._sources.values(), *map(self._model, schema["models"]))}
        order = TopologicalSorter({table: node.parents for table, node in nodes.items()}).static_order()
        # Parents come first.
        self.nodes = [nodes[table] for table in order]

    @property
    def models(self) -> list[Node]:
        return [node for node in self.nodes if node.sql]

    def run(self, database: duckdb.DuckDBPyConnection) -> None:
        """What `dbt run` does."""
        for model in self.models:
            database.execute(f"CREATE OR REPLACE TABLE {model.table} AS {model.sql}")

    def columns(self, database: duckdb.DuckDBPyConnection) -> dict[str, dict[str, str]]:
        """Each table's columns, with their types."""
        return {
            node.table: {name: native for name, native, *_ in database.execute(f"DESCRIBE {node.table}").fetchall()}
            for node in self.nodes
        }

    def _yaml(self, file: str) -> Any:
        return yaml.safe_load((self.folder / file).read_text())

    def _read_sources(self, sources: list[dict[str, Any]]) -> Iterator[tuple[tuple[str, str], Node]]:
        for source in sources:
            for definition in source["tables"]:
                key = source["name"], definition["name"]
                table = f"{source['database']}.{source['schema']}.{definition['name']}"
                yield key, self._node(".".join(("source", self.name, *key)), table, "models/schema.yml", definition)

    def _model(self, definition: Mapping[str, Any]) -> Node:
        name = definition["name"]
        parents = []

        def read(table: str) -> str:
            parents.append(table)
            return _quoted(table)

        (path,) = self.folder.glob(f"models/**/{name}.sql")
        template = path.read_text().strip()
        sql = self._jinja.from_string(template).render(
            ref=lambda model: read(f"{self._schema}.{model}"), source=lambda *key: read(self._sources[key].table)
        )
        file = path.relative_to(self.folder).as_posix()
        node = self._node(f"model.{self.name}.{name}", f"{self._schema}.{name}", file, definition)
        return msgspec.structs.replace(node, parents=tuple(dict.fromkeys(parents)), template=template, sql=sql)

    def _node(self, unique_id: str, table: str, file: str, definition: Mapping[str, Any]) -> Node:
        tests = tuple(
            self._test(table, column["name"], test)
            for column in definition.get("columns", ())
            for test in column.get("data_tests", ())
        )
        owner = definition["config"]["meta"]["owner"]
        return Node(
            id=unique_id, table=table, file=file, description=definition["description"], owner=owner, tests=tests
        )

    def _test(self, table: str, column: str, test: str | Mapping[str, Any]) -> Test:
        if isinstance(test, str):
            name = f"{test}_{table.rpartition('.')[2]}_{column}"
            return Test(name, column, BUILT_IN_TESTS[test].format(table=_quoted(table), column=column))
        ((macro, use),) = test.items()
        sql = getattr(self._macros, macro)(_quoted(table), column, **use["arguments"])
        return Test(use["name"], column, sql.strip())


def _quoted(table: str) -> str:
    return ".".join(f'"{part}"' for part in table.split("."))
