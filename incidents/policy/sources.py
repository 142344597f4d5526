"""The `routing.sources` section of the policy file."""

from lineage.core.limits import Section


class SourcesPolicy(Section, frozen=True):
    pass
