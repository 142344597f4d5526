"""Compiling a dbt model without dbt, as for a full refresh. A template can reach no file, variable or database."""

import copy
import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import msgspec
from jinja2 import StrictUndefined, TemplateError

from lineage.fixes.diffs import BOM
from lineage.fixes.merging import words
from lineage.fixes.sandbox import MAX_CHARACTERS, Sandbox
from lineage.fixes.templates import TAG, Relation, Unrenderable

MACRO = re.compile(r"\{#.*?#\}|\{%[-+]?\s*macro\s+(\w+)\s*\(.*?\{%[-+]?\s*endmacro\s*[-+]?%\}", re.S)
STAND_IN = re.compile(r"_jinja_(\w+?)_[0-9a-f]{8}", re.IGNORECASE)
# dbt looks for the macros of the adapter that this one extends, too.
PARENT_ADAPTERS = {"redshift": "postgres", "databricks": "spark"}
FAILURES = (TemplateError, TypeError, ValueError, LookupError, ArithmeticError, AttributeError, RecursionError)


class Project(msgspec.Struct, frozen=True):
    """What a dbt project gives its models: `vars`, and the source of each macro by its name."""

    name: str = ""
    variables: Mapping[str, object] = {}
    macros: Mapping[str, str] = {}

    def macros_behind(self, template: str) -> dict[str, str]:
        """The macros that the template names, and those that they name in turn."""
        macros: dict[str, str] = {}
        waiting = [template]
        while waiting:
            named = set(re.findall(r"\w+", " ".join(tag[0] for tag in TAG.finditer(waiting.pop()))))
            for name, source in self.macros.items():
                if name not in macros and (name in named or name.partition("__")[2] in named):
                    macros[name] = source
                    waiting.append(source)
        return macros

    def used_by(self, template: str) -> tuple[dict[str, list[str]], dict[str, object]]:
        """The words of the macros, and the values of the variables, that the template can reach."""
        macros = self.macros_behind(template)
        named = set(re.findall(r"[\w.:-]+", " ".join((template, *macros.values()))))
        variables = {name: value for name, value in self.variables.items() if name in named}
        return {name: words(source) for name, source in macros.items()}, variables


def macros_in(text: str) -> dict[str, str]:
    """The source of each macro, by name, comments and all. A macro that is commented out is left out."""
    return {macro[1]: macro[0] for macro in MACRO.finditer(text) if macro[1]}


def render(template: str, table: Callable[[Relation], str], this: str, project: Project, adapter: str = "") -> str:
    """Raises Unrenderable."""
    return require_whole(render_partly(template, table, this, project, adapter))


def require_whole(sql: str) -> str:
    if missing := STAND_IN.search(sql):
        raise Unrenderable(f"its Jinja cannot be rendered without dbt ('{missing[1]}' is undefined)")
    return sql


def render_partly(
    template: str, table: Callable[[Relation], str], this: str, project: Project, adapter: str = ""
) -> str:
    """What only dbt knows, such as a package's macro, becomes a name that stands for that very call."""
    try:
        return _Rendering(table, this, project, adapter).render(template.removeprefix(BOM))
    except (*FAILURES, SyntaxError, _Returned) as error:
        raise Unrenderable(f"its Jinja cannot be rendered without dbt ({str(error)[:200]})") from None


class _Returned(Exception):
    def __init__(self, value: object) -> None:
        super().__init__("return() outside a macro")
        self.value = value


class _Unknown(StrictUndefined):
    """It can be called and printed. A test of it, or a loop over it, fails."""

    __slots__ = ("_call",)

    def __init__(self, *args: Any, call: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._call = call

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "jinja_")) or name in ("unsafe_callable", "alters_data"):
            raise AttributeError(name)
        return _Unknown(name=f"{self._undefined_name}.{name}", call=self._call)

    def __call__(self, *args: object, **kwargs: object) -> "_Unknown":  # type: ignore[override]
        named = {name: value for name, value in kwargs.items() if not name.startswith("_")}
        return _Unknown(name=self._undefined_name, call=f"{self._call}{args!r}{sorted(named.items())!r}")

    def __str__(self) -> str:  # type: ignore[override]
        name = re.sub(r"\W", "_", str(self._undefined_name))
        return f"_jinja_{name}_{hashlib.sha256(self._call.encode()).hexdigest()[:8]}"

    __repr__ = __str__


class _Rendering:
    def __init__(self, table: Callable[[Relation], str], this: str, project: Project, adapter: str) -> None:
        self.table = table
        self.project = project
        self.adapter = adapter
        self.sandbox = Sandbox(_Unknown)
        self.loaded: dict[str, Any] = {}
        self.macros = {name: self._macro(name) for name in project.macros}
        self.names: dict[str, object] = {
            **self.macros,
            project.name: self.macros,
            "ref": self._ref,
            "source": lambda source, name: table(Relation(True, source, name)),
            "config": lambda *settings, **named: "",
            "log": lambda *messages, **named: "",
            "var": self._var,
            "return": _return,
            "is_incremental": lambda: False,
            "execute": True,
            "this": this,
            "adapter": {"dispatch": self._dispatch},
            "target": {"type": adapter} if adapter else {},
        }

    def render(self, template: str) -> str:
        pieces = []
        length = 0
        for piece in self.sandbox.load(template, self.names).generate():
            pieces.append(piece)
            length += len(piece)
            if length > MAX_CHARACTERS:
                raise Unrenderable(f"it renders to more than {MAX_CHARACTERS:,} characters")
        return "".join(pieces)

    def _macro(self, name: str) -> Callable[..., object]:
        # A plain function, as a template may read the attributes of a partial.
        return lambda *args, **kwargs: self._call(name, *args, **kwargs)

    def _call(self, name: str, /, *args: object, **kwargs: object) -> object:
        if name not in self.loaded:
            self.loaded[name] = getattr(self.sandbox.load(self.project.macros[name], self.names).module, name)
        try:
            return self.loaded[name](*args, **kwargs)
        except _Returned as returned:
            return returned.value

    def _dispatch(self, macro_name: str, macro_namespace: str = "") -> object:
        for prefix in (self.adapter, PARENT_ADAPTERS.get(self.adapter), "default"):
            if macro := self.macros.get(f"{prefix}__{macro_name}"):
                return macro
        return _Unknown(name=macro_name)

    def _ref(self, *names: str, **version: object) -> str:
        if version:
            raise Unrenderable("it refers to a version of a model")
        return self.table(Relation(False, "".join(names[:-1]), names[-1]))

    def _var(self, name: str, *given: object, **named: object) -> object:
        values = [*given, *named.values()]
        if name in self.project.variables:
            values = [self.project.variables[name]]
        if not values:
            raise Unrenderable(f"var({name!r}) has no default, and no value in dbt_project.yml")
        if isinstance(values[0], str) and TAG.search(values[0]):
            raise Unrenderable(f"var({name!r}) is itself a template")
        return copy.deepcopy(values[0])


def _return(value: object) -> NoReturn:
    raise _Returned(value)
