"""The subprocess's side of `process.call`. Only that subprocess imports this, because it imports MLflow."""

import faulthandler
import sqlite3
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from os import environ
from pathlib import Path
from typing import TypeVar

import msgspec
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from lineage.core.errors import LineageError
from lineage.gateways.registry.process import Reply
from lineage.gateways.registry.settings import REGISTRY, SQLITE, TRACKING, RegistryError, RegistryUnavailable, redacted

T = TypeVar("T")
SCHEMA_CHANGES = (sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_DROP_TABLE)
NOT_AN_MLFLOW_STORE = ("not authorized", "out-of-date database", "file is not a database")
REFUSED_HOST = "Invalid Host header"


def serve(question: type[T], answer: Callable[[MlflowClient, T], object], *, read_only: bool) -> None:
    """Reads one question from standard input, and writes one Reply to standard output."""
    # If our worker is killed, nobody else would stop us before its lease ends.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    try:
        with redirect_stdout(sys.stderr):
            asked = msgspec.json.decode(sys.stdin.buffer.read(), type=question)
            reply = Reply(msgspec.Raw(msgspec.json.encode(answer(_connect(read_only), asked))))
    except Exception as error:
        failure = explain(error)
        reply = Reply(error=str(failure), passing=isinstance(failure, RegistryUnavailable))
    sys.stdout.buffer.write(msgspec.json.encode(reply))


def is_missing(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def explain(error: Exception) -> LineageError:
    if isinstance(error, LineageError):
        return error
    text = redacted(str(error))
    if environ[TRACKING].startswith(SQLITE) and any(sign in text for sign in NOT_AN_MLFLOW_STORE):
        return RegistryError(
            "The database is not a store of this version of MLflow, and Headwater never creates or migrates one. "
            f"Check {TRACKING}, or point it at an MLflow server."
        )
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 500  # type: ignore[no-untyped-call]
    if status in (401, 403):
        return _refusal(status, str(error))
    if status >= 500 or status == 429:
        reason = "the connection was refused." if "Connection refused" in str(error) else text
        return RegistryUnavailable(f"MLflow is not available: {reason}")
    return RegistryError(f"MLflow answered: {text}")


def _refusal(status: int, answer: str) -> RegistryError:
    if REFUSED_HOST in answer:
        return RegistryError(
            f"MLflow refused the host name in {TRACKING} or {REGISTRY} ({status}). Add it, with its port if the "
            "address has one, to the MLflow server's --allowed-hosts or MLFLOW_SERVER_ALLOWED_HOSTS."
        )
    return RegistryError(
        f"MLflow refused us ({status}). Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
        "MLFLOW_TRACKING_TOKEN, and that account's permissions."
    )


def _connect(read_only: bool) -> MlflowClient:
    for variable in (TRACKING, REGISTRY):
        if environ[variable].startswith(SQLITE):
            _guard_database(variable, read_only)
    return MlflowClient(environ[TRACKING], environ[REGISTRY])


def _guard_database(variable: str, read_only: bool) -> None:
    """MLflow creates a database that is missing and migrates one that is old, merely on opening it."""
    from sqlalchemy import Engine, event, make_url

    path = Path(make_url(environ[variable]).database or "")
    if not path.is_file():
        raise RegistryError(f"{variable} names the database {path}, which does not exist.")

    def restrict(connection: sqlite3.Connection, _: object) -> None:
        connection.execute(f"PRAGMA query_only = {int(read_only)}")
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_DENY if action in SCHEMA_CHANGES else sqlite3.SQLITE_OK
        )

    event.listen(Engine, "connect", restrict)
