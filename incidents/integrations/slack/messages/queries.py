"""The queries of a diagnosis as a reply, where they can be copied and do not crowd the channel."""

from incidents.integrations.slack.messages.blocks import Block, Message, code, links, section, short
from incidents.models import Incident
from lineage.reports.explanation import explain

MAX_CAUSES = 3
# Slack refuses a message whose blocks have about 13,000 characters in all.
ROOM_FOR_QUERIES = 9000


def queries_reply(incident: Incident) -> Message | None:
    """None if there are none. A query that does not fit is left out whole, since part of one cannot be run."""
    if incident.diagnosis is None:
        return None
    blocks: list[Block] = []
    room = ROOM_FOR_QUERIES
    for explained in explain(incident.diagnosis.value).causes[:MAX_CAUSES]:
        for query in explained.queries:
            title = f"{query.title} ({short(explained.title, 200)})"
            size = len(query.sql.encode("utf-16-le", "replace")) // 2
            if size <= room:
                blocks += [section(f"{title}:"), code(query.sql)]
                room -= size
            else:
                blocks.append(section(f"{title}: too long for Slack. It is on the incident's page."))
    if not blocks:
        return None
    page = links({"See the chart and the queries": f"/incidents/{incident.pk}/#explanation"})
    return Message(f"Queries to check the diagnosis of incident {incident.pk}.", [*blocks, page])
