"""Which table and column a dbt test is about."""

import re

from incidents.intake.dbt_artifacts import Manifest, Node


def tested_node(test: Node, manifest: Manifest) -> str:
    """Empty if it reads nothing. A relationships test lists the table that it refers to first, so order is no guide."""
    if test.attached_node:
        return test.attached_node
    model = str(test.test_metadata.kwargs.model)[:1000] if test.test_metadata else ""
    named = re.findall(r"""['"]([^'"]+)['"]""", model)
    for parent in test.parents:
        node = manifest.node(parent)
        if node and named and [*filter(None, [node.source_name]), node.name] in (named, named[-1:]):
            return parent
    # A singular test. The walk from the last of its tables passes through the others.
    above = _ancestors(test.parents, manifest) if test.parents[1:] else set()
    return next((parent for parent in test.parents if parent not in above), "")


def tested_column(test: Node) -> str:
    """Empty for an expression, such as `a || '-' || b`."""
    given = test.column_name or (test.test_metadata.kwargs.column_name if test.test_metadata else None)
    found = re.fullmatch(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([\w$. ]+)', given) if isinstance(given, str) else None
    return "".join(found.groups(""))[:500] if found else ""


def _ancestors(nodes: tuple[str, ...], manifest: Manifest) -> set[str]:
    found: set[str] = set()
    waiting = list(nodes)
    while waiting:
        node = manifest.node(waiting.pop())
        new = set(node.parents if node else ()) - found
        found |= new
        waiting += new
    return found
