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
    ours = {path.relative_to(SOURCE).as_posix(): path.read_bytes() for path in sorted(SOURCE.rglob("*.md"))}
    try:
        theirs = {name: (folder / name).read_bytes() for name in ours if (folder / name).exists()}
        stale = [name for name in ours if theirs.get(name) != ours[name]]
        receipt = _receipt(folder)
        edited = [name for name in stale if name in theirs and _digest(theirs[name]) != receipt.get(name)]
        if edited and not force:
            raise InvalidInput(
                f"Nothing was installed, since {folder} has edits in {', '.join(edited)}. "
                "--force replaces those files and keeps a copy of each."
            )
        backups = [_set_aside(folder / name) for name in edited]
        for name in stale:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(ours[name])
        (folder / RECEIPT).write_bytes(msgspec.json.encode({name: _digest(text) for name, text in ours.items()}))
    except OSError as error:
        raise InvalidInput(f"The skill cannot be installed at {error.filename or folder}: {error.strerror}.") from None
    return Installed(folder, [folder / name for name in stale], backups)


def _receipt(folder: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
