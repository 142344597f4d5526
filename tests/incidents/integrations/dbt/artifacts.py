"""A small dbt project's artifacts, with only the fields that matter."""

from lineage.core.times import MINUTE, moment
from tests.fixtures.desk import now

ORDERS = "model.shop.orders"
BILLING = "model.shop.billing"
LEDGER = "model.shop.ledger"
RAW = "source.shop.raw.feed"
START = now() - 60 * MINUTE


def metadata(schema, invocation="run-1"):
    address = f"https://schemas.getdbt.com/dbt/{schema}.json"
    return {"dbt_schema_version": address, "dbt_version": "1.11.16", "invocation_id": invocation}


def model(name, *parents, schema="main", **config):
    place = {"database": "shop", "schema": schema, "alias": name, "relation_name": f'"shop"."{schema}"."{name}"'}
    return {"name": name, **place, "config": {"materialized": "table", **config}, "depends_on": {"nodes": parents}}


def generic(name, column, *parents, attached=None, on=""):
    details = {"name": name, "kwargs": {"column_name": column, "model": f"{{{{ get_where_subquery({on}) }}}}"}}
    return {"name": f"{name}_x", "attached_node": attached, "test_metadata": details, "depends_on": {"nodes": parents}}


def manifest(nodes=None, schema="main", invocation="run-1", version="v12"):
    models = {
        ORDERS: model("orders", RAW, schema=schema),
        BILLING: model("billing", ORDERS, schema=schema),
        LEDGER: model("ledger", BILLING, schema=schema, materialized="incremental"),
    }
    feed = {"name": "feed", "source_name": "raw", "database": "shop", "schema": "raw", "identifier": "feed_v2"}
    facts = metadata(f"manifest/{version}", invocation)
    return {"metadata": facts, "nodes": models | (nodes or {}), "sources": {RAW: feed}}


def result(unique_id, status, at=START, **facts):
    timing = [{"name": "execute", "started_at": moment(at).isoformat(), "completed_at": moment(at).isoformat()}]
    return {"unique_id": unique_id, "status": status, "timing": timing, **facts}


def run(*results, invocation="run-1", version="v6", **flags):
    facts = metadata(f"run-results/{version}", invocation)
    return {"metadata": facts, "results": results, "args": {"which": "build", **flags}}


def freshness(*results):
    return {"metadata": metadata("sources/v3", "fresh-1"), "results": results}


def fusion_run(*results, invocation="run-1", full_refresh=False):
    """These are all the flags that Fusion records."""
    artifact = run(*results, invocation=invocation, command="build", static_analysis=None, full_refresh=full_refresh)
    artifact["metadata"]["dbt_version"] = "2.0.0-preview.92"
    return artifact
