"""Runs DataHub's own ingestion for each recipe in a JSON list. It patches sqlglot, so it needs its own process."""

import json
import sys

from datahub.ingestion.run.pipeline import Pipeline

if __name__ == "__main__":
    for recipe in json.load(sys.stdin):
        pipeline = Pipeline.create(recipe, no_progress=True)
        pipeline.run()
        pipeline.raise_from_status()
