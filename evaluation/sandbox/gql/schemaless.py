"""Runs a checked operation without DataHub's schema. Each selection is planned once, for all the rows it serves."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    InlineFragmentNode,
    NonNullTypeNode,
    OperationDefinitionNode,
    SelectionNode,
    SelectionSetNode,
    Undefined,
    value_from_ast_untyped,
)

from evaluation.sandbox.gql.checks import fragments_of, possible_types
from evaluation.sandbox.gql.fields import Context, Field, constant
from evaluation.sandbox.gql.kinds import POSSIBLE_TYPES, concrete_type
from evaluation.sandbox.gql.schema import TYPES
from evaluation.sandbox.model.values import Json

# The parent's path and one more step; None at the root.
Path = tuple[Any, str | int] | None


class Step:
    """One key of a response object."""

    __slots__ = ("arguments", "field", "is_plain", "key", "name", "nodes", "plans", "type_name")

    def __init__(self, key: str, field: Field, nodes: list[FieldNode]) -> None:
        self.key = key
        self.name = nodes[0].name.value
        self.field = field
        self.nodes = nodes
        self.type_name = field.type_name
        self.is_plain = field.resolve is None and field.type is None and not nodes[0].arguments
        self.arguments: Any = None
        self.plans: dict[str, list[Step]] = {}


class Execution:
    def __init__(self, document: DocumentNode, context: Context) -> None:
        self._fragments = fragments_of(document)
        self._context = context
        self._variables: Json = {}
        self.errors: list[GraphQLError] = []

    def run(self, operation: OperationDefinitionNode, given: Json) -> Json | None:
        for definition in operation.variable_definitions or ():
            name = definition.variable.name.value
            default = definition.default_value and value_from_ast_untyped(definition.default_value)
            self._variables[name] = given.get(name, default)
            if self._variables[name] is None and isinstance(definition.type, NonNullTypeNode):
                self.errors.append(GraphQLError(f"Variable '${name}' of a required type was not provided.", definition))
        if self.errors:
            return None
        return self._object(self._plan([operation.selection_set], operation.operation.value.title()), None, None)

    def _plan(self, selection_sets: Sequence[SelectionSetNode | None], type_name: str) -> list[Step]:
        by_key: dict[str, list[FieldNode]] = {}
        spread: set[int] = set()
        for selections in selection_sets:
            for node in self._fields(selections, type_name, spread):
                by_key.setdefault((node.alias or node.name).value, []).append(node)
        served = {"__typename": constant(type_name), **TYPES[type_name]}
        return [Step(key, served[nodes[0].name.value], nodes) for key, nodes in by_key.items()]

    def _fields(self, selections: SelectionSetNode | None, type_name: str, spread: set[int]) -> Iterator[FieldNode]:
        for node in selections.selections if selections else ():
            if not self._is_included(node):
                continue
            if isinstance(node, FieldNode):
                yield node
                continue
            fragment = self._fragments[node.name.value] if isinstance(node, FragmentSpreadNode) else node
            assert isinstance(fragment, FragmentDefinitionNode | InlineFragmentNode)
            condition = fragment.type_condition.name.value if fragment.type_condition else type_name
            if type_name in possible_types(condition) and id(fragment) not in spread:
                spread.add(id(fragment))
                yield from self._fields(fragment.selection_set, type_name, spread)

    def _is_included(self, node: SelectionNode) -> bool:
        return all(
            bool(self._arguments(directive).get("if")) == (directive.name.value == "include")
            for directive in node.directives or ()
        )

    def _arguments(self, node: Any) -> Json:
        given = {
            argument.name.value: value_from_ast_untyped(argument.value, self._variables)
            for argument in node.arguments or ()
        }
        return {name: value for name, value in given.items() if value is not Undefined}

    def _object(self, plan: list[Step], source: Any, path: Path) -> Json:
        return {step.key: source.get(step.name) if step.is_plain else self._field(step, source, path) for step in plan}

    def _field(self, step: Step, source: Any, parent: Path) -> Any:
        field = step.field
        path = (parent, step.key)
        try:
            if step.arguments is None:
                step.arguments = field.parse(self._arguments(step.nodes[0]))
            value = field.resolve(source, step.arguments, self._context) if field.resolve else source.get(step.name)
            return value if step.type_name is None else self._subfields(step, step.type_name, value, path)
        except GraphQLError as from_subfield:
            error = from_subfield
        except Exception as failure:
            # As in any GraphQL server, whatever a resolver raises becomes an error at its field.
            error = _error_at(str(failure), step, path, failure)
        if field.is_required:
            raise error
        self.errors.append(error)
        return None

    def _subfields(self, step: Step, type_name: str, value: Any, path: Path) -> Any:
        if value is None:
            if step.field.is_required:
                raise _error_at(f"Cannot return null for non-nullable field {step.name}.", step, path)
            return None
        if isinstance(value, list):
            return [self._item(step, type_name, item, (path, index)) for index, item in enumerate(value)]
        return self._complete(step, type_name, value, path)

    def _item(self, step: Step, type_name: str, value: Any, path: Path) -> Json | None:
        try:
            return None if value is None else self._complete(step, type_name, value, path)
        except GraphQLError as error:
            if "!]" in (step.field.type or ""):
                raise
            self.errors.append(error)
            return None

    def _complete(self, step: Step, type_name: str, value: Any, path: Path) -> Json:
        if type_name in POSSIBLE_TYPES:
            type_name = concrete_type(value)
        if (plan := step.plans.get(type_name)) is None:
            plan = step.plans[type_name] = self._plan([node.selection_set for node in step.nodes], type_name)
        return self._object(plan, value, path)


def _error_at(message: str, step: Step, path: Path, cause: Exception | None = None) -> GraphQLError:
    steps: list[str | int] = []
    while path is not None:
        path, last = path
        steps.append(last)
    return GraphQLError(message, step.nodes, path=steps[::-1], original_error=cause)
