"""The SDK's client, with its many ways to fail turned into our few. It has no method that writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import msgspec
import requests
from datahub.configuration.common import OperationalError
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig

from lineage.core.errors import CatalogError, CatalogForbidden, CatalogUnavailable, LineageError
from lineage.core.limits import Limits
from lineage.gateways.datahub.settings import CatalogSettings

Json = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

CHUNK = 100


class Rejected(CatalogError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Unauthorised(CatalogForbidden):
    """The token is valid, and may not do this."""


def connect(settings: CatalogSettings, limits: Limits, *, retries: int) -> DataHubGraph:
    config = DatahubClientConfig(
        server=settings.url,
        token=settings.token or None,
        timeout_sec=limits.catalog_timeout.total_seconds(),
        retry_max_times=retries,
        # Otherwise the SDK picks a protocol by whether it has happened to fetch /config.
        openapi_ingestion=True,
        datahub_component="headwater",
    )
    return DataHubGraph(config)


@contextmanager
def translated(settings: CatalogSettings) -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, OperationalError) as error:
        raise _translate(error.__cause__ if isinstance(error, OperationalError) else error, settings) from error


def _translate(error: BaseException | None, settings: CatalogSettings) -> LineageError:
    where = f"DataHub at {settings.shown_url}"
    response = getattr(error, "response", None)
    if response is None:
        late = isinstance(error, requests.Timeout) or "timed out" in str(error)
        why = "did not answer in time" if late else "cannot be reached"
        why = "failed the TLS handshake" if isinstance(error, requests.exceptions.SSLError) else why
        return CatalogUnavailable(f"{where} {why}. Check that it is running, and DATAHUB_GMS_URL.")
    # A proxy's error page may quote the request's headers.
    sent = response.request.headers.get("Authorization", "").rpartition(" ")[2] if response.request else ""
    said = response.text
    for secret in filter(None, (settings.token, sent)):
        said = said.replace(secret, "***")
    status = response.status_code
    detail = " ".join(said.split())[:300]
    if status in (401, 403):
        refusal = Unauthorised if status == 403 else CatalogForbidden
        return refusal(f"{where} refused the token (HTTP {status}). Check it, and its privileges. {detail}")
    if status in (408, 429) or status >= 500:
        return CatalogUnavailable(f"{where} answered HTTP {status}. {detail}")
    hint = "DATAHUB_GMS_URL must name the metadata service (usually port 8080)." if status in (404, 405) else detail
    return Rejected(f"{where} rejected the request (HTTP {status}). {hint}", status)


def chunks(items: Sequence[T], size: int = CHUNK) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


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

    def each(self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`read` over `items`, in order, with bounded concurrency."""
        pool = ThreadPoolExecutor(self.limits.catalog_concurrency)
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
            raise self._failure(errors)
        return data

    def entities(self, document: str, urns: Sequence[str], **variables: object) -> tuple[list[Json], dict[str, str]]:
        """What was read of each entity, and why those that failed did. The SDK's own call would discard it all."""
        data, errors = self._graphql(document, {"urns": urns, **variables})
        failed = {}
        for error in errors:
            path = error.get("path") or []
            if len(path) < 2 or not isinstance(path[1], int) or not data.get("entities"):
                raise self._failure(errors)
            failed[urns[path[1]]] = str(error.get("message"))[:200]
        if len(failed) == len(urns):
            raise self._failure(errors)
        return [entity for entity in data.get("entities") or () if entity], failed

    def aspects(self, entity_type: str, wanted: Mapping[str, Mapping[str, int]]) -> dict[str, Json]:
        """From the primary store, by URN, aspect and version (0 is the current). What does not exist is left out."""
        body = [
            {"urn": urn}
            | {name: {"headers": {"If-Version-Match": str(at)}} if at else {} for name, at in names.items()}
            for urn, names in wanted.items()
        ]
        path = f"/openapi/v3/entity/{entity_type}/batchGet?systemMetadata=true"
        return {entity.pop("urn"): entity for entity in self.call("POST", path, body, list) if len(entity) > 1}

    def permitted_aspects(
        self, entity_type: str, wanted: Mapping[str, Mapping[str, int]]
    ) -> tuple[dict[str, Json], list[str]]:
        """With the URNs that the token may not read. DataHub refuses a whole batch for one of them, so it is halved."""
        try:
            return self.aspects(entity_type, wanted), []
        except Unauthorised:
            if len(wanted) == 1:
                return {}, list(wanted)
        halves = chunks(list(wanted.items()), (len(wanted) + 1) // 2)
        (first, refused), (second, more) = (self.permitted_aspects(entity_type, dict(half)) for half in halves)
        return first | second, refused + more

    def aspect(self, entity_type: str, urn: str, name: str) -> Json | None:
        """One current aspect, as `value` and `systemMetadata`."""
        found: Json | None = self.aspects(entity_type, {urn: {name: 0}}).get(urn, {}).get(name)
        return found

    def _graphql(self, document: str, variables: Mapping[str, object]) -> tuple[Json, list[Json]]:
        answer = self.call("POST", "/api/graphql", {"query": document, "variables": variables}, dict)
        if not answer.get("data") and not answer.get("errors"):
            raise self._not_datahub()
        return answer.get("data") or {}, answer.get("errors") or []

    def call(self, method: str, path: str, body: object, expected: type) -> Any:
        data = None if body is None else msgspec.json.encode(body)
        with translated(self.settings):
            response = self._session.request(method, self.settings.url + path, data=data)
            response.raise_for_status()
        try:
            return msgspec.json.decode(response.content, type=expected)
        except msgspec.DecodeError:
            raise self._not_datahub() from None

    def _not_datahub(self) -> CatalogError:
        return CatalogError(
            f"{self.settings.shown_url} does not answer as DataHub's metadata service does. "
            "DATAHUB_GMS_URL must name that service (usually port 8080), not the web site."
        )

    def _failure(self, errors: list[Json]) -> LineageError:
        message = f"DataHub could not answer a query: {str(errors[0].get('message'))[:300]}"
        code = (errors[0].get("extensions") or {}).get("code")
        if code in (401, 403):
            return CatalogForbidden(message)
        return CatalogUnavailable(message) if isinstance(code, int) and code >= 500 else CatalogError(message)
