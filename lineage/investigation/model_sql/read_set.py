"""The columns that a number depends on: for its values, or to filter, join, group or order rows.

No other column is scanned or blamed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sqlglot import exp

from lineage.core.walk import Walk
from lineage.investigation.model_sql.origins import origins
from lineage.investigation.model_sql.steps import Step, Use

# Stands for a step's rows, which every reader depends on.
ROWS = ""


class ReadSet:
    def __init__(self, root: Step, columns: Iterable[str]) -> None:
        outputs = [Use(root, column) for column in columns]
        self.columns: dict[Step, list[str]] = {}
        for use in Walk([Use(root, ROWS), *outputs], _dependencies).visited:
            self.columns.setdefault(use.step, [])
            if use.column != ROWS:
                self.columns[use.step].append(use.column)
        self.assets = list(dict.fromkeys(step.asset for step in self.columns))
        self.sources = [step for step in self.columns if step.query is None]
        # By source column: the text values that the SQL compares it with, and the models that do so.
        self.literals: dict[Use, set[str]] = defaultdict(set)
        self.compared_in: dict[Use, dict[str, set[str]]] = defaultdict(dict)
        # The source columns that a join compares for equality.
        self.joined: set[Use] = set()
        # The source columns that are only used to sort rows, such as the sequence number of a change log.
        self.ordering = _sort_only_columns(self.columns, outputs)
        for step in self.columns:
            self._note_comparisons(step)
            self._note_joins(step)

    def _note_joins(self, step: Step) -> None:
        for equality in step.find_all(exp.EQ):
            left = step.uses_in(equality.left)
            right = step.uses_in(equality.right)
            if len(left) == len(right) == 1 and left[0].step is not right[0].step:
                self.joined.update(origins(left[0]), origins(right[0]))

    def _note_comparisons(self, step: Step) -> None:
        for subject, values in _comparisons(step):
            for use in step.uses_in(subject):
                if use.column not in self.columns.get(use.step, ()):
                    continue
                for origin in origins(use):
                    self.literals[origin].update(value.name for value in values)
                    self.compared_in[origin].setdefault(step.asset, set()).update(value.name for value in values)


def _dependencies(use: Use) -> list[Use]:
    step = use.step
    if use.column != ROWS:
        return step.uses(use.column)
    return [*(Use(source, ROWS) for source in step.inputs.values()), *step.controls]


def _sort_only_columns(steps: Iterable[Step], outputs: list[Use]) -> set[Use]:
    sort_keys: list[Use] = []
    used_by_value = list(outputs)
    for step in steps:
        sort_keys += _sort_keys(step)
        for range_test in step.find_all(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between):
            used_by_value += step.uses_in(range_test)
    return _origins_of_all(sort_keys) - _origins_of_all(used_by_value)


def _origins_of_all(uses: list[Use]) -> set[Use]:
    return {origin for use in uses for origin in origins(use)}


def _sort_keys(step: Step) -> Iterator[Use]:
    """The columns that sort its rows, or pick the first or the last of them."""
    for order in step.find_all(exp.Order):
        if not isinstance(order.parent, exp.WithinGroup):
            for key in order.expressions:
                yield from step.uses_in(key)
    for pick in step.find_all(exp.ArgMax, exp.ArgMin):
        yield from step.uses_in(pick.expression)
    for equality in step.find_all(exp.EQ):
        if extreme := equality.find(exp.Max, exp.Min):
            yield from step.uses_in(extreme)


def _comparisons(step: Step) -> Iterator[tuple[exp.Expr, list[exp.Literal]]]:
    """Each expression that is compared with literals, and those literals."""
    for node in step.find_all(exp.Expr):
        subject, others = _operands(node)
        literals = [other for other in others if isinstance(other, exp.Literal)]
        if literals:
            yield subject, literals


def _operands(node: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """What the node tests, and what it compares that with. The list is empty if it is not a comparison."""
    if isinstance(node, exp.EQ | exp.NEQ | exp.NullSafeEQ | exp.NullSafeNEQ | exp.Like | exp.ILike):
        if isinstance(node.this, exp.Literal):
            return node.expression, [node.this]
        return node.this, [node.expression]
    if isinstance(node, exp.In):
        return node.this, node.expressions
    if isinstance(node, exp.Case) and node.this:
        return node.this, [branch.this for branch in node.args["ifs"]]
    return node, []
