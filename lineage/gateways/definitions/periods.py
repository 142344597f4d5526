"""Groups the recorded versions of a table's SQL into periods in which it was not edited."""

import re
from collections.abc import Iterable

import msgspec

from lineage.core.snapshot import Asset
from lineage.core.times import DAY, iso
from lineage.fixes.compiled import normalized_words
from lineage.fixes.merging import words
from lineage.gateways.definitions.compiler import dialect_for, reads_table
from lineage.gateways.definitions.versions import SqlVersion

# Jinja whose value differs from one run to the next.
VARIES_BY_RUN = re.compile(r"run_started_at|invocation_id|modules\.datetime|microbatch|run_query|statement\s*\(")
DATE = re.compile(r"'(\d{4}-\d\d-\d\d)[^']*'")
UUID = re.compile(r"'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}'")
# A date this close to a run is taken for the run's own, such as a scheduler passes in.
RECENT_DAYS = 3


class Period(msgspec.Struct):
    """A time without an edit. `sql` is compiled; where it is empty, `problem` says why."""

    versions: list[SqlVersion]
    sql: str = ""
    problem: str = ""

    @property
    def newest(self) -> SqlVersion:
        """The last to be seen, of those that have compiled SQL if any has."""
        return max(reversed(self.versions), key=lambda version: (bool(version.sql), version.last_seen))

    @property
    def template(self) -> str:
        return self.newest.template

    @property
    def first_seen(self) -> int:
        return self.versions[0].first_seen

    @property
    def last_seen(self) -> int:
        return max(version.last_seen for version in self.versions)


def periods_of(asset: Asset, versions: Iterable[SqlVersion]) -> list[Period]:
    """Oldest first. The versions are of one source."""
    periods: list[Period] = []
    for version in sorted(
        versions, key=lambda version: (version.first_seen, version.origin != "catalog", version.last_seen, version.sql)
    ):
        if periods and not any(_is_edited(asset, earlier, version) for earlier in periods[-1].versions):
            periods[-1].versions.append(version)
        else:
            periods.append(Period([version]))
    for period in periods:
        period.problem = period.newest.problem
        period.sql = "" if period.problem else period.newest.sql
    return periods


def _is_edited(asset: Asset, older: SqlVersion, newer: SqlVersion) -> bool:
    if (older.sql, older.template) == (newer.sql, newer.template):
        return False
    dialect = dialect_for(asset)
    has_same_template = bool(older.template) and words(older.template) == words(newer.template)
    if not (older.sql and newer.sql):
        return not has_same_template
    if not has_same_template:
        return normalized_words(older.sql, dialect) != normalized_words(newer.sql, dialect)
    return _has_macro_or_variable_changed(asset, older, newer)


def _has_macro_or_variable_changed(asset: Asset, older: SqlVersion, newer: SqlVersion) -> bool:
    """For two compilations of one template. A different dbt target changes only the schemas, and is no edit."""
    dialect = dialect_for(asset)
    old = _words_without_run_values(older, dialect)
    new = _words_without_run_values(newer, dialect)
    if old == new:
        return False
    if "is_incremental" not in newer.template:
        return True
    # One may be compiled for a full refresh, and the other for an incremental run. That is no edit.
    reads_itself = [reads_table(version.sql, asset, dialect) for version in (older, newer)]
    if any(reads_itself):
        return all(reads_itself)
    return not (_is_subsequence(old, new) or _is_subsequence(new, old))


def _words_without_run_values(version: SqlVersion, dialect: str | None) -> list[str]:
    """Without the values that each run fills in afresh."""
    runs = (version.first_seen, version.last_seen)
    recent = {iso(at - days * DAY)[:10] for at in runs for days in range(-1, RECENT_DAYS + 1)}
    varies = bool(VARIES_BY_RUN.search(version.template))
    kept = []
    for word in normalized_words(version.sql, dialect, schemas=False):
        date = DATE.fullmatch(word)
        is_of_the_run = UUID.fullmatch(word) or (date and (varies or date[1] in recent))
        kept.append("?" if is_of_the_run else word)
    return kept


def _is_subsequence(shorter: list[str], longer: list[str]) -> bool:
    remaining = iter(longer)
    return all(word in remaining for word in shorter)
