"""What a signal's module says about its kind of fault, in a constant named DECLARATION."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

import msgspec

from lineage.core.kinds import Kind
from lineage.signals.signal import Signal
from lineage.signals.subject import Subject

Detector = Callable[[Subject], Iterable[Signal]]
# What must lie between two assets for a fault in one to explain a fault in the other: any lineage path, a join, or a
# filter or join on the faulty column.
Needs = Literal["path", "join", "predicate"]


class Declaration(msgspec.Struct, frozen=True, kw_only=True):
    """With the defaults, a signal can be blamed, but cannot make an asset `healthy` or release a hold."""

    # What the fault spoils. `timing`: the data is late. `rows`: whole rows, and so every column of every reader.
    # `column`: only the column that the anomaly names, if it names one.
    concerns: Literal["timing", "rows", "column"]
    detectors: tuple[Detector, ...] = ()
    # The other kinds that it can cause downstream, and that can cause it. Every kind explains itself.
    explains: Mapping[Kind, Needs] = {}
    explained_by: Mapping[Kind, Needs] = {}
    # If not, its anomalies are shown only as context.
    can_be_cause: bool = True
    # `record`: something happened, so it stays a cause even if the rows look sound. `statistic`: a figure moved, which
    # an investigation of the rows can overrule. `other`: neither rule applies.
    basis: Literal["record", "statistic", "other"] = "record"
    # Whether its `ok` is evidence that the asset's data is good.
    ok_shows_health: bool = False
    # Whether a recall rechecks it, and accepts a check that passes again as proof that such a fault is gone.
    is_used_in_proof: bool = False
