"""Refuses results that would have us copy or parse the same text again and again. It needs no Django."""

from functools import cache, partial

from incidents.integrations.dbt.intake.artifacts import MAX_FREE_FORM_BYTES, Manifest, Results
from lineage.core.errors import InvalidInput

# dbt writes one result for each node.
MAX_REPEATED_RESULTS = 100
# Each result's alert and records repeat the names of its run and its table. Real ones take about 200 characters.
SHARED_TEXT_PER_RESULT = 1000
SPARE_SHARED_TEXT = 10 * 2**20


def check_repetition(name: str, file: Results, manifest: Manifest) -> None:
    repeats = len(file.results) - len({result.unique_id for result in file.results})
    if repeats > MAX_REPEATED_RESULTS:
        raise InvalidInput(f"{name}.json has {repeats:,} results for nodes that already have one.")
    shared = len(file.results) * _size_of_run(file, manifest) + _size_of_tables(file, manifest)
    if shared > SPARE_SHARED_TEXT + SHARED_TEXT_PER_RESULT * len(file.results):
        raise InvalidInput(
            f"The names, tags and flags that the results in {name}.json share are too long: "
            f"{shared // len(file.results):,} characters for each result."
        )


def _size_of_run(file: Results, manifest: Manifest) -> int:
    names = (
        file.metadata.invocation_id,
        file.metadata.dbt_version,
        file.args.target,
        manifest.metadata.project_name,
        manifest.metadata.adapter_type,
    )
    # A larger flag is never parsed.
    flags = [flag for flag in (file.args.sample, file.args.event_time_start) if len(flag) <= MAX_FREE_FORM_BYTES]
    return sum(len(name or "") for name in names) + sum(map(len, flags))


def _size_of_tables(file: Results, manifest: Manifest) -> int:
    """Counts the longest table that each result may be about, since finding the right one is costly too."""
    size_of_table = cache(partial(_size_of_table, manifest))
    size = 0
    seen: set[str] = set()
    for result in file.results:
        if node := manifest.node(result.unique_id):
            tables = {node.attached_node or "", *node.parents}
            # A node's own names can be long, as a test's are, and cost nothing more unless its result is repeated.
            if result.unique_id in seen:
                tables.add(result.unique_id)
            seen.add(result.unique_id)
            size += max(map(size_of_table, tables))
    return size


def _size_of_table(manifest: Manifest, unique_id: str) -> int:
    node = manifest.node(unique_id)
    if node is None:
        return 0
    tags = ",".join(node.tags or ())
    return len(node.table) + len(node.name) + len(node.source_name or "") + len(tags)
