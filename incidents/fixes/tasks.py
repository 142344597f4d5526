from approvals.tasks import declare
from lineage.core.errors import CatalogUnavailable

DRAFT_FIX = declare(
    "headwater.draft_fix",
    queue="read",
    function="incidents.fixes.services.drafting.run_draft",
    give_up="incidents.fixes.services.drafting.fail_draft",
    retry_on=(CatalogUnavailable,),
    attempts=5,
    about="incident",
)
