"""What the openai package may and may not do on its own."""

import subprocess
import sys

import pytest

from incidents.assistants.llm.endpoint import Model, NoAnswer
from incidents.policy.assistants import AssistantsPolicy
from tests.incidents.assistants.conftest import KEY


def ask():
    return Model(AssistantsPolicy()).ask([{"role": "user", "content": "Hello"}]).content


@pytest.fixture(autouse=True)
def openai_variables(endpoint, monkeypatch):
    endpoint.answer = lambda _: {"content": "Hi"}
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: Bearer ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/ambient")


@pytest.mark.parametrize("key", [KEY, ""], ids=["with a key", "without"])
def test_nothing_of_openais_variables_is_sent(endpoint, monkeypatch, key):
    monkeypatch.setenv("LLM_API_KEY", key)
    endpoint.authorization = f"Bearer {key}" if key else None
    assert ask() == "Hi"
    assert "ambient" not in str(endpoint.paths_and_headers)


@pytest.mark.parametrize("url", ["", "{url}/a\x7fb"])
def test_a_missing_or_invalid_address_falls_back_to_no_other(endpoint, monkeypatch, url):
    monkeypatch.setenv("LLM_BASE_URL", url.format(url=endpoint.url))
    with pytest.raises(NoAnswer, match="LLM_BASE_URL"):
        ask()
    assert endpoint.requests == []


def test_the_query_of_the_address_is_kept(endpoint, monkeypatch):
    monkeypatch.setenv("LLM_BASE_URL", f"{endpoint.url}/?api-version=2026-01")
    assert ask() == "Hi"
    assert endpoint.paths_and_headers[0][0] == "/v1/chat/completions?api-version=2026-01"


@pytest.mark.parametrize("status", [307, 429, 500])
def test_a_failed_request_is_not_repeated(endpoint, status):
    endpoint.answer = lambda _: (status, ["No"])
    with pytest.raises(NoAnswer, match=f"HTTP {status}"):
        ask()
    assert len(endpoint.requests) == 1


def test_the_package_is_loaded_only_to_ask():
    code = "import sys, incidents.assistants.llm.checkups; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
