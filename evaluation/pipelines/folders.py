"""A built case as files, which a later run can use again."""

import hashlib
from functools import cache
from pathlib import Path

import duckdb
import msgspec

from evaluation.pipelines.cases import build_case
from evaluation.pipelines.catalog import PLATFORM
from evaluation.pipelines.recipes import Recipe
from lineage.core.errors import InvalidInput

CATALOG = "catalog.json"
POLICY = "headwater.yaml"
QUESTION = "question.json"
KEY = "key.json"
STAMP = "built-by.txt"
# A change to one of these leaves the cases as they are.
ONLY_GRADING = ("__init__.py", "report.py", "runner.py")


def build_or_reuse_case(recipe: Recipe, parent: Path) -> Path:
    """The case's folder. It is built unless this very code has built it before."""
    folder = parent / f"{recipe.seed}-{recipe.number:04}"
    stamp = folder / STAMP
    try:
        if stamp.exists() and stamp.read_text() == _builder_digest():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        warehouse = folder / f"{recipe.project}.duckdb"
        for stale in (stamp, warehouse, folder / f"{warehouse.name}.wal"):
            stale.unlink(missing_ok=True)
        case = build_case(recipe, warehouse)
        policy = {"warehouses": [{"platform": PLATFORM, "url": f"duckdb:///{warehouse.name}"}]}
        (folder / POLICY).write_bytes(msgspec.yaml.encode(policy))
        (folder / CATALOG).write_bytes(msgspec.json.encode(case.records))
        (folder / QUESTION).write_bytes(msgspec.json.format(msgspec.json.encode(case.question)))
        (folder / KEY).write_bytes(msgspec.json.format(msgspec.json.encode(case.key)))
        # Last, so that a case that was cut short is built again.
        stamp.write_text(_builder_digest())
    except OSError as error:
        raise InvalidInput(f"Cannot keep cases in {parent}: {error.strerror}.") from error
    return folder


@cache
def _builder_digest() -> str:
    digest = hashlib.sha256(duckdb.__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".sql", ".yml") and path.name not in ONLY_GRADING:
            digest.update(path.read_bytes())
    return digest.hexdigest()
