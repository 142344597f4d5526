"""The one document of a recall in DataHub. Each of its plans brings it up to date."""

from collections.abc import Sequence

from django.conf import settings

from approvals.plans import Change
from incidents.diagnosis.plans import FOLDER, FOLDER_TITLE
from incidents.integrations.datahub.plans.contents import SaveDocument
from incidents.models import Hold, HoldState, Recall, RecallState
from lineage.core.times import millis, spoken
from lineage.core.urns import OURS, name_of, names
from lineage.reports.markdown import code, text

MOST_LISTED = 200


def recall_document(recall: Recall, holds: Sequence[Hold]) -> Change:
    causes = recall.diagnosis.value.causes
    active, cleared, waived, replaced = ([hold for hold in holds if hold.state == state] for state in HoldState)
    standing = "withdrawn" if recall.state == RecallState.WITHDRAWN else "active" if active else "closed"
    sections = [
        f"This recall is **{standing}**: {len(active):,} held, {len(cleared):,} proven clean, {len(waived):,} waived. "
        f"Data is suspect from {spoken(millis(recall.last_good or recall.onset))}.",
        "\n".join(
            f"- **Cause:** {one.kind.label} in {code(name_of(one.asset))}. {text(one.evidence[0].summary)}."
            for one in causes
        ),
        *_partial_map(recall),
        *_listed("Held", active),
        *_listed("Replaced, and still contaminated", replaced),
        *_listed("Proven clean", cleared),
        *_listed("Released without proof", waived),
        f"[Open the recall in Headwater]({settings.HEADWATER_URL}/incidents/{recall.incident_id}/recall/)",
    ]
    return SaveDocument(
        urn=f"urn:li:document:{OURS}{recall.incident.uid.hex}-recall",
        title=f"Recall of {names([one.asset for one in causes])} ({standing})",
        text="\n\n".join(sections),
        folder=FOLDER,
        folder_title=FOLDER_TITLE,
        finding=str(recall.revision),
    ).on(causes[0].asset)


def _partial_map(recall: Recall) -> list[str]:
    if not recall.cut_at:
        return []
    return [f"**The map is partial.** Some readers of {text(names(recall.cut_at))} may be missing below."]


def _listed(heading: str, holds: Sequence[Hold]) -> list[str]:
    lines = []
    for hold in sorted(holds, key=lambda hold: hold.rank)[:MOST_LISTED]:
        owners = ", ".join(code(name_of(owner)) for owner in hold.owners) or "no owner"
        said = hold.proven.summary if hold.proven else f"{hold.stale} {hold.action}".strip()
        if hold.state == HoldState.ACTIVE:
            said = f"{hold.harm_summary} {said}"
        lines.append(f"- {code(name_of(hold.asset))} ({hold.type}; {owners}). {text(said)}".rstrip())
    lines += [f"- and {len(holds) - MOST_LISTED:,} more"] if len(holds) > MOST_LISTED else []
    return [f"## {heading}", "\n".join(lines)] if lines else []
