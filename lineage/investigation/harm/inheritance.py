"""An asset that has no rows to measure, such as a chart, is ranked by the worst table upstream of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lineage.core.times import iso
from lineage.core.walk import Walk
from lineage.investigation.harm.result import Harm, unmeasured
from lineage.investigation.wording import table_name

NO_ROWS = "It is not a table in a listed warehouse."


def inherit_harm(
    urns: Sequence[str], parents: Mapping[str, Sequence[str]], of_tables: Mapping[str, Harm], at: int
) -> dict[str, Harm]:
    """Only the nearest tables count, because one further upstream may be wrong in columns that they do not pass on."""
    readers = defaultdict(list)
    for urn in parents.keys() - of_tables.keys():
        for parent in parents[urn]:
            readers[parent].append(urn)
    wrong = [urn for urn, harm in of_tables.items() if harm.state == "wrong"]
    harms: dict[str, Harm] = {}
    for table in sorted(wrong, key=lambda urn: (-of_tables[urn].weight, urn)):
        harm = _from_parent(table, of_tables[table], at)
        for reader in Walk([table], readers.__getitem__).visited:
            harms.setdefault(reader, harm)
    without_parent = unmeasured(NO_ROWS, at)
    return {urn: harms.get(urn, without_parent) for urn in urns}


def _from_parent(parent: str, parent_harm: Harm, at: int) -> Harm:
    parent_summary = parent_harm.summary
    if parent_summary.startswith("The "):
        parent_summary = "the " + parent_summary.removeprefix("The ")
    summary = f"Not measured itself. It is made from {table_name(parent)}, where {parent_summary}"
    return replace(parent_harm, state="inherited", summary=summary, at=iso(at), parent=parent, reproduce="")
