"""Custom assertions, as `upsertCustomAssertion` and `reportAssertionResult` would write them.

The second of those finds the dataset through the graph index, which lags, so the aspects are sent directly.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from approvals.handlers import Handler, Result, Skip
from approvals.models import Effect
from approvals.work import NotYet
from incidents.core.effects.context import SendContext
from incidents.integrations.datahub.effects.handlers import datahub_handler
from incidents.integrations.datahub.effects.incidents import stamp
from incidents.integrations.datahub.effects.writer import ABSENT, Writer
from incidents.integrations.datahub.plans.contents import ReportAssertion
from incidents.integrations.datahub.plans.read_back import assertion_reported, stored
from lineage.core.errors import CatalogError
from lineage.core.times import parse_time
from lineage.core.urns import entity_type, is_ours
from lineage.gateways.datahub.client import Catalog, Json
from lineage.gateways.datahub.graph.entities import read_entities

PLATFORM = "urn:li:dataPlatform:headwater"
# DataHub's Quality tab groups assertions under this.
CATEGORY = "Headwater"
MAX_INDEX_LAG = timedelta(minutes=15)


def report_assertion_handler(context: SendContext) -> Handler:
    return datahub_handler(context, report_assertion, read_back)


def report_assertion(writer: Writer, effect: Effect) -> Result | Skip:
    content = ReportAssertion.of(effect)
    dataset = effect.target
    if entity_type(dataset) != "dataset":
        raise CatalogError(f"DataHub takes assertions only on datasets, and not on {dataset}.")
    if not is_ours(content.urn):
        # Its failures would come back to us as evidence of an incident.
        raise CatalogError(f"{content.urn} is not one of Headwater's assertions.")
    if read_entities(writer.catalog, [dataset])[dataset].presence != "present":
        return Skip("DataHub no longer has this dataset.")
    if stored(writer.catalog, content.urn, "status").get("removed"):
        return Skip("Someone deleted this assertion in DataHub.")
    info, version = writer.read(content.urn, "assertionInfo")
    if version == ABSENT:
        # The definition is written last, so that its presence proves that both writes succeeded.
        writer.put(content.urn, "dataPlatformInstance", {"platform": PLATFORM})
        writer.put(content.urn, "assertionInfo", _definition(content, dataset), ABSENT)
    elif info.get("customAssertion", {}).get("entity") != dataset:
        raise CatalogError(f"In DataHub, {content.urn} is not about {dataset}.")
    writer.put(content.urn, "assertionRunEvent", _run_event(content, dataset))
    return {"accepted": effect.result.get("accepted") or timezone.now().isoformat(timespec="seconds")}


def read_back(catalog: Catalog, effect: Effect) -> bool:
    """A run can be read only from an index, which lags. Once DataHub has accepted it, waiting uses up no attempts."""
    if assertion_reported(catalog, effect):
        return True
    accepted = effect.result.get("accepted")
    if accepted and (waited := timezone.now() - datetime.fromisoformat(accepted)) < MAX_INDEX_LAG:
        delay = max(settings.HEADWATER_RETRY_DELAY, waited / 2)
        raise NotYet("DataHub has accepted the run, and its index does not show it yet.", delay)
    return False


def _definition(content: ReportAssertion, dataset: str) -> Json:
    return {
        "type": "CUSTOM",
        "description": content.description,
        "customAssertion": {"type": CATEGORY, "entity": dataset},
        "source": {"type": "EXTERNAL", "created": stamp()},
        "lastUpdated": stamp(),
    }


def _run_event(content: ReportAssertion, dataset: str) -> Json:
    """DataHub knows an event by its time and message id, so a repeat replaces it and another run does not."""
    result = {"type": "SUCCESS" if content.passed else "FAILURE", "nativeResults": content.facts}
    return {
        "timestampMillis": parse_time(content.at),
        "messageId": content.run,
        "runId": content.run,
        "assertionUrn": content.urn,
        "asserteeUrn": dataset,
        "status": "COMPLETE",
        "result": {**result, "externalUrl": content.url} if content.url else result,
    }
