"""The `assistants` section of the policy file. It has no effect unless LLM_BASE_URL is set."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from incidents.policy.environment import setting
from lineage.core.limits import Section

# Three of these must fit into the time after which a worker counts as hung.
MAX_WAIT = timedelta(minutes=4)


class AssistantsPolicy(Section, frozen=True):
    narration: Annotated[bool, Meta(description="Retell the finished diagnosis.")] = True
    actions: Annotated[bool, Meta(description="Draft an action for each owner in the blast radius.")] = True
    investigator: Annotated[bool, Meta(description="Add context with DataHub's read-only MCP tools.")] = True
    fixes: Annotated[bool, Meta(description="Ask for a fix where none was drafted. This sends the SQL file.")] = True
    timeout: Annotated[timedelta, Meta(description="For one whole answer. At most 4m.")] = timedelta(seconds=60)
    answer_tokens: Annotated[int, Meta(ge=16, le=100_000, description="A longer answer is dropped.")] = 4000
    daily_requests: Annotated[int, Meta(ge=0, description="For each UTC day. Then templates stand in.")] = 500
    owners: Annotated[int, Meta(ge=1, le=50, description="Further owners get a template's action.")] = 8
    tool_calls: Annotated[int, Meta(ge=1, le=20, description="For one investigation, refused ones included.")] = 4
    tool_bytes: Annotated[int, Meta(ge=100, description="Of tools' results, for one investigation.")] = 12_000
    investigation_time: Annotated[timedelta, Meta(description="At most 4m.")] = timedelta(minutes=2)
    sql_bytes: Annotated[int, Meta(ge=1, description="A larger SQL file is not sent.")] = 10_000

    def __post_init__(self) -> None:
        for name in ("timeout", "investigation_time"):
            if not timedelta() < getattr(self, name) <= MAX_WAIT:
                raise ValueError(f"{name} must be above 0 and at most 4m")

    @property
    def writes_prose(self) -> bool:
        return self.narration or self.actions or self.investigator


def has_model() -> bool:
    return bool(setting("LLM_BASE_URL"))
