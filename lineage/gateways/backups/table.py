"""A warehouse table, open for copying."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lineage.gateways.backups.store import FORMAT, Backend, Backup, BackupError, Store

# Some of a row's columns, as text.
Values = Sequence[str | None]


class Mend(NamedTuple):
    """A new row: the one with the hash `row`, with these columns from the snapshot's row with the hash `saved`."""

    row: bytes
    saved: bytes
    columns: tuple[str, ...]


@dataclass
class Edit:
    """Rows are given by their hashes, each with its number of copies. A mended row is among those to discard."""

    discard: Counter[bytes] = field(default_factory=Counter)
    bring_back: Counter[bytes] = field(default_factory=Counter)
    mends: list[Mend] = field(default_factory=list)
    # What may be bad or missing, and cannot be repaired from the snapshot.
    rows_left: int = 0
    days_left: set[str] = field(default_factory=set)
    # Gone since the snapshot, but perhaps on purpose. They are neither brought back nor asked for.
    rows_deleted: int = 0

    def leave(self, days: Iterable[str]) -> None:
        """Counts rows that cannot be repaired. Takes the day of each, which is empty if it has none."""
        for day in days:
            self.rows_left += 1
            if day:
                self.days_left.add(day)


def parts(quoted: str) -> list[str]:
    return [part.replace('""', '"') for part in re.findall(r'"((?:[^"]|"")*)"', quoted)]


def unquoted_name(quoted: str) -> str:
    return ".".join(parts(quoted))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class OpenTable(ABC):
    """All its methods see the table as it was at one moment."""

    backend: Backend
    columns: tuple[tuple[str, str], ...]
    # The names of those that a snapshot holds.
    stored_columns: tuple[str, ...]

    def __init__(self, warehouse: str, quoted: str) -> None:
        self.warehouse = warehouse
        self.quoted = quoted

    @abstractmethod
    def dump(self, path: Path) -> int:
        """Copies the rows into a new file, and counts them."""

    @abstractmethod
    def hashes(self) -> Iterator[bytes]: ...

    @abstractmethod
    def saved_hashes(self, path: Path) -> Iterator[bytes]: ...

    @abstractmethod
    def values(self, columns: Sequence[str], saved: Path | None) -> Iterator[tuple[bytes, Values]]:
        """Each row's hash with these columns: of the snapshot's file, or else of the table."""

    @abstractmethod
    def hashes_where(self, condition: str) -> Iterator[bytes]: ...

    @abstractmethod
    def write_edited(self, current: Path | None, saved: Path, edit: Edit, edited: Path) -> None:
        """Writes the rows of `current`, or else of the table, as they are after the edit, in the form of a snapshot."""

    @abstractmethod
    def primary_key(self) -> tuple[str, ...]: ...

    def obstacle(self) -> str | None:
        """Why replacing its rows would do harm."""
        return None

    def save(self, store: Store, at: int, *, replaced: bool = False) -> Backup:
        draft = Backup(
            format=FORMAT,
            id="",
            warehouse=self.warehouse,
            backend=self.backend,
            table=self.quoted,
            taken_at=at,
            kind="replaced" if replaced else "taken",
            columns=self.columns,
            rows=0,
            checksum="",
        )
        return store.add(draft, self.dump)

    def require_restorable(self, backup: Backup) -> None:
        if backup.columns != self.columns:
            changed = sorted({name for name, _ in set(backup.columns) ^ set(self.columns)})
            raise BackupError(
                f"The columns of {unquoted_name(self.quoted)} have changed since snapshot {backup.id} "
                f"({', '.join(changed) or 'their order'}), and a restore replaces only rows."
            )
        if obstacle := self.obstacle():
            raise BackupError(obstacle)
