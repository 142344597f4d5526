"""Filling a demo's home, in two steps: `create_files`, then `ingest`. Both run on every start, and survive a kill."""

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


class SeedState(msgspec.Struct):
    """What earlier starts did, as stored in demo-seed.json."""

    founded: int
    # Release 0.2.0 dated the revenue scenario here. A scenario that is not listed is dated from `founded`.
    joined: dict[str, int] = {}
    people: dict[str, Any] = {}
    # The keys of the records that the catalog has been sent.
    seeded: list[str] = []
    # The digest of the default policy that was last offered.
    policy: str = ""

    @classmethod
    def read(cls, home: Path, now: int) -> "SeedState":
        path = home / "demo-seed.json"
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls(now)

    def save(self, home: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=home, delete=False) as file:
            file.write(msgspec.json.encode(self))
        Path(file.name).replace(home / "demo-seed.json")


def create_files(home: Path, now: int) -> None:
    """Creates the warehouses, repositories and policy file. It needs no server, so it runs while those start."""
    state = SeedState.read(home, now)
    state.save(home)
    low_revenue.create_files(home, Calendar(state.founded, now))
    null_rate.create_files(home, Calendar(state.founded, now))
    stale_data.fill_warehouses(home / "warehouses", Calendar(state.founded, now))
    revenue.create_files(home, Calendar(state.joined.get("revenue", state.founded), now))
    streaming.create_files(home, Calendar(state.founded, now))
    state.policy = offer_policy(home, state.policy)
    state.save(home)


def ingest(home: Path, now: int, catalog_url: str) -> dict[str, Any]:
    """One more ingestion. It must not undo a write-back, or what someone has changed by hand.

    Returns the scenarios and the gate's models, as demo.json lists them.
    """
    # The SDK takes a second to import, which `create_files` need not wait for.
    from evaluation.estate.emitting import emit

    state = SeedState.read(home, now)
    estate, scenarios = build_company(state.founded, now, state.joined)
    models = streaming.describe(estate, home)
    already_sent = set(state.seeded)
    emit([record for record in estate.records if _key(record) not in already_sent], catalog_url)
    state.seeded = list(map(_key, estate.records))
    state.save(home)
    return {"scenarios": msgspec.to_builtins(scenarios), "models": models}


def _key(record: Record) -> str:
    """Identifies a record, so that it is sent only once."""
    aspect = record["aspectName"]
    value = record["aspect"]["json"]
    # Only ingestion writes datasetProperties, so it is safe to send again when its content changes.
    edition = zlib.crc32(msgspec.json.encode(value)) if aspect == "datasetProperties" else value.get("timestampMillis")
    return f"{record['entityUrn']} {aspect} {edition}"
