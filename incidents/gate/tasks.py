from approvals.tasks import declare
from lineage.core.errors import CatalogUnavailable

CHECK_GATE = declare(
    "headwater.check_gate",
    queue="read",
    function="incidents.gate.services.jobs.run_check",
    give_up="incidents.gate.services.verdicts.give_up",
    retry_on=(CatalogUnavailable,),
)
TAKE_BASELINE = declare(
    "headwater.take_baseline",
    queue="read",
    function="incidents.gate.services.jobs.take_baseline",
    give_up="incidents.gate.services.baselines.give_up",
    retry_on=(CatalogUnavailable,),
)
