"""Telling a development run of dbt among DataHub's test results, which do not name their target."""

from collections.abc import Collection

from incidents.integrations.dbt.source import DBT
from incidents.models import Delivery

# In the result of an upload that was ignored for its target: its invocation id.
DEVELOPMENT_RUN = "development_run"


def development_runs(run_ids: Collection[str]) -> set[str]:
    """Those that an upload showed to be. DataHub's dbt source gives a test's run the id of its invocation."""
    field = f"result__{DEVELOPMENT_RUN}"
    uploads = Delivery.objects.filter(source=DBT.name, **{f"{field}__in": list(run_ids)})
    return set(uploads.values_list(field, flat=True))
