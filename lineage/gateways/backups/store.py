"""The folder of copies: for each, a file of rows and a JSON manifest. The manifest is written last."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from lineage.core.errors import LineageError
from lineage.core.times import moment

FORMAT = 1
Backend = Literal["duckdb", "postgres"]
SUFFIXES: dict[Backend, str] = {"duckdb": ".duckdb", "postgres": ".copy.gz"}


class BackupError(LineageError):
    """Its text holds neither a secret nor a row's value."""

    code = "snapshot_failed"


class Damaged(BackupError):
    code = "snapshot_damaged"


class NeedsReload(BackupError):
    """The snapshots are sound, but have no good version of the bad rows."""

    def __init__(self, message: str, days: tuple[str, ...]) -> None:
        super().__init__(message)
        self.days = days


class Backup(msgspec.Struct, frozen=True, kw_only=True):
    """A manifest. These are stored: add fields only with a default, which is left out."""

    format: int
    id: str
    warehouse: str
    backend: Backend
    # Quoted, with its database and schema.
    table: str
    # In milliseconds.
    taken_at: int
    # `replaced` is what a restore took out of the table, so it is never restored by a plan.
    kind: Literal["taken", "replaced"]
    # Names and types.
    columns: tuple[tuple[str, str], ...]
    rows: int
    # The SHA-256 of the file of rows.
    checksum: str


class _Sealed(msgspec.Struct):
    # A changed time or kind would make a plan pick the wrong copy, so the manifest has a checksum of its own.
    snapshot: msgspec.Raw
    sha256: str


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def manifests(self, warehouse: str = "", table: str = "") -> list[Path]:
        """Of one table, or of all. Each table's come oldest first."""
        with self._reporting():
            if not self.folder.is_dir():
                return []
            folders = [self._table_folder(warehouse, table)] if table else sorted(self.folder.iterdir())
            files = (path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir()))
            return [path for path in files if path.suffix == ".json" and not path.name.startswith(".")]

    def read(self, manifest: Path) -> Backup:
        try:
            sealed = msgspec.json.decode(manifest.read_bytes(), type=_Sealed)
            backup = msgspec.json.decode(sealed.snapshot, type=Backup)
        except (OSError, msgspec.DecodeError) as error:
            raise Damaged(f"Snapshot {manifest.stem} is damaged: its manifest cannot be read.") from error
        if backup.format > FORMAT:
            raise BackupError(f"Snapshot {manifest.stem} is from a newer Headwater. Upgrade to use it.")
        if hashlib.sha256(sealed.snapshot).hexdigest() != sealed.sha256 or manifest != self._path(backup, ".json"):
            raise Damaged(f"Snapshot {manifest.stem} is damaged: its manifest was changed or moved.")
        return backup

    def get(self, warehouse: str, table: str, backup_id: str) -> Backup:
        for manifest in self.manifests(warehouse, table):
            if manifest.stem == backup_id:
                return self.read(manifest)
        raise BackupError(f"Snapshot {backup_id} is not in {self.folder}. Every machine must share that folder.")

    def newest(self, warehouse: str, table: str, *, before: int) -> Backup | None:
        """The last snapshot before that time. Raises Damaged if it is damaged: an older one would discard more rows."""
        for manifest in reversed(self.manifests(warehouse, table)):
            if manifest.stem < _timestamp(before) and not manifest.stem.endswith("-replaced"):
                return self.read(manifest)
        return None

    def taken_between(self, warehouse: str, table: str, start: int, end: int) -> Iterator[Backup]:
        """Newest first."""
        for manifest in reversed(self.manifests(warehouse, table)):
            if _timestamp(start) <= manifest.stem < _timestamp(end) and not manifest.stem.endswith("-replaced"):
                yield self.read(manifest)

    def prune(self, *, before: int, keep: Collection[str]) -> list[str]:
        """Deletes the snapshots from before that time, except those in `keep`, and returns their ids."""
        expired = [path for path in self._superseded(before) if path.stem not in keep]
        with self._reporting():
            for manifest in expired:
                # The manifest goes last, so that the next run finishes one that was interrupted.
                for suffix in (*SUFFIXES.values(), ".json"):
                    manifest.with_name(manifest.stem + suffix).unlink(missing_ok=True)
        return [manifest.stem for manifest in expired]

    def _superseded(self, before: int) -> list[Path]:
        """The manifests from before that time, except each table's newest, which a restore to that time needs."""
        old = [path for path in self.manifests() if path.stem < _timestamp(before)]
        newest = {path.parent: path for path in old if not path.stem.endswith("-replaced")}
        return [path for path in old if path != newest.get(path.parent)]

    def verified(self, backup: Backup) -> Path:
        """The snapshot's file of rows. Raises Damaged unless it matches its checksum."""
        path = self._path(backup, SUFFIXES[backup.backend])
        try:
            checksum = _checksum(path)
        except OSError as error:
            raise Damaged(f"Snapshot {backup.id} is damaged: its rows cannot be read ({error.strerror}).") from error
        if checksum != backup.checksum:
            raise Damaged(f"Snapshot {backup.id} is damaged: its rows do not match their checksum.")
        return path

    def add(self, draft: Backup, write: Callable[[Path], int]) -> Backup:
        """`write` fills a new file and counts its rows. Both files are on disk when this returns."""
        name = f"{_timestamp(draft.taken_at)}-{secrets.token_hex(4)}{'-replaced' if draft.kind == 'replaced' else ''}"
        draft = msgspec.structs.replace(draft, id=name)
        data = self._path(draft, SUFFIXES[draft.backend])
        manifest = self._path(draft, ".json")
        partial = data.with_name(f".{name}.partial")
        with self._reporting():
            data.parent.mkdir(parents=True, exist_ok=True)
            try:
                backup = msgspec.structs.replace(draft, rows=write(partial), checksum=_checksum(partial))
                _publish(partial, data)
                body = msgspec.json.encode(backup)
                partial.write_bytes(msgspec.json.encode(_Sealed(msgspec.Raw(body), hashlib.sha256(body).hexdigest())))
                _publish(partial, manifest)
            finally:
                for leftover in data.parent.glob(f"{partial.name}*"):
                    leftover.unlink()
        return backup

    def _table_folder(self, warehouse: str, table: str) -> Path:
        label = re.sub(r"[^a-z0-9_]+", "-", table.lower()).strip("-")[-60:]
        return self.folder / f"{label}-{hashlib.sha256(msgspec.json.encode((warehouse, table))).hexdigest()[:12]}"

    def _path(self, backup: Backup, suffix: str) -> Path:
        return self._table_folder(backup.warehouse, backup.table) / f"{backup.id}{suffix}"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BackupError(f"The snapshot folder {self.folder} cannot be used: {error.strerror}.") from error


def _timestamp(at: int) -> str:
    return moment(at).strftime("%Y%m%dT%H%M%S%f")[:-3] + "Z"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _publish(partial: Path, path: Path) -> None:
    # These are whole tables: the folder's group may read them, and nobody else.
    partial.chmod(0o640)
    _flush(partial)
    partial.rename(path)
    _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
