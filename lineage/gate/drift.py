"""Profiles now against those of the baseline. What a table has always done, such as growing, is no drift."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from lineage.core.observations import ColumnProfile, History, Profile
from lineage.core.probes import Probe
from lineage.core.reproduce import Figure, select_figure, show_figure, show_parents
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import WEEK, spoken
from lineage.core.urns import name_of
from lineage.gate.comparison import Comparison
from lineage.gate.differences import Difference
from lineage.gate.footprint import column_of
from lineage.gate.policy import Terms
from lineage.gate.result import FindingKind

# Fewer rise by chance too often.
TREND_POINTS = 5
# Floats put 0.15 - 0.05 just under 0.1.
SLACK = 1e-9
KEY = re.compile(r"(^|[_.])(id|key|sk|pk)$")

Breach = tuple[FindingKind, Figure, str, str, str]


class Drift:
    def __init__(self, comparison: Comparison) -> None:
        self.differences: list[Difference] = []
        self.gaps: list[Gap] = []
        # The assets and columns that had a profile on both sides.
        self.profiled: set[tuple[str, str]] = set()
        for before, now in comparison.kept():
            pairs = [(old, new) for old, new in comparison.histories(before, now) if old.profiles and new.profiles]
            # A probe is compared only with a probe: DataHub's profiler may sample, or read one partition.
            probed_then = comparison.before.probes(before.urn)
            probed_now = comparison.now.probes(now.urn)
            if probed_then and probed_now:
                self._compare(comparison, now.urn, _as_history(probed_then), _as_history(probed_now), probed_now[-1])
            elif pairs:
                old, new = max(pairs, key=lambda pair: pair[1].profiles[-1].at)
                self._compare(comparison, now.urn, old, new, None)

    def _compare(self, comparison: Comparison, urn: str, old: History, new: History, probe: Probe | None) -> None:
        def reproduce(column: str | None, at: int, figure: Figure) -> str:
            if probe and probe.sql:
                return select_figure(probe.sql, figure, column, None)
            return show_figure(new.urn, at, figure)

        def note(column: str | None, latest: Profile, breaches: Iterator[Breach]) -> None:
            name = name_of(urn) + (f".{column}" if column else "")
            self.differences += (
                Difference(
                    kind=kind,
                    asset=urn,
                    column=column,
                    certain=False,
                    summary=f"The {what} of {name} went from {expected} to {observed}",
                    source="probe" if probe else "datasetProfile",
                    observed=observed,
                    expected=expected,
                    reproduce=reproduce(column, latest.at, figure),
                    at=latest.at,
                )
                for kind, figure, what, expected, observed in breaches
            )

        if (latest := new.profiles[-1]).at < comparison.now.snapshot.at - WEEK:
            self.gaps.append(Gap(urn, f"Its latest profile is from {spoken(latest.at)}, so later drift is unknown."))
        note(None, latest, _rows(old.profiles, latest, comparison.terms))
        # Some recipes profile columns less often than they count rows.
        past, recent = ([one for one in history.profiles if one.columns] for history in (old, new))
        if not (past and recent):
            return
        series = [(one, {column.name: column for column in one.columns}) for one in past]
        read = {name for name in comparison.columns[urn] if comparison.was_read(column_of(urn, name))}
        for column in (one for one in recent[-1].columns if one.name in read and one.name in series[-1][1]):
            figures = _Figures([(one, found[column.name]) for one, found in series if column.name in found], recent[-1])
            if _comparable(figures.base, column):
                self.profiled.add((urn, column.name))
                note(column.name, recent[-1], figures.breaches(column, comparison.terms))


def unprofiled(snapshot: Snapshot) -> Difference:
    """For a model none of whose columns could be compared."""
    return Difference(
        kind="unprofiled",
        asset=snapshot.root,
        summary="No column that it reads is profiled both in its baseline and now, so bad values would go unseen",
        source="datasetProfile",
        observed="no column compared",
        expected="a profile or a probe",
        reproduce=show_parents(snapshot.root),
        at=snapshot.at,
    )


def _as_history(probes: Sequence[Probe]) -> History:
    profiles = [Profile(probe.at, probe.rows, probe.columns) for probe in probes]
    return History(probes[-1].asset, profiles=tuple(profiles))


def _comparable(old: ColumnProfile, new: ColumnProfile) -> bool:
    figures = ("null_share", "distinct", "mean", "min", "max")
    return any(getattr(old, name) is not None and getattr(new, name) is not None for name in figures)


def _rows(past: Sequence[Profile], latest: Profile, terms: Terms) -> Iterator[Breach]:
    counted = [(one.at, one.rows) for one in past if one.rows is not None]
    if counted and latest.rows is not None and _is_off(counted, latest.at, latest.rows, terms.row_count):
        yield "row_count", "rows", "row count", f"{counted[-1][1]:,}", f"{latest.rows:,}"


def _is_off(past: Sequence[tuple[int, float]], at: int, value: float, share: float) -> bool:
    base = past[-1][1]
    least = base * (1 - share)
    most = (base + _growth(past, at)) * (1 + share)
    return value != base and not least + SLACK < value < most - SLACK


def _growth(past: Sequence[tuple[int, float]], at: int) -> float:
    """How much a figure that has only ever risen will have risen since, at that pace."""
    rises = [after - before for (_, before), (_, after) in pairwise(past)]
    if len(past) < TREND_POINTS or min(rises) < 0 or sum(rise > 0 for rise in rises) * 2 < len(rises):
        return 0
    (start, first), (end, last) = past[0], past[-1]
    return max(0, (last - first) / (end - start) * (at - end))


class _Figures:
    """One column in the baseline's profiles."""

    def __init__(self, past: Sequence[tuple[Profile, ColumnProfile]], latest: Profile) -> None:
        self.past = past
        self.latest = latest
        self.rows, self.base = past[-1][0].rows, past[-1][1]

    def breaches(self, new: ColumnProfile, terms: Terms) -> Iterator[Breach]:
        old = self.base
        before = old.null_share
        after = new.null_share
        if before is not None and after is not None and after - before >= terms.null_rate - SLACK:
            yield "null_rate", "null_share", "null rate", f"{before:.1%}", f"{after:.1%}"
        if old.distinct is not None and new.distinct is not None and self._distinct_is_off(new.distinct, terms):
            yield "distinct_count", "distinct", "distinct count", f"{old.distinct:,}", f"{new.distinct:,}"
        if old.mean is not None and new.mean is not None and old.stdev is not None:
            room = max(terms.mean_shift * old.stdev * (1 - SLACK), SLACK * max(1, abs(old.mean)))
            if not -room < new.mean - old.mean < room + self._headroom(lambda one: one.mean):
                yield "mean_shift", "mean", "mean", f"{old.mean:,.6g} ± {old.stdev:,.6g}", f"{new.mean:,.6g}"
        lows = self._series(lambda one: one.min)
        highs = self._series(lambda one: one.max)
        if lows and highs and new.min is not None and new.max is not None:
            low = min(value for _, value in lows)
            high = max(value for _, value in highs)
            room = terms.range_broken * (high - low) + SLACK * max(1, abs(high))
            below = new.min < low - room or new.min < 0 <= low
            if below or new.max > high + room + self._headroom(lambda one: one.max):
                ranges = f"[{low:,.6g}, {high:,.6g}]", f"[{new.min:,.6g}, {new.max:,.6g}]"
                yield "range_broken", "min" if below else "max", "range", *ranges

    def _series(self, figure: Callable[[ColumnProfile], float | None]) -> list[tuple[int, float]]:
        return [(one.at, value) for one, column in self.past if (value := figure(column)) is not None]

    def _distinct_is_off(self, distinct: int, terms: Terms) -> bool:
        """A count that only follows the table's rows is the row count's news."""
        counts = self._series(lambda one: one.distinct)
        share = terms.distinct_count
        if not _is_off(counts, self.latest.at, distinct, share) or (distinct > counts[-1][1] and self._is_key()):
            return False
        rows = self.latest.rows
        return not (self.rows and rows) or _is_off(counts[-1:], 0, distinct * self.rows / rows, share)

    def _headroom(self, figure: Callable[[ColumnProfile], float | None]) -> float:
        """Ids may rise without limit. Anything else that always rose may go on, at up to twice its pace."""
        return float("inf") if self._is_key() else 2 * _growth(self._series(figure), self.latest.at)

    def _is_key(self) -> bool:
        """Named as one; or whole numbers, nearly all different, and close together."""
        old = self.base
        if KEY.search(old.name):
            return True
        if old.min is None or old.max is None or not (old.min.is_integer() and old.max.is_integer()):
            return False
        return bool(self.rows and old.distinct and old.distinct >= 0.9 * self.rows >= 0.3 * (old.max - old.min))
