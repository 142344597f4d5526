"""Throwaway servers, for a benchmark that runs Django in its own process."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from headwater.local.home import Home
from headwater.local.installation import open_installation
from headwater.local.ports import Port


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
        nobody_home = Port()
        yield nobody_home.url
