"""What a page needs to draw a diagnosis. These are stored, and drawn again when FORMAT is raised."""

import hashlib
from typing import Literal, get_args

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.observations import Value
from lineage.signals.plots import Plot

FORMAT = 1

# In order of interest.
Role = Literal["cause", "symptom", "path", "rejected", "affected", "possible", "unknown", "ok"]
ROLES: tuple[Role, ...] = get_args(Role)
Side = Literal["upstream", "downstream"]
LinkKind = Literal["path", "affected", "possible", "plain"]


class Reading(Value, frozen=True):
    """What the diagnosis makes of one asset."""

    role: Role
    # A few words for its box, and whole sentences for its details.
    note: str
    reasons: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    # The evidence is of good signals, not of anomalies.
    fine: bool = False
    # A label to show in place of its role's name.
    word: str = ""


class Node(Value, frozen=True, kw_only=True):
    urn: str
    reading: Reading
    owners: tuple[str, ...] = ()
    folded: bool = False
    side: Side = "upstream"
    # The next node on the way to the cause's path, and how many steps away that path is.
    via: str = ""
    depth: int = 0
    # By side and role, how many assets behind it are counted but not kept.
    beyond: tuple[tuple[Side, Role, int], ...] = ()


class Link(Value, frozen=True):
    upstream: str
    downstream: str
    kind: LinkKind = "plain"
    # How many assets lie between them.
    skipped: int = 0


class Picture(msgspec.Struct, frozen=True, kw_only=True):
    root: str
    # The most important first.
    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    # By the key of their evidence.
    plots: dict[str, Plot]
    # Whether the walk in each direction reached its end. None if there is no blast radius.
    upstream_complete: bool
    downstream_complete: bool | None
    spared: int = 0


def key_of(value: str | Evidence) -> str:
    """Short, and safe in an address or a selector."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
