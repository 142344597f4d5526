"""`python -m evaluation.demo files HOME` makes the demo's files.

`python -m evaluation.demo seed HOME` then fills the database and the catalog, and prints logins and scenarios as JSON.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import django

from evaluation.demo.seeding import SeedState, create_files, ingest
from lineage.core import times
from lineage.gateways.datahub.settings import CatalogSettings


def seed(home: Path, now: int) -> dict[str, Any]:
    state = SeedState.read(home, now)
    if not state.people:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "headwater.settings")
        django.setup()
        # Models load only once Django is set up.
        from evaluation.demo.people import create_people

        state.people = create_people()
        state.save(home)
    return {**state.people, **ingest(home, now, CatalogSettings.for_reading().url)}


if __name__ == "__main__":
    step = sys.argv[1]
    folder = Path(sys.argv[2])
    started = times.now()
    if step == "seed":
        print(json.dumps(seed(folder, started)))
    else:
        create_files(folder, started)
