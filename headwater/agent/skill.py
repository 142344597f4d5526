"""Copies the Agent Skill to where an agent looks for it, without losing anyone's edits."""

import hashlib
import itertools
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lineage.core.errors import InvalidInput

SOURCE = Path(__file__).with_name("skills") / "headwater"
# The digests of what was installed, which tell an older release's file from an edited one.
RECEIPT = ".installed.json"


@dataclass(frozen=True)
class Installed:
    folder: Path
    written: list[Path]
    backups: list[Path]


def install(skills: Path, *, force: bool) -> Installed:
    """Changes nothing if a file was edited, unless `force`, which keeps a copy of it."""
    folder = skills / SOURCE.name
    shipped = {path.relative_to(SOURCE).as_posix(): path.read_bytes() for path in sorted(SOURCE.rglob("*.md"))}
    try:
        stale = [name for name, content in shipped.items() if _read_if_present(folder / name) != content]
        edited = _find_edited(folder, stale)
        if edited and not force:
            raise InvalidInput(
                f"Nothing was installed, since {folder} has edits in {', '.join(edited)}. "
                "--force replaces those files and keeps a copy of each."
            )
        backups = [_set_aside(folder / name) for name in edited]
        _write(folder, shipped, stale)
    except OSError as error:
        raise InvalidInput(f"The skill cannot be installed at {error.filename or folder}: {error.strerror}.") from None
    return Installed(folder, [folder / name for name in stale], backups)


def _read_if_present(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _find_edited(folder: Path, names: list[str]) -> list[str]:
    """The files that are there, and are not as the last installation left them."""
    receipt = _read_receipt(folder)
    edited = []
    for name in names:
        content = _read_if_present(folder / name)
        if content is not None and _digest(content) != receipt.get(name):
            edited.append(name)
    return edited


def _write(folder: Path, shipped: dict[str, bytes], stale: list[str]) -> None:
    for name in stale:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(shipped[name])
    receipt = {name: _digest(content) for name, content in shipped.items()}
    (folder / RECEIPT).write_bytes(msgspec.json.encode(receipt))


def _read_receipt(folder: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
