"""DataHub's profiles, as the figures that we keep of them."""

from math import isfinite
from sys import intern

from lineage.core.observations import ColumnProfile, Profile
from lineage.core.snapshot import Asset
from lineage.core.times import WEEK
from lineage.core.urns import column_name
from lineage.gateways.datahub.client import Json

# A postcode or a phone number looks like a number too.
NOT_NUMBERS = ("char", "text", "string", "date", "time")


def read_profiles(whole: list[Json], partitions: list[Json], asset: Asset) -> tuple[Profile, ...]:
    """A table and a partition of it are not comparable, so partitions count only once the whole is not profiled."""
    ends = [max((profile["timestampMillis"] for profile in series), default=0) for series in (whole, partitions)]
    unread = {
        one.name for one in asset.columns if one.sensitive or any(word in one.type.lower() for word in NOT_NUMBERS)
    }
    profiles = [
        _profile(one, None if asset.sensitive else unread)
        for one in (whole if ends[0] + WEEK >= ends[1] else partitions)
    ]
    return tuple(
        {profile.at: profile for profile in sorted(profiles, key=lambda one: (one.at, one.rows or 0))}.values()
    )


def _profile(profile: Json, unread: set[str] | None) -> Profile:
    """`unread` are the columns whose values stay out of the snapshot; None is all."""
    rows = profile.get("rowCount")
    fields = {intern(column_name(field["fieldPath"])): field for field in profile.get("fieldProfiles") or ()}
    columns = []
    for name, field in sorted(fields.items()):
        share = _number(field.get("nullProportion"))
        nulls = field.get("nullCount")
        if share is None and nulls is not None and rows:
            share = nulls / rows
        hidden = unread is None or name in unread
        values = () if hidden else (_number(field.get(figure)) for figure in ("mean", "stdev", "min", "max"))
        columns.append(ColumnProfile(name, share, field.get("uniqueCount"), *values))
    return Profile(profile["timestampMillis"], rows, tuple(columns))


def _number(text: str | float | None) -> float | None:
    try:
        return value if text is not None and isfinite(value := float(text)) and abs(value) < 1e100 else None
    except ValueError:
        return None
