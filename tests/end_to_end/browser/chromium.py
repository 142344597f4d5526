"""Finds and starts the browser."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium():
    """A setting that names no program is returned too, so that it fails the tests instead of skipping them."""
    if named := os.environ.get("HEADWATER_TEST_CHROMIUM"):
        return shutil.which(named) or named
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def launched():
    arguments = [*OFFLINE, "--disable-gpu", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium(), args=arguments) as browser,
    ):
        yield browser
