"""What goes back to the model after it has called tools."""

import json

import pytest

from incidents.assistants.llm.endpoint import Model, NoAnswer
from incidents.assistants.llm.investigator import Investigation
from incidents.policy.assistants import AssistantsPolicy
from lineage.core.snapshot import Asset, make_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.signals.policy import DiagnosisPolicy
from tests.incidents.assistants.conftest import calls, tool_results

ORDERS = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.raw.orders,PROD)"
SNAPSHOT = make_snapshot(root=ORDERS, at=0, assets=[Asset(ORDERS)])


def investigate(endpoint, message, *, ends_with="read nothing", **limits):
    """The calls name no asset of the snapshot, so they are refused without a catalog."""
    endpoint.answer = lambda request: {"content": "Done."} if tool_results(request) else message
    investigation = Investigation(Model(AssistantsPolicy(**limits)), SNAPSHOT)
    with pytest.raises(NoAnswer, match=ends_with):
        investigation.run({"causes": []}, diagnose(SNAPSHOT, DiagnosisPolicy()))
    return investigation, endpoint.requests[-1]["messages"][2:]


def test_the_message_goes_back_whole_and_each_call_is_answered_even_past_the_limit(endpoint):
    # DeepSeek refuses a turn without its reasoning, and Gemini a call without its signature.
    message = {"role": "assistant", "content": "I will look.", "reasoning_content": "First the table."}
    message |= calls(*[("get_entities", {"urn": "other"})] * 3)
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    message["tool_calls"][1]["function"]["thought_signature"] = "c2lnbmVk"

    investigation, (echoed, *results) = investigate(endpoint, message, tool_calls=2)

    assert echoed == message
    assert [result["tool_call_id"] for result in results] == ["c0", "c1", "c2"]
    assert "No more calls" in results[2]["content"]
    assert len(investigation.calls) == 2


def test_a_call_gets_the_id_and_the_string_of_arguments_that_the_api_requires(endpoint):
    message = {"tool_calls": [{"function": {"name": "get_entities", "arguments": {"urn": "other"}}}]}

    _, (echoed, result) = investigate(endpoint, message)

    function = {"name": "get_entities", "arguments": '{"urn":"other"}'}
    assert echoed["tool_calls"] == [{"id": result["tool_call_id"], "type": "function", "function": function}]


def test_a_message_too_deep_to_send_back_is_no_answer(endpoint):
    message = calls(("get_entities", {"urn": "other"})) | {"extra": json.loads("[" * 200 + "]" * 200)}
    investigate(endpoint, message, ends_with="not a chat completion")
