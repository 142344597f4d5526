"""What a plan is about, and what that means when it is run or retried. `services.plans` lists them."""

from collections.abc import Callable

from msgspec import Struct

from approvals.actors import Actor
from approvals.models import Plan
from approvals.plans import Proposal
from incidents.models import Incident


class Subject(Struct, frozen=True, kw_only=True):
    """For one kind of plan. Each function is given the plan's incident, which is locked unless a page is asking."""

    # Why the plan no longer stands, or None. It reads only our own database.
    objection: Callable[[Incident, Plan], str | None]
    # The plan to propose in place of one that is retried. By default, the effects that did not land.
    again: Callable[[Actor, Incident, Plan], Proposal | None] = lambda actor, incident, plan: None
    started: Callable[[Incident, Plan], None] = lambda incident, plan: None
    # When the executor ends it, whatever its last state.
    finished: Callable[[Incident, Plan], None] = lambda incident, plan: None
