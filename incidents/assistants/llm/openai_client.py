"""One chat completion, through the openai package. It takes about 50 MB, so import this only where it is used."""

from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from outbound import transport
from outbound.sdk_client import base_url_of, sdk_client


def complete(
    base_url: str, key: str, parameters: dict[str, Any], *, timeout: float, max_bytes: int
) -> tuple[int, bytes]:
    """Returns the HTTP status and the body, or raises RequestFailed. An empty `key` sends no Authorization header.

    The body is left unparsed, since the SDK would accept any shape of answer.
    """
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    http_client = sdk_client(headers=headers, timeout=timeout, max_bytes=max_bytes)
    client = openai.OpenAI(
        base_url=base_url_of(base_url),
        default_query=dict(parse_qsl(urlsplit(base_url).query, keep_blank_values=True)),
        # The SDK insists on a key. None of its headers are sent, so neither is anything from OPENAI_* variables.
        api_key="unused",
        http_client=http_client,
        # Each request counts against the daily limit.
        max_retries=0,
    )
    try:
        with client:
            response = client.chat.completions.with_raw_response.create(**parameters)
    except openai.APIStatusError as error:
        return error.status_code, error.response.content
    except openai.APIConnectionError as error:
        if isinstance(error.__cause__, transport.RequestFailed):
            raise error.__cause__ from None
        raise transport.RequestFailed(transport.Reason.INVALID_REQUEST, may_have_arrived=False) from None
    return response.status_code, response.content
