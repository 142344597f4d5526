"""Checks that undoing a fault in SQL removes it from every path by which it reached a table."""

from lineage.core.walk import Walk
from lineage.investigation.model_sql.pipeline import Pipeline
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Step
from lineage.investigation.wording import table_name


def why_out_of_reach(pipeline: Pipeline, table: Step, cause: str, variant: Variant) -> str:
    """Empty if the undo covers every path. If it does not, the table would seem less wrong than it is."""
    changed = {*variant.swaps, *variant.stored}
    if variant.patch:
        changed.add(variant.patch.step)
    reached = Walk([table], lambda step: () if step in changed else step.inputs.values()).visited
    read_unchanged = [step for step in reached if step.query is None and step not in changed]
    for step in read_unchanged:
        if cause in pipeline.above(step.asset)[1:]:
            return _why_not_followed(pipeline, step)
    if changed.isdisjoint(reached) or cause in {step.asset for step in read_unchanged}:
        return f"The fault in {table_name(cause)} can be undone only further down, in another model's SQL."
    return ""


def _why_not_followed(pipeline: Pipeline, step: Step) -> str:
    name = table_name(step.asset)
    if step.asset in pipeline.snapshots:
        return f"{name} is a dbt snapshot, which cannot be computed again."
    if reason := pipeline.without_sql.get(step.asset):
        return f"{name} cannot be computed again, because {reason.rstrip('.')}."
    return f"{name} cannot be computed again. {pipeline.problems.get(step.asset, '')}".strip()
