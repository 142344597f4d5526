"""Whether dbt's artifacts belong together and describe a real run. The command and the worker both use this."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from incidents.integrations.dbt.intake.artifacts import Criteria, Manifest, Metadata, Result, Results, Upload
from incidents.integrations.dbt.intake.repetition import check_repetition
from lineage.core.errors import InvalidInput

Outcome = Literal["passed", "failed", "warned", "skipped", "unknown"]

# Each file's name in its schema's address, and the versions that are known.
SCHEMAS = {"manifest": ("manifest", 9, 12), "run_results": ("run-results", 4, 6), "sources": ("sources", 3, 3)}
OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("success", "pass"), "passed"),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), "failed"),
    **dict.fromkeys(("skipped", "no-op", "reused"), "skipped"),
    "warn": "warned",
}
NODE_TYPES = ("model", "seed", "snapshot", "test", "source")
# These overwrite run_results.json with successes, having built and tested nothing.
NOT_RUNS = {"generate": "docs generate"} | {name: name for name in ("compile", "show", "clone", "run-operation")}


class Review(Struct, frozen=True):
    usable: dict[str, Results]
    # Why each of the other files is not.
    problems: list[str]
    notes: list[str]

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        return {f"{name}.json": dict(Counter(map(outcome, file.results))) for name, file in self.usable.items()}


def outcome(result: Result) -> Outcome:
    return OUTCOMES.get(result.status.casefold(), "unknown")


def review(upload: Upload) -> Review:
    """Raises InvalidInput if no file can be used. If only one is bad, the other is still read."""
    reviewed = Review({}, [], list(_check_version("manifest", upload.manifest.metadata)))
    for name, file in (("run_results", upload.run_results), ("sources", upload.sources)):
        if file is None:
            continue
        try:
            reviewed.notes.extend(
                [*_check_version(name, file.metadata), *_check_against_manifest(name, file, upload.manifest)]
            )
            reviewed.usable[name] = file
        except InvalidInput as error:
            reviewed.problems.append(str(error))
    if not reviewed.usable:
        raise InvalidInput(
            " ".join(reviewed.problems)
            or "There is neither run_results.json nor sources.json. Run `dbt build` or `dbt source freshness` first."
        )
    return reviewed


def _check_version(name: str, metadata: Metadata) -> Iterator[str]:
    schema, first, last = SCHEMAS[name]
    stated = re.search(r"/([\w-]{1,40})/v(\d{1,6})\b", metadata.dbt_schema_version[:200])
    if stated is None or stated[1] != schema:
        what = f"dbt's {stated[1]}" if stated else "of an unknown kind"
        raise InvalidInput(f"{name}.json is not dbt's {schema} file: its metadata says that it is {what}.")
    if not first <= (version := int(stated[2])) <= last:
        known, age = (last, "newer") if version > last else (first, "older")
        yield f"{name}.json is v{version}, {age} than Headwater knows. It was read as v{known}."


def _check_against_manifest(name: str, file: Results, manifest: Manifest) -> Iterator[str]:
    """Yields notes for the sender. Raises InvalidInput if the file cannot be used."""
    if command := NOT_RUNS.get(file.args.which or ""):
        raise InvalidInput(
            f"{name}.json was written by `dbt {command}`, which overwrote the results of the run. "
            "Send them before that command, or give it another --target-path."
        )
    check_repetition(name, file, manifest)
    ids = [result.unique_id for result in file.results if result.type in NODE_TYPES]
    yield from _check_nodes(name, ids, manifest)
    if unknown := sorted({result.status[:40] for result in file.results if outcome(result) == "unknown"}):
        yield f"{name}.json has statuses that Headwater does not know, which open nothing: {', '.join(unknown[:5])}."
    if name == "run_results" and not file.records_flags:
        yield (
            f"{name}.json is not from dbt Core, and would not show --empty or --sample. "
            "In a recall, its builds are no proof: the tables must be probed."
        )
    if name == "sources":
        yield from _check_for_unchecked_sources(ids, manifest)


def _check_nodes(name: str, ids: list[str], manifest: Manifest) -> Iterator[str]:
    """Compares nodes and not invocation ids, which may differ: every dbt command rewrites the manifest."""
    missing = [unique_id for unique_id in ids if manifest.node(unique_id) is None]
    if missing and len(missing) == len(ids):
        raise InvalidInput(
            f"{name}.json and manifest.json do not belong together: the manifest has none of its nodes, "
            f"such as {missing[0][:200]}. Send the files of one project's run."
        )
    if missing:
        yield f"manifest.json lacks {len(missing):,} of the nodes in {name}.json, such as {missing[0][:200]}."


def _check_for_unchecked_sources(ids: list[str], manifest: Manifest) -> Iterator[str]:
    with_rule = {key for key, source in manifest.sources.items() if source.freshness and _has_rule(source.freshness)}
    if absent := sorted(with_rule - set(ids)):
        yield (
            f"sources.json has no result for {len(absent):,} of the sources with a freshness rule, such as "
            f"{absent[0][:200]}. dbt leaves out those that it could not query, and those not selected."
        )


def _has_rule(criteria: Criteria) -> bool:
    return any(threshold and threshold.count is not None for threshold in (criteria.warn_after, criteria.error_after))
