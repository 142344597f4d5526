"""An OpenAI-compatible endpoint. We use one route, for which the official client would cost a worker 48 MB."""

import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx
import msgspec

from incidents.assistants.llm.secrets import without_secrets
from incidents.policy.assistants import AssistantsPolicy
from incidents.policy.environment import setting

LARGEST_RESPONSE = 1_000_000
Message = dict[str, Any]


class NoAnswer(Exception):
    """Its text is a sentence for people. It never quotes the endpoint, which may echo the key."""


class Unreachable(NoAnswer):
    pass


class ToolsRefused(NoAnswer):
    """Many models take no tools, and still answer other questions."""


class Function(msgspec.Struct, frozen=True):
    name: str
    # JSON, which some servers have already parsed.
    arguments: str | dict[str, Any] = "{}"


class Call(msgspec.Struct, frozen=True):
    function: Function
    id: str = ""
    type: str = "function"


class Reply(msgspec.Struct, frozen=True):
    content: str | None = None
    tool_calls: tuple[Call, ...] | None = None


class _Choice(msgspec.Struct, frozen=True):
    message: Reply
    finish_reason: str | None = None


class _Completion(msgspec.Struct, frozen=True):
    choices: tuple[_Choice, ...]


def model_name() -> str:
    return setting("LLM_MODEL")


class Model:
    """For one piece of work: once the endpoint has failed, it is not asked again. `spend` grants one request."""

    def __init__(self, policy: AssistantsPolicy, spend: Callable[[], bool] = lambda: True) -> None:
        self.name = model_name()
        self.policy = policy
        self._spend = spend
        self._failure: NoAnswer | None = None
        self._limit_name = "max_tokens"
        self._takes_schemas = True

    def ask(
        self,
        messages: Sequence[Message],
        *,
        schema: dict[str, Any] | None = None,
        tools: Sequence[dict[str, Any]] = (),
        may_call: bool = True,
        seconds: float = float("inf"),
    ) -> Reply:
        """Raises NoAnswer."""
        if self._failure:
            raise self._failure
        body: dict[str, Any] = {"model": self.name, "messages": messages}
        if tools:
            body |= {"tools": tools, "tool_choice": "auto" if may_call else "none"}
        try:
            content = self._complete(body, schema, min(seconds, self.policy.timeout.total_seconds()))
        except NoAnswer as failure:
            self._failure = None if isinstance(failure, ToolsRefused) else failure
            raise
        try:
            choice = msgspec.json.decode(content, type=_Completion).choices[0]
        except (ValueError, msgspec.DecodeError, IndexError, RecursionError):
            raise NoAnswer("The endpoint's answer is not a chat completion.") from None
        if choice.finish_reason in ("length", "content_filter"):
            why = "assistants.answer_tokens" if choice.finish_reason == "length" else "the endpoint's content filter"
            raise NoAnswer(f"The answer was cut short by {why}.")
        return choice.message

    def _complete(self, body: dict[str, Any], schema: dict[str, Any] | None, seconds: float) -> bytes:
        """Endpoints differ in two options. Each is given up at most once."""
        (url, headers), deadline = self._address(), time.monotonic() + seconds
        while True:
            if not self._spend():
                raise NoAnswer(
                    f"Today's {self.policy.daily_requests:,} requests (assistants.daily_requests) are spent."
                )
            options: dict[str, Any] = {self._limit_name: self.policy.answer_tokens}
            if schema and self._takes_schemas:
                form = {"name": "answer", "strict": True, "schema": schema}
                options["response_format"] = {"type": "json_schema", "json_schema": form}
            try:
                status, content = anyio.run(_post, url, headers, body | options, deadline - time.monotonic())
            except TimeoutError:
                raise Unreachable(f"The model did not answer within {seconds:.3g} s.") from None
            except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
                raise Unreachable(f"LLM_BASE_URL could not be reached ({type(error).__name__}).") from None
            if status == 200:
                return content
            if status in (400, 422) and "max_tokens" in options and b"max_completion_tokens" in content:
                self._limit_name = "max_completion_tokens"
            elif status in (400, 422) and "response_format" in options:
                self._takes_schemas = False
            elif status in (400, 422) and "tools" in body:
                raise ToolsRefused(
                    f"The endpoint refused a request with tools (HTTP {status}). "
                    "If the model takes none, turn off assistants.investigator."
                )
            else:
                key = " Check LLM_API_KEY."
                place = " Check LLM_BASE_URL and LLM_MODEL."
                advice = {401: key, 403: key, 404: place}.get(status, "")
                raise NoAnswer(f"The endpoint answered HTTP {status}.{advice}")

    def _address(self) -> tuple[str, dict[str, str]]:
        base, key = (setting(name) for name in ("LLM_BASE_URL", "LLM_API_KEY"))
        try:
            url = urlsplit(base)
            is_plain = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc
        except ValueError:
            is_plain = False
        if not is_plain:
            raise NoAnswer("LLM_BASE_URL must look like https://llm.example.com/v1, with no login in it.")
        if not self.name:
            raise NoAnswer("LLM_MODEL is not set.")
        if not (key.isascii() and key.isprintable()):
            raise NoAnswer("LLM_API_KEY has a character that an HTTP header cannot hold.")
        headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
        return url._replace(path=f"{url.path.rstrip('/')}/chat/completions").geturl(), headers


async def _post(url: str, headers: dict[str, str], body: dict[str, Any], seconds: float) -> tuple[int, bytes]:
    """Under one deadline: a timeout for each read would let a trickle go on for ever. It follows no redirect."""
    content = bytearray()
    with anyio.fail_after(seconds):
        async with (
            httpx.AsyncClient(headers=headers, timeout=None) as client,
            client.stream("POST", url, content=msgspec.json.encode(body)) as response,
        ):
            async for piece in response.aiter_bytes():
                content += piece
                if len(content) > LARGEST_RESPONSE:
                    raise NoAnswer(f"The endpoint's answer is larger than {LARGEST_RESPONSE:,} bytes.")
    return response.status_code, bytes(content)


def as_data(facts: object) -> str:
    """Everything from outside reaches a model through this, as JSON, so that no text can close its own quotes."""
    return msgspec.json.encode(_cleaned(msgspec.to_builtins(facts))).decode()


def _cleaned(value: object) -> object:
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items() if item not in (None, "", [], ())}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return without_secrets(value.encode(errors="replace").decode()) if isinstance(value, str) else value
