"""What the handlers of effects share during one attempt at a plan."""

from incidents.integrations.datahub.effects.writer import Writer
from incidents.policy import Policy, load_policy
from lineage.core.errors import InvalidInput


class SendContext:
    def __init__(self) -> None:
        try:
            self.policy = load_policy()
        except InvalidInput:
            # Handlers take their timeouts from it. A mistake in today's file must not hold up an approved plan.
            self.policy = Policy()
        self._datahub: Writer | None = None

    @property
    def datahub(self) -> Writer:
        """Connects on first use, so that a missing setting fails the plan, where people can see it."""
        if self._datahub is None:
            self._datahub = Writer(self.policy.limits)
        return self._datahub

    def close(self) -> None:
        if self._datahub is not None:
            self._datahub.close()
