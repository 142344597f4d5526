import pytest
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig

from evaluation.sandbox import Sandbox
from tests.evaluation.sandbox.builders import NOW
from tests.fixtures.catalog import in_checkout, sdl_dir


class Clock:
    def __init__(self):
        self.seconds = NOW / 1000

    def __call__(self):
        return self.seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def catalog(clock):
    """The shared fixture, but with a clock that stands still."""
    with Sandbox(sdl_dir=sdl_dir(), clock=clock) as sandbox:
        yield sandbox


@pytest.fixture(params=[False, True], ids=["restli", "openapi"])
def graph(catalog, request):
    """The SDK's client, once for each way that it can write."""
    config = DatahubClientConfig(server=catalog.url, openapi_ingestion=request.param, retry_max_times=0)
    with DataHubGraph(config) as client:
        yield client


@pytest.fixture(scope="session")
def sdl():
    return sdl_dir() or pytest.skip("DATAHUB_SDL_DIR is not set, so DataHub's schema is not available")


@pytest.fixture(scope="session")
def checkout(sdl):
    return in_checkout
