"""The gate's plans: showing a verdict in DataHub, accepting a baseline, and exempting findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.conf import settings

from approvals.canonical import digest
from approvals.models import Effect
from approvals.plans import Change, Proposal
from approvals.policy import Kind
from incidents.core.plans import Content, Wording
from incidents.integrations.datahub.plans.contents import AddTag, Property, RemoveTag, ReportAssertion, SetProperties
from incidents.models.gate import GateBaseline, GateCheck, GatedModel
from lineage.core.times import format_time, iso
from lineage.core.urns import OUR_ID_PREFIX, entity_type, name_of
from lineage.gate.result import BaselineResult, GateFinding, GateResult

BLOCKED = AddTag(
    tag=f"urn:li:tag:{OUR_ID_PREFIX}gate-blocked",
    name="Gate-Blocked",
    description="Headwater's deploy gate blocks this model: something that it reads has changed, or is recalled.",
)
CLEARED = AddTag(
    tag=f"urn:li:tag:{OUR_ID_PREFIX}gate-cleared",
    name="Gate-Cleared",
    description="Headwater's deploy gate found nothing that blocks this model. Its properties say when.",
)
MAX_FINDINGS_LISTED = 10


class AcceptBaseline(Content, frozen=True, kw_only=True):
    type = "accept_baseline"
    wording = Wording(planned="Accept the upstream state of", done="Accepted the upstream state of")
    handler = "incidents.gate.effects.accept_baseline_handler"

    baseline: int
    snapshot: str
    # By table, the columns that reach the model.
    reads: dict[str, tuple[str, ...]]
    differences: tuple[str, ...]


class ExemptFinding(Content, frozen=True, kw_only=True):
    type = "exempt_finding"
    wording = Wording(planned="Exempt a finding for", done="Exempted a finding for", detail="summary")
    handler = "incidents.gate.effects.exempt_finding_handler"

    finding: str
    summary: str
    until: str
    reason: str


def fingerprint(result: GateResult) -> str:
    """Changes with the verdict and the set of findings, but not when a finding's figures move."""
    return digest(result.verdict, *sorted(f"{finding.id} {finding.action}" for finding in result.findings))


def publication(check: GateCheck, written: Sequence[Effect]) -> Proposal:
    """The plan that shows a verdict in DataHub. `written` is what the model's earlier plans may have written."""
    model = check.model
    result = check.value
    assert model is not None
    url = f"{settings.HEADWATER_URL}/gate/checks/{check.pk}/"
    tag, opposite = (BLOCKED, CLEARED) if result.verdict == "block" else (CLEARED, BLOCKED)
    may_have_opposite = any(effect.type == AddTag.type and effect.content["tag"] == opposite.tag for effect in written)
    return Proposal(
        kind=Kind.PUBLISH,
        subject=model.key,
        fingerprint=fingerprint(result),
        title=f"Show {name_of(model.urn)} as {'blocked' if tag is BLOCKED else 'cleared'} in DataHub",
        summary=result.summary,
        effects=(
            *([RemoveTag(tag=opposite.tag).on(model.urn)] if may_have_opposite else []),
            tag.on(model.urn),
            _properties(result, url).on(model.urn),
            *_assertions(check, written, url),
        ),
        requesters=check.requesters,
        domains=frozenset(model.domains),
    )


def _properties(result: GateResult, url: str) -> SetProperties:
    findings = tuple(dict.fromkeys(f"{finding.action}: {finding.summary}" for finding in result.findings))
    more = (f"and {len(findings) - MAX_FINDINGS_LISTED:,} more",) if len(findings) > MAX_FINDINGS_LISTED else ()
    facts = {
        "verdict": ("Gate verdict", "clear, warn or block.", (result.verdict,)),
        "since": ("Gate verdict since", "When the deploy gate reached this verdict.", (result.at,)),
        "findings": (
            "Gate findings",
            "How it differs from its approved baseline.",
            findings[:MAX_FINDINGS_LISTED] + more,
        ),
        "report": ("Gate report", "The check in Headwater.", (url,)),
    }
    return SetProperties(
        properties=tuple(
            Property(id=f"{OUR_ID_PREFIX}gate-{key}", name=name, description=description, values=values)
            for key, (name, description, values) in facts.items()
        )
    )


def _assertions(check: GateCheck, written: Sequence[Effect], url: str) -> Iterator[Change]:
    """One for each table and model. It fails while the table blocks the model, and passes when it no longer does."""
    result = check.value
    blocking = _blocking_summaries(result)
    reported = {effect.target: effect for effect in written if effect.type == ReportAssertion.type}
    failing = {urn for urn, effect in reported.items() if not (effect.content["passed"] and effect.done)}
    gone = {finding.asset for finding in result.findings if finding.kind == "asset_vanished"}
    for urn in sorted({*blocking, *failing} - gone):
        facts = {
            f"finding {number}": text for number, text in enumerate(blocking.get(urn, [])[:MAX_FINDINGS_LISTED], 1)
        }
        yield ReportAssertion(
            urn=f"urn:li:assertion:{OUR_ID_PREFIX}gate-{digest(result.model, urn)[:32]}",
            description=f"The model {name_of(result.model)} can rely on this table, as in its baseline",
            passed=urn not in blocking,
            at=result.at,
            run=f"{OUR_ID_PREFIX}gate-check-{check.pk}",
            url=url,
            facts={"model": result.model, **facts},
        ).on(urn)


def _blocking_summaries(result: GateResult) -> dict[str, list[str]]:
    """The summaries of the findings that block the model, by the URN of their table."""
    summaries = defaultdict(list)
    for finding in result.findings:
        if finding.action == "block" and entity_type(finding.asset) == "dataset":
            summaries[finding.asset].append(finding.summary)
    return summaries


def acceptance(baseline: GateBaseline, result: BaselineResult) -> Proposal:
    model = baseline.model
    assert model is not None
    content = AcceptBaseline(
        baseline=baseline.pk,
        snapshot=result.snapshot,
        reads={table.asset: table.columns for table in result.reads},
        differences=(*(_summary_with_author(finding) for finding in result.differences), *result.minor),
    )
    return Proposal(
        kind=Kind.BASELINE,
        subject=model.subject("baseline"),
        topic=model.key,
        fingerprint=str(baseline.pk),
        title=f"Accept a baseline for {name_of(model.urn)}",
        summary=result.summary,
        effects=(content.on(model.urn),),
        requesters=baseline.requesters,
        domains=frozenset(model.domains),
        ml=True,
    )


def exemption(model: GatedModel, findings: Sequence[GateFinding], until: int, reason: str) -> Proposal:
    count = f"{len(findings):,} {'findings' if len(findings) > 1 else 'finding'}"
    scope = ", and for the other versions in its group" if model.groups else ""
    return Proposal(
        kind=Kind.WAIVER,
        subject=model.subject("exempt", digest(*sorted(finding.id for finding in findings))[:16]),
        topic=model.key,
        fingerprint=str(until),
        title=f"Let {name_of(model.urn)} ship despite {count}",
        summary=f"Until {format_time(until)}{scope}. Reason: {reason}",
        effects=tuple(
            ExemptFinding(
                finding=finding.id, summary=_summary_with_author(finding), until=iso(until), reason=reason
            ).on(model.urn)
            for finding in findings
        ),
        domains=frozenset(model.domains),
        ml=True,
    )


def _summary_with_author(finding: GateFinding) -> str:
    return finding.summary + (f" (changed by {name_of(finding.changed_by)})" if finding.changed_by else "")
