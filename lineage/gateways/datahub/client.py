"""A read-only DataHub client. It wraps the SDK's session, and turns the SDK's many errors into our few."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import msgspec
import requests
from datahub.configuration.common import OperationalError
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig

from lineage.core.errors import CatalogError, CatalogForbidden, CatalogTimeout, CatalogUnavailable, LineageError
from lineage.core.limits import Limits
from lineage.gateways.datahub.settings import CatalogSettings
from outbound import transport

Json = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

BATCH_SIZE = 100
# Only so that an endless answer cannot fill the memory before its time is up.
MAX_RESPONSE_BYTES = 2**30


class Rejected(CatalogError):
    """DataHub answered with an HTTP status that a retry will not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Unauthorised(CatalogForbidden):
    """The token is valid, but lacks the privilege for this request."""


class _EntitiesAnswer(msgspec.Struct):
    data: dict[str, list[msgspec.Raw] | None] | None = None
    errors: list[Json] | None = None


def connect(settings: CatalogSettings, limits: Limits, *, retries: int) -> DataHubGraph:
    """`limits.catalog_timeout` covers the whole of each request, with its retries."""
    config = DatahubClientConfig(
        server=settings.url,
        token=settings.token or None,
        retry_max_times=retries,
        # Otherwise the SDK picks a protocol by whether it has happened to fetch /config.
        openapi_ingestion=True,
        datahub_component="headwater",
    )
    graph = DataHubGraph(config)
    transport.limit_session(graph.session, timeout=limits.catalog_timeout.total_seconds(), max_bytes=MAX_RESPONSE_BYTES)
    return graph


@contextmanager
def translate_errors(settings: CatalogSettings) -> Iterator[None]:
    try:
        yield
    except transport.RequestFailed as error:
        raise _no_response_error(error, settings) from error
    except (requests.RequestException, OperationalError) as error:
        raise _to_lineage_error(error.__cause__ if isinstance(error, OperationalError) else error, settings) from error


def _to_lineage_error(error: BaseException | None, settings: CatalogSettings) -> LineageError:
    where = f"DataHub at {settings.shown_url}"
    response = getattr(error, "response", None)
    if response is None:
        return CatalogUnavailable(f"{where} cannot be reached. Check that it is running, and DATAHUB_GMS_URL.")
    status = response.status_code
    detail = _redacted_body(response, settings)
    if status in (401, 403):
        refusal = Unauthorised if status == 403 else CatalogForbidden
        return refusal(f"{where} refused the token (HTTP {status}). Check it, and its privileges. {detail}")
    if status in (408, 429) or status >= 500:
        # A proxy answers 504 when its own time limit is shorter than ours.
        failure = CatalogTimeout if status == 504 else CatalogUnavailable
        return failure(f"{where} answered HTTP {status}. {detail}")
    hint = "DATAHUB_GMS_URL must name the metadata service (usually port 8080)." if status in (404, 405) else detail
    return Rejected(f"{where} rejected the request (HTTP {status}). {hint}", status)


def _no_response_error(error: transport.RequestFailed, settings: CatalogSettings) -> CatalogUnavailable:
    what_happened = f"DataHub at {settings.shown_url} {error}"
    # Running out of time before the request was sent says nothing about the request.
    if error.reason is transport.Reason.TIMEOUT and error.may_have_arrived:
        return CatalogTimeout(f"{what_happened} (limits.catalog_timeout).")
    return CatalogUnavailable(f"{what_happened}. Check that it is running, and DATAHUB_GMS_URL.")


def _redacted_body(response: Any, settings: CatalogSettings) -> str:
    """The start of the body, without the token: a proxy's error page may quote the request's headers."""
    sent_token = response.request.headers.get("Authorization", "").rpartition(" ")[2] if response.request else ""
    body = response.text
    for secret in filter(None, (settings.token, sent_token)):
        body = body.replace(secret, "***")
    return " ".join(body.split())[:300]


def chunks(items: Sequence[T], size: int = BATCH_SIZE) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def nested_list(entity: Json, name: str) -> list[Json]:
    """`entity[name][name]`, as in `assertions { total assertions { … } }`. GraphQL may give null at either level."""
    return (entity.get(name) or {}).get(name) or []


def _aspect_request(urn: str, versions: Mapping[str, int]) -> Json:
    request: Json = {"urn": urn}
    for aspect, version in versions.items():
        request[aspect] = {"headers": {"If-Version-Match": str(version)}} if version else {}
    return request


