import json
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.fixtures.stack import HEADWATER, user_environment


class Agent:
    """The official client, which also holds each answer to its tool's output schema."""

    def __init__(self, portal, session):
        self._portal = portal
        self._session = session
        self.greeting = portal.call(session.initialize)
        self.tools = {tool.name: tool for tool in portal.call(session.list_tools).tools}

    def answer(self, tool, **arguments):
        result = self._portal.call(self._session.call_tool, tool, arguments)
        assert not result.isError, result.content
        assert json.loads(result.content[0].text) == result.structuredContent
        return result.structuredContent

    def error(self, tool, **arguments):
        result = self._portal.call(self._session.call_tool, tool, arguments)
        assert result.isError
        assert result.structuredContent is None
        return json.loads(result.content[0].text)["error"]


@contextmanager
def connected(log, command=(*HEADWATER, "mcp"), **settings):
    """Fails if the server prints anything but protocol."""
    noise = []

    async def overhear(message):
        noise.append(message)

    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=user_environment(**settings))
    with (
        log.open("w") as errors,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(stdio_client(server, errlog=errors)) as streams,
        portal.wrap_async_context_manager(ClientSession(*streams, message_handler=overhear)) as session,
    ):
        yield Agent(portal, session)
    assert noise == []
