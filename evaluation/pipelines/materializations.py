"""The statements by which dbt's DuckDB adapter brings a model up to date."""

from collections.abc import Iterable

from evaluation.pipelines.project import Node


def first_build(node: Node, relation: str) -> str:
    if node.materialized == "view":
        return f"create or replace view {relation} as {node.first_sql}"
    select = _with_validity(node, f"({node.sql})") if node.materialized == "snapshot" else node.first_sql
    return f"create or replace table {relation} as {select}"


def later_build(node: Node, relation: str, columns: Iterable[str]) -> str:
    """Of an incremental model or a snapshot. It leaves what it read in the temporary table `batch`."""
    batch = f"create or replace temp table batch as {node.sql}"
    if node.materialized == "snapshot":
        return f"{batch};\n{_snapshot(node, relation)}"
    strategy = node.config["incremental_strategy"]
    key = node.config.get("unique_key")
    if strategy == "merge":
        matched = "when matched then update by name when not matched then insert by name"
        return f"{batch};\nmerge into {relation} as stored using batch on stored.{key} = batch.{key} {matched}"
    if strategy == "delete+insert":
        batch += f";\ndelete from {relation} where {key} in (select {key} from batch)"
    return f"{batch};\n{insert_batch(relation, columns)}"


def insert_batch(relation: str, columns: Iterable[str]) -> str:
    return f"insert into {relation} select {', '.join(columns)} from batch"


def _snapshot(node: Node, relation: str) -> str:
    """The timestamp strategy, which ignores deleted rows."""
    key = node.config["unique_key"]
    updated = node.config["updated_at"]
    current = f"stored.{key} = batch.{key} and stored.dbt_valid_to is null"
    return f"""
        create or replace temp table versions as
        select batch.* from batch left join {relation} as stored on {current}
        where stored.{key} is null or stored.dbt_valid_from < batch.{updated};

        update {relation} as stored set dbt_valid_to = batch.{updated}
        from batch where {current} and stored.dbt_valid_from < batch.{updated};

        insert into {relation} {_with_validity(node, "versions")}
    """


def _with_validity(node: Node, rows: str) -> str:
    updated = node.config["updated_at"]
    parts = [f"coalesce(cast({column} as varchar), '')" for column in (node.config["unique_key"], updated)]
    identity = " || '|' || ".join(parts)
    return (
        f"select *, md5({identity}) as dbt_scd_id, {updated} as dbt_updated_at, {updated} as dbt_valid_from, "
        f"null::timestamp as dbt_valid_to from {rows}"
    )
