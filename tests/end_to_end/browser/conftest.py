import pytest

from tests.end_to_end.browser.chromium import find_chromium, launched
from tests.end_to_end.browser.inspection import Inspector
from tests.end_to_end.browser.visitors import Site


# Not for the session: Playwright keeps an event loop running, beside which Django refuses to query.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("there is no chromium on PATH, and HEADWATER_TEST_CHROMIUM is not set")
    with launched() as running:
        yield running


@pytest.fixture(scope="module")
def site(browser, demo):
    return Site(browser, demo, Inspector())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fails a test for all that was wrong with its pages, once it has seen them all."""
    if (site := item.funcargs.get("site")) is None:
        return (yield)
    try:
        return (yield)
    finally:
        site.rest()
        problems = list(dict.fromkeys(site.inspector.problems))
        site.inspector.problems = []
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)
