"""A dbt project compiled as dbt would compile it. dbt itself takes seconds to start, and a case has about one."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import jinja2
import yaml
from msgspec import Struct

from evaluation.pipelines.business import FOLDER, Edit

SNAPSHOT_BLOCK = re.compile(r"{% snapshot \w+ %}(.*){% endsnapshot %}", re.DOTALL)
JINJA = jinja2.Environment(undefined=jinja2.StrictUndefined)


class Node(Struct, frozen=True, kw_only=True):
    """A source, model or snapshot. `table` is schema.name, as are `parents`."""

    table: str
    # source, view, table, incremental, ephemeral or snapshot.
    materialized: str
    file: str = "models/schema.yml"
    config: dict[str, Any] = {}
    parents: tuple[str, ...] = ()
    template: str = ""
    # For a first build, for a later one, and with ephemeral models named as if they were tables.
    first_sql: str = ""
    sql: str = ""
    lineage_sql: str = ""

    @property
    def name(self) -> str:
        return self.table.partition(".")[2]

    @property
    def is_stored(self) -> bool:
        return self.materialized not in ("view", "ephemeral")

    @property
    def keeps_history(self) -> bool:
        return self.materialized in ("incremental", "snapshot")


class Test(Struct, frozen=True):
    macro: str
    table: str
    column: str
    arguments: dict[str, Any]
    # Of `relationships`.
    parent: str | None
    only_warns: bool

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table, self.parent) if self.parent else (self.table,)


class Project:
    """It knows `ref`, `source`, `config`, `this`, `is_incremental`, the project's macros and dbt's four tests."""

    def __init__(self, name: str, edits: tuple[Edit, ...]) -> None:
        self.name = name
        self.folder = FOLDER / name
        self._edits = edits
        self._folders = _read_yaml(self.folder / "dbt_project.yml")["models"][name]
        self._files = {path.stem: path for path in sorted(self.folder.glob("[ms]*/**/*.sql")) if _is_model(path)}
        self._macros = _macros(self.folder)
        schema = _read_yaml(self.folder / "models/schema.yml")
        nodes = {}
        for source in schema["sources"]:
            for definition in source["tables"]:
                table = f"{source['name']}.{definition['name']}"
                nodes[table] = Node(table=table, materialized="source")
        self._compiled: dict[str, Node] = {}
        for model in self._files:
            nodes[self.table_of(model)] = self._compile(model)
        order = TopologicalSorter({table: node.parents for table, node in nodes.items()}).static_order()
        # Parents come first.
        self.nodes = {table: nodes[table] for table in order}
        self.tests = list(self._read_tests(schema["models"]))

    def table_of(self, model: str) -> str:
        return f"{self._files[model].parent.name}.{model}"

    def relation(self, table: str) -> str:
        return ".".join(f'"{part}"' for part in (self.name, *table.split(".")))

    def lineage(self, tables: Iterable[str]) -> set[str]:
        """These and everything upstream."""
        upstream = set(tables)
        for node in reversed(self.nodes.values()):
            if node.table in upstream:
                upstream.update(node.parents)
        return upstream

    def _compile(self, model: str) -> Node:
        if model in self._compiled:
            return self._compiled[model]
        path = self._files[model]
        template = self._template(model)
        table = self.table_of(model)
        config: dict[str, Any] = {}
        parents: list[str] = []
        inlined: dict[str, str] = {}

        def configure(**settings: Any) -> str:
            config.update(settings)
            return ""

        def source(schema: str, name: str) -> str:
            parents.append(f"{schema}.{name}")
            return self.relation(parents[-1])

        def render(*, incremental: bool, inline: bool) -> str:
            def ref(name: str) -> str:
                parent = self._compile(name)
                parents.append(parent.table)
                if parent.materialized != "ephemeral" or not inline:
                    return self.relation(parent.table)
                inlined[f"__dbt__cte__{name}"] = parent.sql
                return f"__dbt__cte__{name}"

            names = {"ref": ref, "source": source, "config": configure, "this": self.relation(table)}
            sql = _parsed(template).render(**self._macros, **names, is_incremental=lambda: incremental).strip()
            return _with_ctes(sql, inlined) if inline else sql

        first_sql = render(incremental=False, inline=True)
        usual = self._folders.get(path.parent.name, {}).get("+materialized", "snapshot")
        self._compiled[model] = Node(
            table=table,
            materialized=config.get("materialized", usual),
            file=path.relative_to(self.folder).as_posix(),
            config=config,
            parents=tuple(sorted(set(parents))),
            template=template,
            first_sql=first_sql,
            sql=render(incremental=True, inline=True),
            lineage_sql=render(incremental=False, inline=False),
        )
        return self._compiled[model]

    def _template(self, model: str) -> str:
        text = self._files[model].read_text()
        for edit in self._edits:
            if edit.model == model:
                if text.count(edit.old) != 1:
                    raise ValueError(f"{model} of {self.name} must contain {edit.old!r} exactly once.")
                text = text.replace(edit.old, edit.new)
        block = SNAPSHOT_BLOCK.search(text)
        return (block[1] if block else text).strip()

    def _read_tests(self, models: list[dict[str, Any]]) -> Iterator[Test]:
        for model in models:
            for column in model["columns"]:
                for test in column["data_tests"]:
                    macro, use = (test, {}) if isinstance(test, str) else next(iter(test.items()))
                    arguments = use.get("arguments", {})
                    parent = self.table_of(arguments["to"].split("'")[1]) if "to" in arguments else None
                    only_warns = use.get("config", {}).get("severity") == "warn"
                    yield Test(macro, self.table_of(model["name"]), column["name"], arguments, parent, only_warns)


@cache
def read_project(name: str, edits: tuple[Edit, ...]) -> Project:
    return Project(name, edits)


def _is_model(path: Path) -> bool:
    return path.parent.name != "macros"


@cache
def _read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


@cache
def _parsed(template: str) -> jinja2.Template:
    return JINJA.from_string(template)


@cache
def _macros(folder: Path) -> dict[str, Any]:
    module = _parsed("\n".join(path.read_text() for path in sorted(folder.glob("macros/*.sql")))).module
    return {name: macro for name, macro in vars(module).items() if not name.startswith("_")}


def _with_ctes(sql: str, ctes: dict[str, str]) -> str:
    if not ctes:
        return sql
    defined = ", ".join(f"{name} as (\n{body}\n)" for name, body in ctes.items())
    first_word, rest = sql.split(maxsplit=1)
    if first_word.lower() == "with":
        return f"with {defined}, {rest}"
    return f"with {defined} {sql}"
