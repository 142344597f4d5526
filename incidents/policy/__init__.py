"""The policy file. Each package defines its own section; this one only puts them together. No Django."""

from functools import lru_cache
from pathlib import Path

from incidents.policy.environment import setting
from incidents.policy.sections import Policy
from incidents.policy.yaml_file import read_policy
from lineage.core.errors import InvalidInput

__all__ = ["Policy", "load_policy", "policy_folder", "policy_path"]


def policy_path() -> Path | None:
    """The file is optional, unless HEADWATER_CONFIG names one."""
    named = setting("HEADWATER_CONFIG")
    path = Path(named or "headwater.yaml").expanduser()
    if named and not path.is_file():
        raise InvalidInput(f"HEADWATER_CONFIG names {path}, which is not a file.")
    return path.resolve() if path.is_file() else None


def policy_folder() -> Path:
    """Where its relative paths start."""
    path = policy_path()
    return path.parent if path else Path()


def load_policy() -> Policy:
    """As the file is now, so that a change needs no restart."""
    path = policy_path()
    if path is None:
        return Policy()
    status = path.stat()
    return _load(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)
def _load(path: Path, *_version: int) -> Policy:
    return read_policy(path)
