"""Files of the demo that the supervisor names, without loading the scenarios."""

from pathlib import Path


def registry_file(home: Path) -> Path:
    return home / "mlflow" / "mlflow.db"


def new_default_policy_file(home: Path) -> Path:
    """Where a new default goes when the policy file has been edited."""
    return home / "headwater.new.yaml"


def sqlite_url(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")
