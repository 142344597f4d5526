"""The `routing.pagerduty` section of the policy file."""

from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section


class PagerDutyPolicy(Section, frozen=True):
    from_email: Annotated[
        str,
        Meta(
            pattern=r"^([!-?A-~]+@[!-?A-~]+)?$",
            description="The PagerDuty user in whose name notes and updates are made. An account's API key needs one.",
        ),
    ] = ""
    approve_by_note: Annotated[
        bool,
        Meta(description="Linked users may decide `publish` plans by a note. An account's API key can forge one."),
    ] = False
