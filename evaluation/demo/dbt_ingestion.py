"""A dbt project in the catalog, in the shapes that DataHub's dbt source gives it."""

from collections.abc import Mapping

from evaluation.demo.dbt_project import Node, Project
from evaluation.estate.records import Estate, dataset_urn
from evaluation.estate.sql_lineage import column_lineage


def ingest(
    estate: Estate, project: Project, columns: Mapping[str, Mapping[str, str]], *, platform: str, domain: str
) -> None:
    """`columns` has each table's columns and types. Column lineage comes from the models' SQL."""
    # A model reads a source's dbt entity, but another model's table.
    read_as = {node.table: dataset_urn(node.table, platform if node.sql else "dbt") for node in project.nodes}
    for node in project.nodes:
        own_columns = columns[node.table]
        details = {"columns": own_columns, "description": node.description, "properties": _properties(project, node)}
        if node.sql:
            lineage = column_lineage(node.sql, {name: list(columns[name]) for name in node.parents}, dialect=platform)
            derived = {
                name: [(read_as[table], column) for table, column in sources] for name, sources in lineage.items()
            }
            parents = [read_as[table] for table in node.parents]
            _, urn = estate.dbt_model(node.table, parents, platform=platform, derived=derived, **details)
            logic = {"viewLanguage": "SQL", "viewLogic": node.template, "formattedViewLogic": node.sql}
            estate.add(urn, "viewProperties", {"materialized": True, **logic})
        else:
            _, urn = estate.dbt_source(node.table, platform=platform, **details)
        estate.add(urn, "subTypes", {"typeNames": ["Model" if node.sql else "Source"]})
        estate.own(urn, node.owner, domain=domain)


def _properties(project: Project, node: Node) -> dict[str, str]:
    return {
        "node_type": node.id.partition(".")[0],
        "dbt_file_path": node.file,
        "language": "sql",
        "dbt_unique_id": node.id,
        "dbt_package_name": project.name,
    }
