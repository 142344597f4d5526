"""`python -m evaluation.demo HOME` seeds the demo, and prints its logins and scenarios as JSON."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import django
import msgspec

from evaluation.demo import stale_data
from evaluation.demo.calendar import Calendar
from evaluation.demo.company import build_company
from evaluation.emitting import emit
from lineage.gateways.datahub.settings import CatalogSettings


def seed(home: Path) -> dict[str, Any]:
    path, now = home / "demo-seed.json", time.time_ns() // 1_000_000
    if path.exists():
        kept = json.loads(path.read_text())
    else:
        django.setup()
        # Models load only once Django is set up.
        from evaluation.demo.people import create_people

        kept = {"founded": now, "people": create_people(), "seeded": []}
        _save(path, kept)
    stale_data.fill_warehouses(home / "warehouses", Calendar(kept["founded"], now))
    if not (policy := home / "headwater.yaml").exists():
        policy.write_text(stale_data.POLICY)
    estate, scenarios = build_company(kept["founded"], now)
    # A later start is one more ingestion. It must not undo a write-back, or what someone has changed by hand.
    seen = set(kept["seeded"])
    keys = [
        f"{record['entityUrn']} {record['aspectName']} {record['aspect']['json'].get('timestampMillis')}"
        for record in estate.records
    ]
    fresh = [record for key, record in zip(keys, estate.records, strict=True) if key not in seen]
    emit(fresh, CatalogSettings.for_reading().url)
    _save(path, {**kept, "seeded": keys})
    return {**kept["people"], "scenarios": msgspec.to_builtins(scenarios)}


def _save(path: Path, content: object) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(content, file)
    Path(file.name).replace(path)


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "headwater.settings")
    print(json.dumps(seed(Path(sys.argv[1]))))
