"""The catalog and GitHub of the fault suite. They record every write, and can stop a request to kill its sender."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path
from typing import Any, Self

import msgspec

from evaluation.doubles.github import NAME, GitHubDouble
from evaluation.faults.observation import GITHUB, Write
from evaluation.sandbox import Sandbox
from evaluation.sandbox.rest.messages import Request
from evaluation.sandbox.rest.server import Server
from evaluation.sandbox.rest.service import Answer, is_rest_write

# Only the write worker is given the second, which tells the workers' requests apart.
READ_TOKEN = "reading"
WRITE_TOKEN = "writing"


class Call(msgspec.Struct, frozen=True):
    """A request, as traps see it."""

    token: str
    body: bytes = b""
    # The aspect that it writes, if any, and that of the write before it.
    writes: str = ""
    follows: str = ""


@dataclass
class Trap:
    """Springs once, while its request waits for an answer that never comes."""

    when: Callable[[Call], bool]
    spring: Callable[[], None]
    # Whether the request takes effect first.
    lands: bool
    sprung: threading.Event = field(default_factory=threading.Event)


class WriteRecorder:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        self._traps: list[Trap] = []
        self._lock = threading.Lock()

    def wait_for_trap(self, trap: Trap, seconds: float) -> bool:
        """Sets the trap, and returns whether a request sprang it in time."""
        with self._lock:
            self._traps.append(trap)
        trap.sprung.wait(seconds)
        with self._lock:
            if trap in self._traps:
                self._traps.remove(trap)
                return False
        return trap.sprung.wait()

    def intercepts(self, token: str, body: bytes, writes: list[Write], perform: Callable[[], object]) -> bool:
        """Records the writes, and springs the first trap that matches. If one did, the request gets no answer."""
        with self._lock:
            call = Call(token, body, writes[0].aspect if writes else "", self.writes[-1].aspect if self.writes else "")
            self.writes += writes
            if (trap := next((trap for trap in self._traps if trap.when(call)), None)) is None:
                return False
            self._traps.remove(trap)
        try:
            if trap.lands:
                perform()
            trap.spring()
        finally:
            trap.sprung.set()
        return True


class WatchedCatalog(Sandbox):
    def __init__(self, recorder: WriteRecorder) -> None:
        super().__init__()
        self._recorder = recorder

    def start(self) -> Self:
        self._server = Server(0, self._answer, lambda: 0)
        self._port = self._server.port
        return self

    def _answer(self, request: Request) -> Answer:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._recorder.intercepts(token, request.body, writes_in(request), lambda: self._service.answer(request)):
            return Answer(None)
        return self._service.answer(request)


class WatchedGitHub(GitHubDouble):
    def __init__(self, repository: Path, recorder: WriteRecorder) -> None:
        super().__init__(repository)
        self._recorder = recorder

    def serve(self, method: str, target: str, headers: Message, raw: bytes) -> tuple[int, Any] | None:
        writes = [] if method == "GET" else [Write(time.time(), NAME, GITHUB)]
        serve = super().serve
        if self._recorder.intercepts(GITHUB, target.encode(), writes, lambda: serve(method, target, headers, raw)):
            return None
        return serve(method, target, headers, raw)


def writes_in(request: Request) -> list[Write]:
    """The writes that a request asks for. One that cannot be parsed is recorded by its route, which no plan permits."""
    mutates = request.segments == ["api", "graphql"] and b"mutation" in request.body
    if not (mutates or is_rest_write(request)):
        return []
    try:
        body = json.loads(request.body)
        if not isinstance(body, list):
            # Patches are grouped by entity type.
            body = [entity for entities in body.values() for entity in entities]
        writes = list(_aspects(body))
    except (ValueError, LookupError, TypeError, AttributeError):
        writes = []
    return writes or [Write(time.time(), request.target, request.method)]


def _aspects(entities: list[dict[str, Any]]) -> Iterator[Write]:
    for entity in entities:
        for aspect in entity.keys() - {"urn"}:
            patch = entity[aspect]["value"].get("patch", ()) if aspect == "globalTags" else ()
            details: list[tuple[str, ...]] = [(step["op"], step["path"].split("/")[2]) for step in patch]
            for detail in details or [()]:
                yield Write(time.time(), entity["urn"], aspect, detail)
