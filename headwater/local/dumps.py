"""Postgres's own dump and restore, run so that no password is an argument."""

import os
import subprocess
import tempfile
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from headwater.local.binaries import find_client
from headwater.local.errors import SetupError

MAGIC = b"PGDMP"
TOO_NEW = "A newer PostgreSQL wrote it. Restore into one as new, such as a new home under HEADWATER_BINARIES=bundled."


def dump(url: str, file: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
            draft = Path(folder, "dump")
            draft.touch(0o600)
            _run(url, "pg_dump", "--format=custom", f"--file={draft}")
            draft.replace(file)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None


def require_dump(file: Path) -> None:
    with file.open("rb") as opened:
        if opened.read(len(MAGIC)) != MAGIC:
            raise SetupError(f"{file} is not a backup. `headwater backup` and `pg_dump --format custom` make one.")


def restore(url: str, file: Path) -> None:
    """Into an empty database only, and all of it or nothing."""
    with psycopg.connect(url) as connection:
        any_table = connection.execute("SELECT FROM pg_tables WHERE schemaname = current_schema() LIMIT 1").fetchone()
        if any_table is not None:
            raise SetupError("The database is not empty, so nothing was changed. Restore into a new home or database.")
    _run(url, "pg_restore", "--no-owner", "--no-privileges", "--single-transaction", str(file.resolve()))


def _run(url: str, name: str, *arguments: str) -> None:
    with psycopg.connect(url) as connection:
        program = find_client(name, connection.info.server_version // 10_000)
    options = conninfo_to_dict(url)
    password = {"PGPASSWORD": str(options.pop("password"))} if "password" in options else {}
    inherited = {key: value for key, value in os.environ.items() if key.startswith(("PG", "LD_", "HOME", "SSL_"))}
    command = [str(program), "--no-password", f"--dbname={make_conninfo('', **options)}", *arguments]
    done = subprocess.run(command, env=inherited | password, capture_output=True, text=True, errors="replace")
    if done.returncode:
        output = " ".join(done.stderr.split())[:500]
        advice = f" {TOO_NEW}" if "unsupported version" in output else ""
        raise SetupError(f"{name} failed, and nothing was changed: {output}{advice}")
