"""MLflow's client is large, slow to start and retries for minutes, so it lives in a process that we can stop."""

import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import msgspec

from lineage.gateways.registry.settings import RegistryError, RegistryUnavailable, client_environment, redacted

ROOT = Path(__file__).parents[3]
T = TypeVar("T")


class Reply(msgspec.Struct, frozen=True):
    answer: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""
    # Whether the error is temporary.
    passing: bool = False


def call(module: str, question: object, answer: type[T], limit: timedelta) -> T:
    """Run a module that ends in `client.serve`. Raises RegistryError, or RegistryUnavailable if it may pass."""
    seconds = limit.total_seconds()
    environment = client_environment(seconds) | {"PYTHONPATH": str(ROOT)}
    try:
        # MLflow makes folders where it is started.
        with tempfile.TemporaryDirectory(prefix="headwater-mlflow-") as folder:
            process = subprocess.run(
                [sys.executable, "-P", "-m", module, str(seconds)],
                input=msgspec.json.encode(question),
                capture_output=True,
                env=environment,
                cwd=folder,
                timeout=seconds,
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise RegistryUnavailable(f"MLflow did not answer within {seconds:g} s (recovery.registry.timeout).") from None
    except OSError as error:
        raise RegistryUnavailable(f"MLflow's client could not be started: {error.strerror}.") from None
    try:
        reply = msgspec.json.decode(process.stdout, type=Reply)
    except msgspec.DecodeError:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RegistryUnavailable(
            redacted(f"MLflow's client ended with status {process.returncode}. {last_line}")
        ) from None
    if reply.error:
        raise (RegistryUnavailable if reply.passing else RegistryError)(reply.error)
    return msgspec.json.decode(reply.answer, type=answer)
