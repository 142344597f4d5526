"""The one type in which every claim is cited."""

import msgspec


class Evidence(msgspec.Struct, frozen=True, gc=False):
    asset: str
    source: str
    field: str
    observed: str
    expected: str
    reproduce: str
    summary: str
    at: str
    url: str | None = None
