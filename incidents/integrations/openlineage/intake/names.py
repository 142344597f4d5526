"""From an OpenLineage dataset to its names in DataHub, as DataHub's own OpenLineage endpoint makes them."""

from collections.abc import Iterator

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


def dataset_names(dataset: Dataset, policy: OpenLineagePolicy) -> tuple[str, ...]:
    """To try in order: URNs, then the tables' qualified names, which find them under any instance or environment."""
    urns = []
    tables = []
    for namespace, platform, name in _readings(dataset):
        rule = policy.namespaces.get(namespace) or Namespace()
        stored = ".".join(filter(None, (rule.instance, name)))
        parts = (PLATFORM + (rule.platform or platform), stored, (rule.environment or policy.environment).upper())
        urns.append(f"urn:li:dataset:({','.join(map(encode_name, parts))})")
        # A bare `orders` could be any table. Where the policy has spoken, nothing is guessed.
        tables += [name] if "." in name and "/" not in name and namespace not in policy.namespaces else []
    return tuple(dict.fromkeys([*urns, *tables]))


def _readings(dataset: Dataset) -> Iterator[tuple[str, str, str]]:
    symlinks = dataset.facets and dataset.facets.symlinks and dataset.facets.symlinks.identifiers
    # The last one wins.
    for one in [one for one in reversed(symlinks or ()) if one.type == "TABLE" and one.name][:3]:
        name = one.name.removeprefix("table/").replace("/", ".") if one.name.startswith("table/") else one.name
        yield one.namespace, "glue" if one.namespace.startswith(("aws:glue:", "arn:aws:glue:")) else "hive", name
    scheme, separator, host = dataset.namespace.partition("://")
    if separator and (platform := FILE_SYSTEMS.get(scheme)):
        joint = "" if dataset.namespace.endswith("/") or dataset.name.startswith("/") else "/"
        path = f"{host}{joint}{dataset.name}".rstrip("/")
        yield dataset.namespace, platform, path if platform == "file" else path.removeprefix("/")
    else:
        yield dataset.namespace, PLATFORMS.get(scheme, scheme) if separator else scheme, dataset.name
