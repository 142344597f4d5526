"""The one type in which every claim is cited."""

import msgspec


class Evidence(msgspec.Struct, frozen=True, gc=False):
    asset: str
    # Where it was read: one of DataHub's aspects, or a word such as `probe` or `alert`.
    source: str
    field: str
    observed: str
    expected: str
    # A command or a query that shows the observed value.
    reproduce: str
    summary: str
    at: str
    url: str | None = None


class Recomputation(msgspec.Struct, frozen=True, kw_only=True):
    """A table against what its own SQL makes of its inputs, as they were stored at `at`."""

    at: int
    agrees: bool
    evidence: Evidence
    # It has too many or too few rows on days that are long over, which lagging behind its inputs cannot explain.
    is_far_off: bool = False
