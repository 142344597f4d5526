"""Jinja for templates that nobody vouches for. Jinja's own sandbox guards Python; this also bounds time and memory."""

from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, cast

from jinja2 import Template, TemplateError, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

MAX_CHARACTERS = 1_000_000
# A step is a turn of a loop, a call, or a thousand characters handled.
MAX_STEPS = 200_000
MAX_NUMBER = 10**18
# None of these takes a width or a count, with which a short template could ask for any amount of memory.
FILTERS = (
    *("abs", "capitalize", "count", "d", "default", "dictsort", "first", "float", "int", "items", "join", "last"),
    *("length", "list", "lower", "map", "max", "min", "reject", "rejectattr", "replace", "reverse", "select"),
    *("selectattr", "sort", "string", "title", "trim", "unique", "upper"),
)
METHODS = {
    *("append", "capitalize", "copy", "count", "endswith", "extend", "get", "index", "items", "join", "keys"),
    *("lower", "lstrip", "pop", "replace", "rstrip", "split", "startswith", "strip", "title", "update", "upper"),
    "values",
}
METERED = (nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Call, nodes.Concat, nodes.Const)


class TooCostly(TemplateError):
    pass


class Sandbox(SandboxedEnvironment):
    """Its budget of steps is for its whole life, so make one for each rendering."""

    intercepted_binops = frozenset({"*", "**", "%", "+"})

    def __init__(self, undefined: type[Undefined]) -> None:
        super().__init__(undefined=undefined, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], optimized=False)
        self._steps = 0.0
        self.filters = {name: self.filters[name] for name in FILTERS}
        self.filters |= dict.fromkeys(("as_text", "as_bool", "as_number", "as_native"), lambda value: value)
        self.filters |= {"_checked": self._checked, "_counted": self._counted}
        self.filters |= {"join": self._join, "replace": self._replace, "indent": lambda text, *_, **__: text}
        self.globals = {name: self.globals[name] for name in ("range", "dict", "namespace")}

    def load(self, source: str, names: Mapping[str, object]) -> Template:
        tree = _Metering().visit(self.parse(source))
        tree.set_environment(self)
        return self.from_string(tree, globals=dict(names))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, str | list | tuple | dict | int | float):
            return attr in METHODS
        return super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        """Jinja would let `str.format` through, whose widths have no limit."""
        return None

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(function, "__self__", None)
        if isinstance(owner, str) and function.__name__ == "join":
            return self._join(args[0], owner)
        if isinstance(owner, str) and function.__name__ == "replace":
            return self._replace(owner, *args)
        result = super().call(context, function, *args, **kwargs)
        self._checked(owner)
        return result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator != "+" and not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise TooCostly(f"{operator} is allowed only between numbers")
        if operator == "**" and abs(right) > 64:
            raise TooCostly("a power is too large")
        return self._checked(super().call_binop(context, operator, left, right))

    def _join(self, values: Iterable[object], separator: object = "") -> str:
        texts = [str(value) for value in self._counted(values)]
        _require_size(sum(map(len, texts)) + len(texts) * len(str(separator)))
        return str(separator).join(texts)

    def _replace(self, text: object, old: object, new: object, count: int = -1) -> str:
        _require_size(str(text).count(str(old)) * len(str(new)))
        return str(text).replace(str(old), str(new), count)

    def _counted(self, values: Iterable[object]) -> Iterator[object]:
        for value in values:
            yield self._checked(value)

    def _checked(self, value: Any) -> Any:
        """Lists can share their items, so a value is measured as it would be printed."""
        size = 0
        waiting = [value]
        while waiting:
            item = waiting.pop()
            self._step(1)
            if isinstance(item, str):
                size += len(item)
            elif isinstance(item, int) and abs(item) > MAX_NUMBER:
                raise TooCostly("a number is too large")
            elif isinstance(item, Namespace):
                waiting.append(item._Namespace__attrs)
            elif isinstance(item, dict):
                waiting += [*item, *item.values()]
            elif isinstance(item, list | tuple | range | KeysView | ValuesView | ItemsView):
                waiting += item
        _require_size(size)
        self._step(size / 1000)
        return value

    def _step(self, steps: float) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise TooCostly("it takes too many steps")


def _require_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise TooCostly(f"it makes more than {MAX_CHARACTERS:,} characters")


class _Metering(NodeTransformer):
    """Passes each loop, each piece of text and each value that is read or made through the sandbox's meter."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", cast(nodes.Expr, node.iter))
        elif isinstance(node, nodes.CallBlock) and isinstance(node.call, nodes.Filter):
            # The block needs the call itself.
            node.call = node.call.node
        elif isinstance(node, nodes.TemplateData):
            return _through("_checked", nodes.Const(node.data, lineno=node.lineno))
        elif isinstance(node, METERED) and getattr(node, "ctx", "load") == "load":
            return _through("_checked", node)
        return node


def _through(name: str, node: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)
