"""Which table and column a dbt test is about, and what it demands of them."""

import re
from collections import deque

from msgspec.structs import replace

from incidents.integrations.dbt.intake.artifacts import Manifest, Node
from lineage.core.observations import Rule
from lineage.gateways.dbt.data_tests import rule_of


def tested_node(test: Node, manifest: Manifest) -> str:
    """Empty if it reads nothing. A relationships test lists the table that it refers to first, so order is no guide."""
    if test.attached_node:
        return test.attached_node
    model = str(test.test_metadata.arguments.get("model"))[:1000] if test.test_metadata else ""
    named = re.findall(r"""['"]([^'"]+)['"]""", model)
    for parent in test.parents:
        node = manifest.node(parent)
        if node and named and [*filter(None, [node.source_name]), node.name] in (named, named[-1:]):
            return parent
    # A singular test. The walk from the last of its tables passes through the others.
    upstream = _ancestors(test.parents, manifest) if test.parents[1:] else set()
    return next((parent for parent in test.parents if parent not in upstream), "")


def tested_column(test: Node) -> str:
    """Empty for an expression, such as `a || '-' || b`."""
    given = test.column_name or (test.test_metadata.arguments.get("column_name") if test.test_metadata else None)
    match = re.fullmatch(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([\w$. ]+)', given) if isinstance(given, str) else None
    return "".join(match.groups(""))[:500] if match else ""


def tested_rule(test: Node, manifest: Manifest) -> Rule | None:
    """The `child` and `parent` of a relationships test are names of tables here, and not yet URNs."""
    if test.test_metadata is None or (test.config and test.config.has_filter):
        return None
    rule = rule_of(test.test_metadata.name, test.test_metadata.arguments)
    if rule is None or rule.type != "relationships":
        return rule
    return _with_related_tables(rule, test, manifest)


def _with_related_tables(rule: Rule, test: Node, manifest: Manifest) -> Rule | None:
    subject = tested_node(test, manifest)
    # A table may refer to itself.
    others = [parent for parent in test.parents if parent != subject] or [subject]
    child = manifest.node(subject)
    parent = manifest.node(others[0])
    if len(others) > 1 or not (child and child.table and parent and parent.table):
        return None
    return replace(rule, child=child.table, parent=parent.table)


def _ancestors(nodes: tuple[str, ...], manifest: Manifest) -> set[str]:
    """The nearest ones, if there are too many. Every test walks the graph anew, which would take quadratic time."""
    ancestors: set[str] = set()
    waiting = deque(nodes)
    edges_left = manifest.edges_per_walk
    while waiting and edges_left:
        node = manifest.node(waiting.popleft())
        parents = node.parents[:edges_left] if node else ()
        edges_left -= len(parents)
        for parent in parents:
            if parent not in ancestors:
                ancestors.add(parent)
                waiting.append(parent)
    return ancestors
