"""A model that looks around the catalog, within a number of calls, a time and a size."""

import time
from contextlib import suppress
from typing import Any

import msgspec

from incidents.assistants.llm.asking import first_messages, without_thinking
from incidents.assistants.llm.endpoint import Call, Message, Model, NoAnswer, Reply, as_data
from incidents.assistants.llm.facts import MAX_CAUSES, MAX_NAMES
from incidents.assistants.llm.result import ToolCall
from incidents.assistants.llm.tools import OFFERED, TOOLS
from lineage.core.snapshot import Snapshot
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.context import reading_server
from lineage.gateways.datahub.mcp import McpDown
from lineage.gateways.datahub.settings import CatalogSettings

TASK = (
    "Use the tools, on URNs from `urns`, to learn what the faulty assets are for and how they are used. Then write two "
    "to four plain sentences of context that would help a responder, from the tools' results alone. Name the assets."
)


class Investigation:
    def __init__(self, model: Model, snapshot: Snapshot) -> None:
        self.model = model
        self.policy = model.policy
        self.calls: list[ToolCall] = []
        self._assets = {urn: asset for asset in snapshot.assets if asset.presence == "present" for urn in asset.urns}
        self._deadline = time.monotonic() + self.policy.investigation_time.total_seconds()

    @property
    def assets_read(self) -> list[str]:
        return [call.asset for call in self.calls if call.outcome == "answered"]

    def run(self, facts: dict[str, object], diagnosis: Diagnosis) -> str:
        """The model's text, not yet screened. Raises NoAnswer."""
        messages = first_messages(TASK, {"causes": facts["causes"], "urns": self._urns_to_offer(diagnosis)})
        while True:
            calls_left = self.policy.tool_calls - len(self.calls) if self._bytes_left else 0
            reply = self.model.ask(messages, tools=OFFERED, may_call=calls_left > 0, seconds=self._time_left())
            if not reply.tool_calls:
                break
            if not calls_left:
                raise NoAnswer("It asked for more than assistants.tool_calls or assistants.tool_bytes allows.")
            messages += self._call_tools(reply, calls_left)
        if not self.assets_read:
            raise NoAnswer("It read nothing from the catalog, so its answer has no source.")
        return without_thinking(reply.content)

    def _urns_to_offer(self, diagnosis: Diagnosis) -> list[str]:
        """The causes and the assets on their paths, with their siblings."""
        urns: list[str] = []
        for cause in diagnosis.causes[:MAX_CAUSES]:
            for urn in (cause.asset, *cause.path[:MAX_NAMES]):
                if urn in self._assets:
                    urns += self._assets[urn].urns
        return list(dict.fromkeys(urns))

    def _call_tools(self, reply: Reply, calls_left: int) -> list[Message]:
        """Returns the messages that add the model's turn and the calls' results to the conversation."""
        calls = [_normalise(call, number) for number, call in enumerate(reply.tool_calls or (), len(self.calls))]
        messages = [_echo(reply.message, calls)]
        # The API wants a result for every call of the turn.
        for position, call in enumerate(calls):
            content = (
                self._call_tool(call) if position < calls_left else as_data({"error": "No more calls may be made."})
            )
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
        return messages

    @property
    def _bytes_left(self) -> int:
        return self.policy.tool_bytes - sum(call.size for call in self.calls)

    def _time_left(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise NoAnswer("It ran out of time (assistants.investigation_time).")
        return seconds

    def _call_tool(self, call: Call) -> str:
        self._time_left()
        name = call.function.name
        urn = _urn_of(call)
        tool = name if name in TOOLS else ""
        asset = urn if urn in self._assets else ""
        if not tool:
            return self._record_failure(ToolCall("", asset, "refused", "That tool is not on the allowlist."))
        if not asset:
            return self._record_failure(ToolCall(tool, "", "refused", "That is not an asset of the snapshot."))
        if not self._bytes_left:
            return self._record_failure(ToolCall(tool, asset, "refused", "No more bytes may be read."))
        try:
            result = TOOLS[tool].read(reading_server(CatalogSettings.for_reading()), asset)
        except (McpDown, LookupError, TypeError, AttributeError):
            return self._record_failure(ToolCall(tool, asset, "failed", "DataHub's MCP server gave no result."))
        whole = as_data(result).encode()
        sent = whole[: self._bytes_left]
        self.calls.append(ToolCall(tool, asset, "answered", "" if sent == whole else "It was cut short.", len(sent)))
        return sent.decode(errors="ignore")

    def _record_failure(self, call: ToolCall) -> str:
        self.calls.append(call)
        return as_data({"error": call.detail})


def _normalise(call: Call, number: int) -> Call:
    """Gives the call an id, and its arguments as a JSON string. The API requires both, but some servers differ."""
    raw = call.function.arguments
    arguments = raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()
    return Call(msgspec.structs.replace(call.function, arguments=arguments), call.id or f"call_{number}")


def _echo(message: Message, calls: list[Call]) -> Message:
    """The whole message: Gemini refuses a turn without its thought signatures, and DeepSeek without its reasoning."""
    echoed_calls = []
    for original, call in zip(message["tool_calls"], calls, strict=True):
        function = {**original["function"], "arguments": call.function.arguments}
        echoed_calls.append({**original, "id": call.id, "type": "function", "function": function})
    return {"content": None, **message, "role": "assistant", "tool_calls": echoed_calls}


def _urn_of(call: Call) -> str:
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        urn = msgspec.json.decode(str(call.function.arguments), type=dict[str, Any]).get("urn")
        return urn if isinstance(urn, str) else ""
    return ""
