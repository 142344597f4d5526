"""Whether a relation that dbt wrote is an asset's table.

A development run has the same dbt ids as production, but writes to another schema.
"""

from collections.abc import Collection

from lineage.core.urns import name_of, platform_of

# For these, dbt's adapter and DataHub's platform go by the same name. Other adapters serve several platforms.
PLATFORMS = frozenset(("bigquery", "duckdb", "postgres", "snowflake"))


def endings(name: str) -> list[str]:
    """`a.b.c`, `b.c` and `c`, in lower case."""
    parts = name.casefold().split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def is_table(relation: str, urns: Collection[str]) -> bool:
    """`relation` is database.schema.name, and `urns` are those of one asset."""
    return _is_named(relation.casefold(), {name_of(urn).casefold() for urn in urns})


def is_in_other_schema(relation: str, urns: Collection[str]) -> bool:
    """Whether the relation is in another schema or database than the asset.

    The table's own name is not compared, since DataHub may use dbt's name for a source.
    """
    names = {name_of(urn).casefold() for urn in urns}
    schema = relation.casefold().rpartition(".")[0]
    if not schema or not any("." in name for name in names):
        return False
    return not any(_is_named(f"{schema}.{endings(name)[-1]}", names) for name in names)


def is_on_other_platform(adapter: str, urns: Collection[str]) -> bool:
    """As when a project is developed on DuckDB, with the names that it has in Snowflake."""
    platforms = {platform_of(urn) for urn in urns} & PLATFORMS
    return adapter in PLATFORMS and bool(platforms) and adapter not in platforms


def _is_named(relation: str, names: Collection[str]) -> bool:
    # A URN may start with a platform instance.
    if any(relation in endings(name)[:-1] for name in names):
        return True
    # If any URN names a database, the database must match. Otherwise a development database would pass.
    if any(name.count(".") > 1 for name in names):
        return False
    shortened = {*endings(relation)[:-1], relation.replace(".main.", ".")}
    return not shortened.isdisjoint(names)
