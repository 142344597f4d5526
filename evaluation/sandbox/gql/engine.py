"""Runs a GraphQL request: by graphql-core against DataHub's schema if there is one, else without it."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import graphql
import msgspec
from graphql import DocumentNode, GraphQLError, GraphQLResolveInfo, GraphQLSchema, OperationDefinitionNode

from evaluation.sandbox.access import Caller
from evaluation.sandbox.errors import BadArgument, Forbidden, NotFound, SandboxError
from evaluation.sandbox.gql import checks
from evaluation.sandbox.gql.fields import Context
from evaluation.sandbox.gql.kinds import concrete_type
from evaluation.sandbox.gql.schema import TYPES
from evaluation.sandbox.gql.schemaless import Execution
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.catalog import Catalog

CODES = ((BadArgument, 400, "BAD_REQUEST"), (Forbidden, 403, "UNAUTHORIZED"), (NotFound, 404, "NOT_FOUND"))


class Query(msgspec.Struct, frozen=True):
    query: str
    variables: Json | None = None
    operationName: str | None = None


class Prepared(msgspec.Struct, frozen=True):
    document: DocumentNode | None
    operation: OperationDefinitionNode | None
    errors: list[Json]


@cache
def load_schema(folder: Path) -> GraphQLSchema:
    try:
        sources = [path.read_text(encoding="utf-8-sig") for path in sorted(folder.glob("*.graphql"))]
        if not sources:
            raise SandboxError(f"{folder} (DATAHUB_SDL_DIR) holds no .graphql files.")
        # graphql-java, which DataHub runs on, is more lenient about a schema than graphql-core.
        return graphql.build_schema("\n".join(sources), assume_valid=True)
    except (OSError, ValueError, TypeError, GraphQLError) as error:
        reason = str(error).partition("\n")[0]
        raise SandboxError(f"Cannot read the GraphQL schema in {folder} (DATAHUB_SDL_DIR): {reason}") from error


@lru_cache(maxsize=256)
def prepare(schema: GraphQLSchema | None, text: str, name: str | None) -> Prepared:
    try:
        document = graphql.parse(text)
        operation = graphql.get_operation_ast(document, name)
        errors = checks.validate(document, schema)
        if operation is None:
            errors.append(
                GraphQLError(f"Unknown operation named '{name}'." if name else "Must provide operation name.")
            )
        elif not errors:
            errors = checks.ServedFields(document, has_schema=schema is not None).errors(operation)
    except GraphQLError as error:
        return Prepared(None, None, [_rejection(error, "InvalidSyntax")])
    except RecursionError:
        return Prepared(None, None, [_rejection(GraphQLError("maximum query depth exceeded"), "InvalidSyntax")])
    return Prepared(document, operation, [_rejection(error, "ValidationError") for error in errors])


class Engine:
    def __init__(self, sdl_dir: Path | None) -> None:
        self._schema = None if sdl_dir is None else load_schema(Path(sdl_dir))

    def describe(self, query: Query) -> tuple[str | None, bool]:
        """The operation's name, and whether it is a mutation."""
        operation = prepare(self._schema, query.query, query.operationName or None).operation
        if operation is None:
            return query.operationName, query.query.lstrip().startswith("mutation")
        return operation.name.value if operation.name else None, operation.operation.value == "mutation"

    def execute(self, query: Query, catalog: Catalog, caller: Caller) -> Json:
        prepared = prepare(self._schema, query.query, query.operationName or None)
        if prepared.errors or prepared.document is None or prepared.operation is None:
            return {"errors": prepared.errors, "extensions": {}}
        context = Context(catalog, caller)
        if self._schema is None:
            execution = Execution(prepared.document, context)
            data = execution.run(prepared.operation, query.variables or {})
            errors = execution.errors
        else:
            result = _execute_with_schema(self._schema, prepared.document, query, context)
            data = result.data
            errors = result.errors or []
        return _answer(data, errors)


def _execute_with_schema(
    schema: GraphQLSchema, document: DocumentNode, query: Query, context: Context
) -> graphql.ExecutionResult:
    result = graphql.execute(
        schema,
        document,
        context_value=context,
        variable_values=query.variables,
        operation_name=query.operationName or None,
        field_resolver=_resolve,
        type_resolver=lambda value, *_: concrete_type(value),
        is_awaitable=lambda _: False,
    )
    assert isinstance(result, graphql.ExecutionResult)
    return result


def _answer(data: Json | None, errors: list[GraphQLError]) -> Json:
    if data is None:
        return {"errors": [_rejection(error, "ValidationError") for error in errors], "extensions": {}}
    if errors:
        return {"errors": [_failure(error) for error in errors], "data": data, "extensions": {}}
    return {"data": data, "extensions": {}}


def _resolve(source: Any, info: GraphQLResolveInfo, /, **given: Any) -> Any:
    field = TYPES[info.parent_type.name][info.field_name]
    return field.resolve(source, field.parse(given), info.context) if field.resolve else source.get(info.field_name)


def _rejection(error: GraphQLError, classification: str) -> Json:
    return {**error.formatted, "extensions": {"classification": classification}}


def _failure(error: GraphQLError) -> Json:
    matching = ((code, name) for kind, code, name in CODES if isinstance(error.original_error, kind))
    code, name = next(matching, (500, "SERVER_ERROR"))
    return {**error.formatted, "extensions": {"code": code, "type": name, "classification": "DataFetchingException"}}
