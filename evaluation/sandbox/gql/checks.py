"""What is checked before a document runs, with or without DataHub's schema."""

from typing import Any

import graphql
from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionSetNode,
)

from evaluation.sandbox.gql.kinds import POSSIBLE_TYPES
from evaluation.sandbox.gql.schema import TYPES

MAX_DEPTH = 50
MAX_COMPLEXITY = 2000
RULES_WITHOUT_TYPES: list[Any] = [
    graphql.ExecutableDefinitionsRule,
    graphql.KnownDirectivesRule,
    graphql.KnownFragmentNamesRule,
    graphql.LoneAnonymousOperationRule,
    graphql.NoFragmentCyclesRule,
    graphql.NoUndefinedVariablesRule,
    graphql.NoUnusedFragmentsRule,
    graphql.NoUnusedVariablesRule,
    graphql.UniqueArgumentNamesRule,
    graphql.UniqueFragmentNamesRule,
    graphql.UniqueOperationNamesRule,
    graphql.UniqueVariableNamesRule,
]
NO_SCHEMA = graphql.GraphQLSchema(assume_valid=True)


def fragments_of(document: DocumentNode) -> dict[str, FragmentDefinitionNode]:
    return {
        definition.name.value: definition
        for definition in document.definitions
        if isinstance(definition, FragmentDefinitionNode)
    }


def possible_types(name: str) -> frozenset[str]:
    return POSSIBLE_TYPES.get(name) or frozenset((name,))


def validate(document: DocumentNode, schema: graphql.GraphQLSchema | None) -> list[GraphQLError]:
    if schema is None:
        return graphql.validate(NO_SCHEMA, document, RULES_WITHOUT_TYPES)
    return graphql.validate(schema, document)


class ServedFields:
    """Refuses fields that the sandbox does not serve, and operations past DataHub's limits."""

    def __init__(self, document: DocumentNode, *, has_schema: bool) -> None:
        self._fragments = fragments_of(document)
        self._has_schema = has_schema
        self._depths: dict[str, int] = {}
        self._errors: list[GraphQLError] = []

    def errors(self, operation: OperationDefinitionNode) -> list[GraphQLError]:
        depth, complexity = self._measure(operation.selection_set, operation.operation.value.title(), operation)
        if depth > MAX_DEPTH:
            self._errors.append(GraphQLError(f"maximum query depth exceeded {depth} > {MAX_DEPTH}"))
        if complexity > MAX_COMPLEXITY:
            self._errors.append(GraphQLError(f"maximum query complexity exceeded {complexity} > {MAX_COMPLEXITY}"))
        return self._errors

    def _measure(self, selections: SelectionSetNode, type_name: str, node: graphql.Node) -> tuple[int, int]:
        """The depth, and the number of fields."""
        if type_name not in TYPES:
            return self._refuse(f"Type '{type_name}' is undefined, or not served by the sandbox catalog", node)
        sizes = [self._selection(selection, type_name) for selection in selections.selections]
        return max(depth for depth, _ in sizes), sum(complexity for _, complexity in sizes)

    def _selection(self, node: graphql.SelectionNode, type_name: str) -> tuple[int, int]:
        if isinstance(node, FieldNode):
            return self._field(node, type_name)
        fragment = self._fragments[node.name.value] if isinstance(node, FragmentSpreadNode) else node
        assert isinstance(fragment, FragmentDefinitionNode | InlineFragmentNode)
        condition = fragment.type_condition.name.value if fragment.type_condition else type_name
        if condition in TYPES and possible_types(condition).isdisjoint(possible_types(type_name)):
            return self._refuse(f"Objects of type '{type_name}' can never be of type '{condition}'", node)
        if isinstance(fragment, InlineFragmentNode):
            return self._measure(fragment.selection_set, condition, fragment)
        # The official MCP server's documents are within the limit only if a fragment counts once, however often used.
        if fragment.name.value in self._depths:
            return self._depths[fragment.name.value], 0
        depth, complexity = self._measure(fragment.selection_set, condition, fragment)
        self._depths[fragment.name.value] = depth
        return depth, complexity

    def _field(self, node: FieldNode, type_name: str) -> tuple[int, int]:
        name = node.name.value
        if name == "__typename" or (name.startswith("__") and self._has_schema):
            return 1, 0
        if (field := TYPES[type_name].get(name)) is None:
            why = "is not served" if self._has_schema else "is undefined, or not served"
            return self._refuse(f"Field '{name}' in type '{type_name}' {why} by the sandbox catalog", node)
        if (field.type_name is None) != (node.selection_set is None):
            need = "needs a" if field.type_name else "takes no"
            return self._refuse(f"Field '{name}' in type '{type_name}' {need} selection of subfields", node)
        if field.type_name is None or node.selection_set is None:
            return 1, 1
        depth, complexity = self._measure(node.selection_set, field.type_name, node)
        return depth + 1, complexity + 1

    def _refuse(self, message: str, node: graphql.Node) -> tuple[int, int]:
        self._errors.append(GraphQLError(message, node))
        return 0, 0
