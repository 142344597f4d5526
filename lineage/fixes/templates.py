"""dbt's Jinja: what it refers to, and masking it so that the SQL around it parses in place."""

import re
from collections.abc import Iterator

import msgspec
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.snapshot import Asset
from lineage.core.urns import name_of
from lineage.fixes.diffs import BOM

# A string, such as a hook's, may itself hold braces.
TAG = re.compile(
    r"""\{#.*?#\}|\{\{[-+]?(?P<value>(?>"[^"]*"|'[^']*'|.)*?)-?\}\}|\{%[-+]?\s*(?P<keyword>\w*)(?P<rest>.*?)%\}""", re.S
)
CALL = re.compile(r"""\s*(ref|source)\s*\(\s*["']([^"']+)["']\s*(?:,\s*["']([^"']+)["']\s*)?\)\s*""")
CONFIG = re.compile(r"\s*config\s*\(")


class Unrenderable(Exception):
    """Its text completes "not tried, because"."""


class Relation(msgspec.Struct, frozen=True):
    """What `ref` names, by package and model; or `source`, by source and table. The package may be empty."""

    is_source: bool
    group: str
    name: str

    def names(self, asset: Asset) -> bool:
        """Whether it refers to this asset. An asset that dbt does not know is matched by its table's name."""
        kind, _, rest = asset.dbt_id.partition(".")
        project, _, name = rest.partition(".")
        if self.is_source:
            by_table = not kind and _table_of(asset).endswith(f".{self.name.casefold()}")
            return by_table or (kind, name) == ("source", f"{self.group}.{self.name}")
        if not kind:
            return _table_of(asset).endswith(f".{self.name.casefold()}")
        return kind != "source" and name == self.name and self.group in ("", project)

    def __str__(self) -> str:
        return f"{'source' if self.is_source else 'ref'}({', '.join(map(repr, filter(None, (self.group, self.name))))})"


def _table_of(asset: Asset) -> str:
    return f".{name_of(asset.urn).casefold()}"


class Masked:
    """A template's SQL, in which every character keeps its place. Each `{{ value }}` has become a name."""

    def __init__(self, template: str) -> None:
        self.template = template
        self.relations: dict[str, Relation] = {}
        # The Jinja that we cannot see through.
        self.opaque: list[str] = []
        self._tags = list(TAG.finditer(template))
        for number, tag in enumerate(self._tags):
            if call := CALL.fullmatch(tag["value"] or ""):
                function, first, second = call.groups()
                group = first if second else ""
                self.relations[self._mask(number)] = Relation(function == "source", group, name=second or first)
            elif not CONFIG.match(tag["value"] or ""):
                self.opaque.append(tag["value"] or tag["rest"] or "")

    def trees(self, dialect: str | None) -> Iterator[exp.Expr]:
        """The statements with the first branch of each `if`, then with the second, and so on. Raises SqlglotError."""
        choices = 1 + sum(tag["keyword"] in ("elif", "else") for tag in self._tags)
        for sql in dict.fromkeys(self._with_branch(choice) for choice in range(choices)):
            try:
                statements = sqlglot.parse(sql, dialect=dialect)
            except RecursionError:
                raise SqlglotError("It is nested too deeply.") from None
            yield from filter(None, statements)

    def _mask(self, number: int) -> str:
        tag = self._tags[number]
        is_value = tag["value"] is not None and not CONFIG.match(tag["value"])
        return f"_j{number}".ljust(len(tag[0]), "_")[: len(tag[0])] if is_value else " " * len(tag[0])

    def _with_branch(self, choice: int) -> str:
        """An `if` with fewer branches keeps its last."""
        text = list(self.template.replace(BOM, " "))
        blocks: list[list[int]] = []
        hidden: list[tuple[int, int]] = []
        for number, tag in enumerate(self._tags):
            text[tag.start() : tag.end()] = self._mask(number)
            if tag["keyword"] in ("if", "for"):
                blocks.append([tag.start()])
            elif blocks and tag["keyword"] in ("elif", "else"):
                blocks[-1].append(tag.start())
            elif blocks and tag["keyword"] in ("endif", "endfor"):
                marks = [*blocks.pop(), tag.start()]
                kept = min(choice, len(marks) - 2)
                hidden += [(marks[0], marks[kept]), (marks[kept + 1], marks[-1])]
        for start, end in hidden:
            text[start:end] = " " * (end - start)
        return "".join(text)
