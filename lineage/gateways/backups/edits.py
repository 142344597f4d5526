"""What a restore does about one fault. The only rows that it deletes outright are surplus copies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from math import gcd
from pathlib import Path
from typing import NamedTuple

from lineage.gateways.backups.erasures import erased_among
from lineage.gateways.backups.scopes import Comparison, Row, Scope, by_key, read_rows
from lineage.gateways.backups.table import Edit, OpenTable
from lineage.gateways.backups.value_repairs import mend_values

# A day with fewer distinct rows than this is taken to have been loaded twice at most.
MIN_GROUPS_PER_DAY = 3


class _Record(NamedTuple):
    """The rows that share one key."""

    # How many of them are not suspect rows written since the snapshot.
    old_rows: int
    # The others, in groups of identical rows.
    new_versions: list[list[Row]]


def edit_for(table: OpenTable, current: Path | None, saved: Path, scope: Scope) -> Edit:
    """`current` has the rows to repair, if they are not the table's own."""
    comparison = Comparison(table, current, saved, scope)
    edit = Edit()
    if scope.fault == "duplicates":
        _discard_surplus(comparison, edit)
    if scope.fault == "values":
        mend_values(comparison, edit)
    if scope.fault == "missing" or (scope.vanished and scope.key):
        _bring_back(comparison, edit)
    return edit


def _bring_back(comparison: Comparison, edit: Edit) -> None:
    """Restores the rows that the fault lost, but not those that were updated or erased on purpose."""
    scope = comparison.scope
    gone = _gone_by_key(comparison) if scope.key else comparison.removed
    lost = [row for row in gone if row.is_suspect]
    elsewhere = [row for row in gone if not row.is_suspect]
    if scope.key:
        edit.rows_deleted += len(elsewhere)
    else:
        lost = _leave_rewritten_days(comparison, lost, edit)
    erased = erased_among(comparison, lost, elsewhere)
    restored_days = set()
    for row in lost:
        if row.hash in erased:
            edit.rows_deleted += 1
        else:
            edit.bring_back[row.hash] += 1
            restored_days.add(row.day)
    if scope.fault == "missing":
        edit.days_left.update(set(scope.days) - restored_days)


def _gone_by_key(comparison: Comparison) -> list[Row]:
    """A row whose key is still in the table was updated, not lost."""
    still_present = {row.key for row in comparison.removed}.intersection(row.key for row in comparison.current_rows())
    return [row for row in comparison.removed if row.key not in still_present]


def _leave_rewritten_days(comparison: Comparison, lost: Sequence[Row], edit: Edit) -> list[Row]:
    """Without a key, a new row of the same day may be the lost one, updated. Returns the rows of the other days."""
    rewritten_days = {row.day for row in comparison.added}
    edit.leave(row.day for row in lost if row.day in rewritten_days)
    return [row for row in lost if row.day not in rewritten_days]


def _discard_surplus(comparison: Comparison, edit: Edit) -> None:
    """Discards a row only if it was written since the snapshot, and has the same values as a row that stays."""
    scope = comparison.scope
    added = by_key(row for row in comparison.added if row.is_suspect)
    current = by_key(row for row in comparison.current_rows() if row.key in added)
    sound_rows_repeat = _has_repeated_keys(read_rows(comparison.table, comparison.saved, scope))
    # Where sound rows can be identical, one with an id of its own may be a true row and not a copy.
    ignored_ids = () if sound_rows_repeat else scope.new_ids

    records = []
    for key, new_rows in added.items():
        old_rows = list((Counter(current[key]) - Counter(new_rows)).elements())
        versions = _discard_copies_of(old_rows, new_rows, scope, ignored_ids, edit)
        records.append(_Record(len(old_rows), versions))

    loads_by_day = _loads_by_day(copies for record in records for copies in record.new_versions)

    def times_loaded(copies: Sequence[Row]) -> int:
        if sound_rows_repeat:
            return 1
        return len(copies) if scope.has_row_ids else loads_by_day[copies[0].day]

    for record in records:
        _discard_repeated_loads(record, times_loaded, edit)


def _discard_copies_of(
    old_rows: Sequence[Row], new_rows: Sequence[Row], scope: Scope, ignored_ids: Collection[str], edit: Edit
) -> list[list[Row]]:
    """Discards the new rows that copy an old one. Returns the rest, in groups of identical rows, earliest load first.

    Ids are ignored only here: a copy under a new id can be told from its original only if the original is old.
    """
    originals = {_values_without(row, scope, ignored_ids) for row in old_rows}
    groups = defaultdict(list)
    for row in sorted(new_rows, key=lambda row: (row.loaded, row.hash)):
        if _values_without(row, scope, ignored_ids) in originals:
            edit.discard[row.hash] += 1
        else:
            groups[row.values].append(row)
    return list(groups.values())


def _discard_repeated_loads(record: _Record, times_loaded: Callable[[Sequence[Row]], int], edit: Edit) -> None:
    """Keeps the first load of each version. If the key then still has several rows, reports them as left."""
    kept: list[Row] = []
    for copies in record.new_versions:
        true_rows = len(copies) // times_loaded(copies)
        kept += copies[:true_rows]
        edit.discard.update(row.hash for row in copies[true_rows:])
    # Rows that are still identical once the repeated load is gone were identical in the source.
    is_one_new_version = record.old_rows == 0 and len(record.new_versions) == 1
    is_settled = is_one_new_version and times_loaded(record.new_versions[0]) > 1
    if record.old_rows + len(kept) > 1 and not is_settled:
        edit.leave(row.day for row in kept)


def _loads_by_day(groups: Iterable[Sequence[Row]]) -> dict[str, int]:
    """How many times each day was loaded whole, from its groups of identical rows. A day doubled in part gives 1."""
    sizes = defaultdict(list)
    for copies in groups:
        for day in {row.day for row in copies}:
            sizes[day].append(len(copies))
    loads = {}
    for day, counts in sizes.items():
        common = gcd(*counts)
        # Four copies of a day's only row may be two true rows, loaded twice.
        loads[day] = common if len(counts) >= MIN_GROUPS_PER_DAY else gcd(common, 2)
    return loads


def _values_without(row: Row, scope: Scope, columns: Collection[str]) -> tuple[str | None, ...]:
    return tuple(value for name, value in zip(scope.compared, row.values, strict=True) if name not in columns)


def _has_repeated_keys(rows: Iterable[Row]) -> bool:
    seen = set()
    for row in rows:
        if row.key in seen:
            return True
        seen.add(row.key)
    return False
