"""How a kind of plan is declared: what it is about, when it may still run, and what follows from it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from django.db.models import Model
from msgspec import Struct

from approvals.actors import Actor
from approvals.models import Plan
from approvals.plans import Proposal
from approvals.policy import Kind

Owner = TypeVar("Owner", bound=Model)


class PlanKind(Struct, Generic[Owner], frozen=True, kw_only=True):
    """Each is listed in `incidents.registry`.

    Its functions are given the row that owns the plan, which is locked unless a page is asking.
    """

    # Selects the rule in the policy file that says who must approve. Several features can share one, such as `publish`.
    kind: Kind
    # The plan's subject is `PREFIX:ID`, perhaps followed by `/more`. ID is that of the owner's row in `owner_table`.
    subject_prefix: str
    owner_table: type[Owner]
    # Why the plan may no longer run, or None. It reads only our own database.
    objection: Callable[[Owner, Plan], str | None]
    # The plan to propose in place of one that is retried. By default, the effects that were not applied.
    again: Callable[[Actor, Owner, Plan], Proposal | None] = lambda actor, owner, plan: None
    started: Callable[[Owner, Plan], None] = lambda owner, plan: None
    # Called when the executor ends it, whatever its last state.
    finished: Callable[[Owner, Plan], None] = lambda owner, plan: None
    # Whether pages show it as a step of the incident's recall.
    part_of_recall: bool = False
    # Whether its owner's page asks for a retry after it failed, expired or was rejected.
    prompts_retry: bool = True
