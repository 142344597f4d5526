"""The `routing.slack` section of the policy file."""

from typing import Annotated

from msgspec import Meta

from approvals.policy import Kind
from lineage.core.limits import Section


class SlackPolicy(Section, frozen=True):
    workspaces: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^[TE][A-Z0-9]+$")], ...],
        Meta(description="Ids of your other workspaces, whose people count as those of the app's own."),
    ] = ()
    web_only: Annotated[tuple[Kind, ...], Meta(description="Kinds of plan that cannot be decided in Slack.")] = ()
