"""Parses DataHub's dataset profiles into the figures that we keep."""

from math import isfinite
from sys import intern

from lineage.core.observations import ColumnProfile, Profile
from lineage.core.snapshot import Asset
from lineage.core.times import WEEK
from lineage.core.urns import column_name
from lineage.gateways.datahub.client import Json

# Columns of these types get no mean, minimum or maximum: a postcode or a phone number looks like a number too.
NON_NUMERIC_TYPES = ("char", "text", "string", "date", "time")


def read_profiles(whole: list[Json], partitions: list[Json], asset: Asset) -> tuple[Profile, ...]:
    """Profiles of a table and of its partitions are not comparable, so only one series is used.

    That is the whole table's, unless it ended more than a week before the partitions'.
    """
    series = whole if _last_profiled_at(whole) + WEEK >= _last_profiled_at(partitions) else partitions
    hidden_columns = None if asset.sensitive else _hidden_columns(asset)
    profiles = [_parse_profile(profile, hidden_columns) for profile in series]
    profiles.sort(key=lambda profile: (profile.at, profile.rows or 0))
    # Of several at one instant, the one with the most rows is kept.
    return tuple({profile.at: profile for profile in profiles}.values())


def _last_profiled_at(series: list[Json]) -> int:
    return max((profile["timestampMillis"] for profile in series), default=0)


def _hidden_columns(asset: Asset) -> set[str]:
    return {
        column.name
        for column in asset.columns
        if column.sensitive or any(word in column.type.lower() for word in NON_NUMERIC_TYPES)
    }


def _parse_profile(profile: Json, hidden_columns: set[str] | None) -> Profile:
    """`hidden_columns` are the columns whose values stay out of the snapshot; None is all."""
    rows = profile.get("rowCount")
    fields = {intern(column_name(field["fieldPath"])): field for field in profile.get("fieldProfiles") or ()}
    columns = []
    for name, field in sorted(fields.items()):
        null_rate = _parse_number(field.get("nullProportion"))
        nulls = field.get("nullCount")
        if null_rate is None and nulls is not None and rows:
            null_rate = nulls / rows
        is_hidden = hidden_columns is None or name in hidden_columns
        values = () if is_hidden else (_parse_number(field.get(figure)) for figure in ("mean", "stdev", "min", "max"))
        columns.append(ColumnProfile(name, null_rate, field.get("uniqueCount"), *values))
    return Profile(profile["timestampMillis"], rows, tuple(columns))


def _parse_number(text: str | float | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text)
    except ValueError:
        return None
    return value if isfinite(value) and abs(value) < 1e100 else None
