"""With years of history, a page may take twice its time with 100 incidents, and no more queries."""

import logging
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import django

from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.stack import INHERITED
from evaluation.sandbox import Sandbox
from headwater.local.home import Home
from headwater.local.installation import open_installation
from headwater.local.ports import Port


def measure(size: int, report: Callable[[str], None]) -> list[Measurement]:
    """In a process of its own, since Django is set up only once, and from the environment."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_measure, size, report).result()


def _measure(size: int, report: Callable[[str], None]) -> list[Measurement]:
    with _installation(report), Sandbox() as catalog:
        # No page needs what the MCP server adds, so it is down.
        nobody_home = Port()
        logging.getLogger("lineage.gateways.datahub.mcp").disabled = True
        os.environ.update(DATAHUB_GMS_URL=catalog.url, DATAHUB_MCP_URL=nobody_home.url)
        # It imports models.
        from evaluation.benchmarks.page_timing import compare, prepare

        return compare(prepare(catalog, size, report), report)


@contextmanager
def _installation(report: Callable[[str], None]) -> Iterator[None]:
    for name in os.environ.keys() - set(INHERITED):
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="headwater-bench-") as folder:
        os.chdir(folder)
        with open_installation(Home(Path(folder, "home")), "demo", report) as installation:
            installation.start_servers()
            installation.migrate()
            django.setup()
            yield
