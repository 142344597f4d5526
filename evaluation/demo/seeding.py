"""Filling a demo's home, in two steps. Either may be killed at any point, and both run on every start."""

import tempfile
import zlib
from pathlib import Path
from typing import Any

import msgspec

from evaluation.demo import low_revenue, null_rate, revenue, stale_data, streaming
from evaluation.demo.calendar import Calendar
from evaluation.demo.company import build_company
from evaluation.demo.policy_file import offer_policy
from evaluation.estate.records import Record


class Kept(msgspec.Struct):
    """demo-seed.json."""

    founded: int
    # The first start with a scenario, if the home is older than that.
    joined: dict[str, int] = {}
    people: dict[str, Any] = {}
    seeded: list[str] = []
    # The digest of the default policy that was last offered.
    policy: str = ""

    @classmethod
    def read(cls, home: Path, now: int) -> "Kept":
        path = home / "demo-seed.json"
        kept = msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls(now)
        kept.joined.setdefault("revenue", now)
        return kept

    def save(self, home: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=home, delete=False) as file:
            file.write(msgspec.json.encode(self))
        Path(file.name).replace(home / "demo-seed.json")


def furnish(home: Path, now: int) -> None:
    """The files. It needs no server, so it runs while those start."""
    kept = Kept.read(home, now)
    kept.save(home)
    low_revenue.furnish(home, Calendar(kept.founded, now))
    null_rate.furnish(home, Calendar(kept.founded, now))
    stale_data.fill_warehouses(home / "warehouses", Calendar(kept.founded, now))
    revenue.furnish(home, Calendar(kept.joined["revenue"], now))
    streaming.furnish(home, Calendar(kept.founded, now))
    kept.policy = offer_policy(home, kept.policy)
    kept.save(home)


def ingest(home: Path, now: int, catalog_url: str) -> dict[str, Any]:
    """One more ingestion. It must not undo a write-back, or what someone has changed by hand.

    Returns the scenarios and the gate's models, as demo.json lists them.
    """
    # The SDK takes a second to import, which `furnish` need not wait for.
    from evaluation.estate.emitting import emit

    kept = Kept.read(home, now)
    estate, scenarios = build_company(kept.founded, now, kept.joined)
    models = streaming.describe(estate, home)
    seen = set(kept.seeded)
    emit([record for record in estate.records if _key(record) not in seen], catalog_url)
    kept.seeded = list(map(_key, estate.records))
    kept.save(home)
    return {"scenarios": msgspec.to_builtins(scenarios), "models": models}


def _key(record: Record) -> str:
    aspect = record["aspectName"]
    value = record["aspect"]["json"]
    # Only ingestion writes this one, so an older home may take a new release's.
    edition = zlib.crc32(msgspec.json.encode(value)) if aspect == "datasetProperties" else value.get("timestampMillis")
    return f"{record['entityUrn']} {aspect} {edition}"
