"""Throwaway servers, for benchmarks."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from headwater.local.home import Home
from headwater.local.installation import open_installation
from headwater.local.ports import Port
from headwater.local.postgres import Postgres
from headwater.local.process import Process


@contextmanager
def scratch_servers(report: Callable[[str], None]) -> Iterator[str]:
    """Points the environment at a migrated database and a broker. Yields an address where nothing listens."""
    with (
        tempfile.TemporaryDirectory(prefix="headwater-bench-") as folder,
        chdir(folder),
        open_installation(Home(Path(folder, "home")), "demo", report) as installation,
    ):
        installation.start_servers()
        installation.migrate()
        unused_port = Port()
        yield unused_port.url


@contextmanager
def scratch_postgres() -> Iterator[str]:
    """Yields the URL of an empty database, on a server of its own that does not wait for the disk."""
    with tempfile.TemporaryDirectory(prefix="headwater-bench-") as name:
        folder = Path(name)
        server = Postgres(folder / "data", Port(), secrets.token_urlsafe())
        with server.service(folder, durable=False) as service:
            process = Process(service, folder)
            try:
                process.wait_until_ready()
                server.create_database()
                yield server.url
            finally:
                process.stop()
