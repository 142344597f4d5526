"""Runs DataHub's dbt source on the recipe in standard input. It patches libraries, so it needs a process of its own."""

import functools
import json
import sys

import sqlglot.lineage
from datahub.ingestion.run.pipeline import Pipeline
from datahub.ingestion.source.dbt.dbt_common import DBTNode
from datahub.metadata.com.linkedin.pegasus2avro.schema import SchemaField


def main() -> None:
    _restore_column_lineage()
    _leave_out_guessed_types()
    pipeline = Pipeline.create(json.load(sys.stdin), no_progress=True, report_to=None)
    pipeline.run()
    pipeline.raise_from_status()


def _restore_column_lineage() -> None:
    """DataHub pins a sqlglot in which `schema` defaults to None. Ours requires it, so no column would get lineage."""
    with_default = functools.partial(sqlglot.lineage.lineage, schema=None)
    sqlglot.lineage.lineage = with_default  # type: ignore[assignment]


def _leave_out_guessed_types() -> None:
    """DataHub guesses the types of a model that is not built yet. Its first build would read as a schema change."""
    set_columns = DBTNode.set_columns

    def set_untyped_columns(node: DBTNode, schema_fields: list[SchemaField]) -> None:
        set_columns(node, schema_fields)
        if node.missing_from_catalog:
            for column in node.columns:
                column.data_type = ""

    DBTNode.set_columns = set_untyped_columns  # type: ignore[method-assign, assignment]


if __name__ == "__main__":
    main()
