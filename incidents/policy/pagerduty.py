"""The `routing.pagerduty` section of the policy file."""

from lineage.core.limits import Section


class PagerDutyPolicy(Section, frozen=True):
    pass
