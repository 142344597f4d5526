"""From an OpenLineage dataset to its names in DataHub, as DataHub's own OpenLineage endpoint makes them."""

from collections.abc import Iterator
from typing import NamedTuple

from incidents.integrations.openlineage.intake.events import Dataset
from incidents.policy.sources import Namespace, OpenLineagePolicy
from lineage.core.urns import PLATFORM, encode_name

PLATFORMS = {"awsathena": "athena", "sqlserver": "mssql"}
FILE_SYSTEMS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "abs"),
    **{name: name for name in ("dbfs", "file")},
}

MAX_SYMLINKS = 3


class Location(NamedTuple):
    namespace: str
    platform: str
    name: str


def dataset_names(dataset: Dataset, policy: OpenLineagePolicy) -> tuple[str, ...]:
    """To try in order: URNs, then the tables' qualified names, which find them under any instance or environment."""
    urns = []
    tables = []
    for namespace, platform, name in (*_symlinked_tables(dataset), _own_location(dataset)):
        rule = policy.namespaces.get(namespace) or Namespace()
        stored = ".".join(filter(None, (rule.instance, name)))
        parts = (PLATFORM + (rule.platform or platform), stored, (rule.environment or policy.environment).upper())
        urns.append(f"urn:li:dataset:({','.join(map(encode_name, parts))})")
        # A bare `orders` could be any table. And if the policy maps the namespace, only its URN is tried.
        if "." in name and "/" not in name and namespace not in policy.namespaces:
            tables.append(name)
    return tuple(dict.fromkeys([*urns, *tables]))


def _symlinked_tables(dataset: Dataset) -> Iterator[Location]:
    """The last symlink comes first, because that is the one that DataHub uses."""
    symlinks = dataset.facets and dataset.facets.symlinks and dataset.facets.symlinks.identifiers
    tables = [symlink for symlink in reversed(symlinks or ()) if symlink.type == "TABLE" and symlink.name]
    for table in tables[:MAX_SYMLINKS]:
        name = table.name.removeprefix("table/").replace("/", ".") if table.name.startswith("table/") else table.name
        platform = "glue" if table.namespace.startswith(("aws:glue:", "arn:aws:glue:")) else "hive"
        yield Location(table.namespace, platform, name)


def _own_location(dataset: Dataset) -> Location:
    scheme, separator, host = dataset.namespace.partition("://")
    if not separator:
        return Location(dataset.namespace, scheme, dataset.name)
    if platform := FILE_SYSTEMS.get(scheme):
        slash = "" if dataset.namespace.endswith("/") or dataset.name.startswith("/") else "/"
        path = f"{host}{slash}{dataset.name}".rstrip("/")
        return Location(dataset.namespace, platform, path if platform == "file" else path.removeprefix("/"))
    return Location(dataset.namespace, PLATFORMS.get(scheme, scheme), dataset.name)
