"""The `routing.slack` section of the policy file."""

from lineage.core.limits import Section


class SlackPolicy(Section, frozen=True):
    pass
