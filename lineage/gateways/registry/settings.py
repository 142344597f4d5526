"""Where MLflow is, and the little that its client is told."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from lineage.core.addresses import is_http_url
from lineage.core.errors import LineageError
from lineage.core.privacy import NO_TELEMETRY

TRACKING = "MLFLOW_TRACKING_URI"
REGISTRY = "MLFLOW_REGISTRY_URI"
SQLITE = "sqlite:///"
SECRETS = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
INHERITED_VARIABLES = (
    *("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "MLFLOW_WORKSPACE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
MAX_MESSAGE_LENGTH = 400


class RegistryError(LineageError):
    """MLflow is not set up, or it answered and would answer the same again."""

    code = "registry_error"


class RegistryUnavailable(LineageError):
    code = "registry_unavailable"


def is_configured() -> bool:
    return bool(os.environ.get(TRACKING, "").strip())


def client_environment(seconds: float) -> dict[str, str]:
    if not is_configured():
        raise RegistryError(f"No model registry is configured. Set {TRACKING}, or ask for a waiver.")
    kept = {
        name: str(Path(value).absolute()) if name.endswith("_CERT_PATH") else value
        for name, value in os.environ.items()
        if value and (name.upper() in INHERITED_VARIABLES or name.startswith("MLFLOW_TRACKING_"))
    }
    tracking = _uri_from_environment(TRACKING)
    return {
        **kept,
        **NO_TELEMETRY,
        TRACKING: tracking,
        REGISTRY: _uri_from_environment(REGISTRY) if os.environ.get(REGISTRY, "").strip() else tracking,
        # Our own work is retried, with a backoff that holds no worker.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(max(1, round(seconds))),
    }


def redacted(text: str) -> str:
    """One short line without credentials. MLflow's errors quote the address and whole pages."""
    text = re.sub(r"://[^/\s]*@", "://", text)
    text = re.sub(r"\bBasic [A-Za-z0-9+/]{8,}=*", "Basic ***", text)
    in_addresses = (re.search(r"://[^/:]*:([^/]+)@", os.environ.get(name, "")) for name in (TRACKING, REGISTRY))
    secrets = [*(os.environ.get(name, "") for name in SECRETS), *(match[1] for match in in_addresses if match)]
    for secret in filter(None, secrets):
        for spelling in (secret, unquote(secret), repr(secret)[1:-1]):
            text = text.replace(spelling, "***")
    text = " ".join(text.split())
    return text if len(text) <= MAX_MESSAGE_LENGTH else f"{text[:MAX_MESSAGE_LENGTH]}…"


def _uri_from_environment(variable: str) -> str:
    uri = os.environ[variable].strip()
    if uri.startswith(SQLITE):
        return f"{SQLITE}{Path(uri.removeprefix(SQLITE)).absolute()}"
    if is_http_url(uri):
        return uri
    raise RegistryError(f"{variable} must be an address that starts with http://, https:// or {SQLITE}.")
