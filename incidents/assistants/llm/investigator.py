"""A model that looks around the catalog, within a number of calls, a time and a size."""

import time
from contextlib import suppress
from typing import Any

import msgspec

from incidents.assistants.llm.asking import opening, spoken_part
from incidents.assistants.llm.endpoint import Call, Model, NoAnswer, as_data
from incidents.assistants.llm.facts import MOST_CAUSES, MOST_NAMES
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
    def read(self) -> list[str]:
        return [call.asset for call in self.calls if call.outcome == "answered"]

    def run(self, facts: dict[str, object], diagnosis: Diagnosis) -> str:
        """The model's text, not yet screened. Raises NoAnswer."""
        path = [urn for one in diagnosis.causes[:MOST_CAUSES] for urn in (one.asset, *one.path[:MOST_NAMES])]
        urns = dict.fromkeys(name for urn in path if urn in self._assets for name in self._assets[urn].urns)
        messages = opening(TASK, {"causes": facts["causes"], "urns": list(urns)})
        while True:
            left = self.policy.tool_calls - len(self.calls) if self._room else 0
            reply = self.model.ask(messages, tools=OFFERED, may_call=left > 0, seconds=self._time_left())
            if not reply.tool_calls:
                break
            if not left:
                raise NoAnswer("It asked for more than assistants.tool_calls or assistants.tool_bytes allows.")
            taken = [_echo(call, len(self.calls) + at) for at, call in enumerate(reply.tool_calls[:left])]
            messages.append({"role": "assistant", "content": None, "tool_calls": taken})
            messages += ({"role": "tool", "tool_call_id": call.id, "content": self._answer(call)} for call in taken)
        if not self.read:
            raise NoAnswer("It read nothing from the catalog, so its answer has no source.")
        return spoken_part(reply.content)

    @property
    def _room(self) -> int:
        return self.policy.tool_bytes - sum(call.size for call in self.calls)

    def _time_left(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise NoAnswer("It ran out of time (assistants.investigation_time).")
        return seconds

    def _answer(self, call: Call) -> str:
        self._time_left()
        name = call.function.name
        urn = _urn_of(call)
        tool = name if name in TOOLS else ""
        asset = urn if urn in self._assets else ""
        if not tool:
            return self._note(ToolCall("", asset, "refused", "That tool is not on the allowlist."))
        if not asset:
            return self._note(ToolCall(tool, "", "refused", "That is not an asset of the snapshot."))
        if not self._room:
            return self._note(ToolCall(tool, asset, "refused", "No more bytes may be read."))
        try:
            found = TOOLS[tool].read(reading_server(CatalogSettings.for_reading()), asset)
        except (McpDown, LookupError, TypeError, AttributeError):
            return self._note(ToolCall(tool, asset, "failed", "DataHub's MCP server gave no result."))
        whole = as_data(found).encode()
        sent = whole[: self._room]
        self.calls.append(ToolCall(tool, asset, "answered", "" if sent == whole else "It was cut short.", len(sent)))
        return sent.decode(errors="ignore")

    def _note(self, call: ToolCall) -> str:
        self.calls.append(call)
        return as_data({"error": call.detail})


def _echo(call: Call, number: int) -> Call:
    """As the wire format has it, which not every server keeps to."""
    given = call.function.arguments
    arguments = given if isinstance(given, str) else msgspec.json.encode(given).decode()
    return Call(msgspec.structs.replace(call.function, arguments=arguments), call.id or f"call_{number}")


def _urn_of(call: Call) -> str:
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        urn = msgspec.json.decode(str(call.function.arguments), type=dict[str, Any]).get("urn")
        return urn if isinstance(urn, str) else ""
    return ""
