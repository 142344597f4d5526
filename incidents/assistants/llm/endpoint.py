"""An OpenAI-compatible endpoint. It is only ever the one at LLM_BASE_URL."""

import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from incidents.assistants.llm.secrets import without_secrets
from incidents.policy.assistants import AssistantsPolicy
from incidents.policy.environment import setting
from outbound import transport

MAX_RESPONSE_BYTES = 1_000_000
# A message is encoded again to be sent back, and encoders recurse.
MAX_MESSAGE_DEPTH = 50
ADVICE_BY_STATUS = {
    401: " Check LLM_API_KEY.",
    403: " Check LLM_API_KEY.",
    404: " Check LLM_BASE_URL and LLM_MODEL.",
}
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


class Reply(msgspec.Struct, frozen=True):
    content: str | None = None
    tool_calls: tuple[Call, ...] | None = None
    # As it came, with the fields that only its vendor knows.
    message: Message = {}


class _Choice(msgspec.Struct, frozen=True):
    message: Message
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
        body: dict[str, Any] = {"model": self.name, "messages": msgspec.to_builtins(messages)}
        if tools:
            body |= {"tools": tools, "tool_choice": "auto" if may_call else "none"}
        try:
            content = self._complete(body, schema, min(seconds, self.policy.timeout.total_seconds()))
        except NoAnswer as failure:
            if not isinstance(failure, ToolsRefused):
                self._failure = failure
            raise
        return _read_reply(content)

    def _complete(self, body: dict[str, Any], schema: dict[str, Any] | None, seconds: float) -> bytes:
        """Endpoints differ in two options. If one is refused, the request is repeated without it, in the same time."""
        _check_settings()
        # Before the clock starts, since the import takes a second.
        from incidents.assistants.llm.openai_client import complete

        deadline = time.monotonic() + seconds
        while True:
            if not self._spend():
                raise NoAnswer(
                    f"Today's {self.policy.daily_requests:,} requests (assistants.daily_requests) are spent."
                )
            parameters = body | self._options(schema)
            try:
                status, content = complete(
                    setting("LLM_BASE_URL"),
                    setting("LLM_API_KEY"),
                    parameters,
                    timeout=deadline - time.monotonic(),
                    max_bytes=MAX_RESPONSE_BYTES,
                )
            except transport.RequestFailed as error:
                raise _no_answer_for(error.reason, seconds) from None
            if status == 200:
                return content
            if status not in (400, 422) or not self._drop_refused_option(parameters, content):
                raise _refusal_for(status, parameters)

    def _options(self, schema: dict[str, Any] | None) -> dict[str, Any]:
        options: dict[str, Any] = {self._limit_name: self.policy.answer_tokens}
        if schema and self._takes_schemas:
            json_schema = {"name": "answer", "strict": True, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        return options

    def _drop_refused_option(self, parameters: dict[str, Any], error_body: bytes) -> bool:
        """Returns False if the request had no option left to drop."""
        if "max_tokens" in parameters and b"max_completion_tokens" in error_body:
            self._limit_name = "max_completion_tokens"
            return True
        if "response_format" in parameters:
            self._takes_schemas = False
            return True
        return False


def _check_settings() -> None:
    if not _is_plain_url(setting("LLM_BASE_URL")):
        raise NoAnswer("LLM_BASE_URL must look like https://llm.example.com/v1, with no login in it.")
    if not model_name():
        raise NoAnswer("LLM_MODEL is not set.")
    key = setting("LLM_API_KEY")
    if not (key.isascii() and key.isprintable()):
        raise NoAnswer("LLM_API_KEY has a character that an HTTP header cannot hold.")


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and "@" not in url.netloc
    except ValueError:
        return False


def _no_answer_for(reason: transport.Reason, seconds: float) -> NoAnswer:
    if reason is transport.Reason.TOO_LARGE:
        return NoAnswer(f"The endpoint's answer is larger than {MAX_RESPONSE_BYTES:,} bytes.")
    if reason is transport.Reason.TIMEOUT:
        return Unreachable(f"The model did not answer within {seconds:.3g} s.")
    if reason is transport.Reason.TLS:
        return Unreachable("LLM_BASE_URL failed the TLS handshake (for a private authority, set SSL_CERT_FILE).")
    return Unreachable(f"LLM_BASE_URL {reason}.")


def _refusal_for(status: int, parameters: dict[str, Any]) -> NoAnswer:
    if status in (400, 422) and "tools" in parameters:
        return ToolsRefused(
            f"The endpoint refused a request with tools (HTTP {status}). "
            "If the model takes none, turn off assistants.investigator."
        )
    return NoAnswer(f"The endpoint answered HTTP {status}.{ADVICE_BY_STATUS.get(status, '')}")


def _read_reply(content: bytes) -> Reply:
    try:
        choice = msgspec.json.decode(content, type=_Completion).choices[0]
        _check_depth(choice.message, MAX_MESSAGE_DEPTH)
        reply = msgspec.convert({**choice.message, "message": choice.message}, Reply)
    except (ValueError, msgspec.DecodeError, IndexError, RecursionError):
        raise NoAnswer("The endpoint's answer is not a chat completion.") from None
    if choice.finish_reason == "length":
        raise NoAnswer("The answer was cut short by assistants.answer_tokens.")
    if choice.finish_reason == "content_filter":
        raise NoAnswer("The answer was cut short by the endpoint's content filter.")
    return reply


def _check_depth(value: object, levels_left: int) -> None:
    if levels_left < 0:
        raise ValueError("The message is nested too deeply.")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_depth(item, levels_left - 1)


def as_data(facts: object) -> str:
    """Encodes outside text for a model, without secrets. As JSON, the text cannot pass for part of the prompt."""
    return msgspec.json.encode(_cleaned(msgspec.to_builtins(facts))).decode()


def _cleaned(value: object) -> object:
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items() if item not in (None, "", [], ())}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return without_secrets(value.encode(errors="replace").decode()) if isinstance(value, str) else value