class Catalog:
    def __init__(self, settings: CatalogSettings, limits: Limits | None = None, *, retries: int = 1) -> None:
        self.settings = settings
        self.limits = limits or Limits()
        # One immediate retry rides out a dropped connection; longer waits belong to the caller's backoff.
        self._session = connect(settings, self.limits, retries=retries).session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def map_concurrently(self, read: Callable[[T], R], items: Iterable[T], *, at_once: int | None = None) -> list[R]:
        """Calls `read` on each item with bounded concurrency, and returns the results in order."""
        limit = self.limits.catalog_concurrency
        pool = ThreadPoolExecutor(min(limit, at_once or limit))
        try:
            return list(pool.map(read, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def config(self) -> Json:
        config: Json = self.call("GET", "/config", None, dict)
        return config

    def query(self, document: str, **variables: object) -> Json:
        data, errors = self._graphql(document, variables)
        if errors:
            raise self._graphql_error(errors)
        return data

    def entities(self, document: str, urns: Sequence[str], **variables: object) -> tuple[list[Json], dict[str, str]]:
        """The entities that could be read, and the error of each that failed.

        The SDK's own call would discard the whole answer if one entity failed.
        """
        entities, failed = self.entities_in_turn(document, urns, **variables)
        return list(entities), failed

    def entities_in_turn(
        self, document: str, urns: Sequence[str], **variables: object
    ) -> tuple[Iterator[Json], dict[str, str]]:
        """Like `entities`, but each is parsed only when it is reached: parsed, an answer takes four times its size."""
        body = {"query": document, "variables": {"urns": urns, **variables}}
        answer: _EntitiesAnswer = self.call("POST", "/api/graphql", body, _EntitiesAnswer)
        if not answer.data and not answer.errors:
            raise self._not_datahub_error()
        unparsed = (answer.data or {}).get("entities") or []
        failed = self._errors_by_urn(answer.errors or [], urns, has_entities=bool(unparsed))
        return filter(None, map(msgspec.json.decode, unparsed)), failed

    def _errors_by_urn(self, errors: list[Json], urns: Sequence[str], *, has_entities: bool) -> dict[str, str]:
        """Raises unless the errors are each about one entity, and leave some other."""
        failed = {}
        for error in errors:
            path = error.get("path") or []
            if len(path) < 2 or not isinstance(path[1], int) or not has_entities:
                raise self._graphql_error(errors)
            failed[urns[path[1]]] = str(error.get("message"))[:200]
        if len(failed) == len(urns):
            raise self._graphql_error(errors)
        return failed

    def aspects(self, entity_type: str, wanted: Mapping[str, Mapping[str, int]]) -> dict[str, Json]:
        """From the primary store, by URN, aspect and version (0 is the current). What does not exist is left out."""
        body = [_aspect_request(urn, versions) for urn, versions in wanted.items()]
        path = f"/openapi/v3/entity/{entity_type}/batchGet?systemMetadata=true"
        return {entity.pop("urn"): entity for entity in self.call("POST", path, body, list) if len(entity) > 1}

    def permitted_aspects(
        self, entity_type: str, wanted: Mapping[str, Mapping[str, int]]
    ) -> tuple[dict[str, Json], list[str]]:
        """Like `aspects`, and also returns the URNs that the token may not read.

        DataHub refuses a whole batch if one URN is forbidden, so a refused batch is split in half and tried again.
        """
        try:
            return self.aspects(entity_type, wanted), []
        except Unauthorised:
            if len(wanted) == 1:
                return {}, list(wanted)
        first_half, second_half = chunks(list(wanted.items()), (len(wanted) + 1) // 2)
        first, first_refused = self.permitted_aspects(entity_type, dict(first_half))
        second, second_refused = self.permitted_aspects(entity_type, dict(second_half))
        return first | second, first_refused + second_refused

    def aspect(self, entity_type: str, urn: str, name: str) -> Json | None:
        """One current aspect, as `value` and `systemMetadata`."""
        aspect: Json | None = self.aspects(entity_type, {urn: {name: 0}}).get(urn, {}).get(name)
        return aspect

    def _graphql(self, document: str, variables: Mapping[str, object]) -> tuple[Json, list[Json]]:
        answer = self.call("POST", "/api/graphql", {"query": document, "variables": variables}, dict)
        if not answer.get("data") and not answer.get("errors"):
            raise self._not_datahub_error()
        return answer.get("data") or {}, answer.get("errors") or []

    def call(self, method: str, path: str, body: object, expected: type) -> Any:
        data = None if body is None else msgspec.json.encode(body)
        with translate_errors(self.settings):
            response = self._session.request(method, self.settings.url + path, data=data)
            response.raise_for_status()
        try:
            return msgspec.json.decode(response.content, type=expected)
        except msgspec.DecodeError:
            raise self._not_datahub_error() from None

    def _not_datahub_error(self) -> CatalogError:
        return CatalogError(
            f"{self.settings.shown_url} does not answer as DataHub's metadata service does. "
            "DATAHUB_GMS_URL must name that service (usually port 8080), not the web site."
        )

    def _graphql_error(self, errors: list[Json]) -> LineageError:
        message = f"DataHub could not answer a query: {str(errors[0].get('message'))[:300]}"
        code = (errors[0].get("extensions") or {}).get("code")
        if code in (401, 403):
            return CatalogForbidden(message)
        return CatalogUnavailable(message) if isinstance(code, int) and code >= 500 else CatalogError(message)
