"""The tools that need only a catalog. Each gives the JSON of the command of its name."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from headwater.agent.tool import Arguments, Asset, Direction, Expected, Since, Tool, Until, extended
from headwater.cli.assets.each_asset import examine_named, result_json
from incidents.policy import load_policy
from lineage.core.complaints import check_complaint
from lineage.core.errors import LineageError
from lineage.core.times import DAY, moment, now, parse_time
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.datahub.snapshots.trust import Reach
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.recalls.blast_radius import map_impact
from lineage.gateways.trust import grade_assets
from lineage.impact.result import Impact
from lineage.trust.result import Trust

NAME_FIELDS = (("given", str), ("resolved_as", str))


class DiagnoseArguments(Arguments):
    asset: Asset
    column: Annotated[str, Meta(description="The column that looks wrong.")] = ""
    at: Annotated[str, Meta(description="Diagnose as of this time: ISO 8601, in UTC unless it has a zone.")] = ""
    since: Since = ""
    until: Until = ""
    expected: Expected = ""
    direction: Direction = ""


class ImpactArguments(Arguments):
    asset: Asset
    column: Annotated[str, Meta(description="Follow only this column.")] = ""


class TrustArguments(Arguments):
    asset: Asset
    max_hops: Annotated[int, Meta(ge=1, description="Go no further upstream than this.")] | UnsetType = UNSET
    jobs: Annotated[bool, Meta(description="Include jobs, and what is reached only through them.")] = True
    siblings: Annotated[bool, Meta(description="Count a dbt node and its table as one asset.")] = True


def diagnose(arguments: DiagnoseArguments) -> dict[str, Any]:
    def examine(investigator: Investigator, urn: str, current_time: int, on_progress: Progress) -> Diagnosis:
        at = parse_time(arguments.at) if arguments.at else current_time
        complaint = check_complaint(
            column=arguments.column,
            today=moment(at).date(),
            since=arguments.since,
            until=arguments.until,
            expected=arguments.expected,
            direction=arguments.direction,
        )
        return investigator.diagnose(
            urn, at=at, column=arguments.column or None, complaint=complaint, progress=on_progress
        )[1]

    return _answer(arguments.asset, examine)


def impact(arguments: ImpactArguments) -> dict[str, Any]:
    def examine(investigator: Investigator, urn: str, current_time: int, on_progress: Progress) -> Impact:
        return map_impact(
            investigator.catalog,
            investigator.policy,
            urn,
            at=current_time,
            column=arguments.column or None,
            progress=on_progress,
        )

    return _answer(arguments.asset, examine)


def trust(arguments: TrustArguments) -> dict[str, Any]:
    reach = Reach(max_hops=arguments.max_hops or None, jobs=arguments.jobs, siblings=arguments.siblings)

    def examine(investigator: Investigator, urn: str, current_time: int, on_progress: Progress) -> Trust:
        rubric = load_policy().grading
        ((_, graded),) = grade_assets(
            investigator.catalog, [urn], rubric, Memory(), at=current_time, reach=reach, progress=on_progress
        )
        if isinstance(graded, LineageError):
            raise graded
        return graded.trust

    return _answer(arguments.asset, examine)


def _answer(given: str, examine: Callable[[Investigator, str, int, Progress], object]) -> dict[str, Any]:
    current_time = now()
    note, result = examine_named(given, examine, _memory(current_time // DAY), current_time, lambda step: None)
    return result_json(given, note, result)


@lru_cache(maxsize=1)
def _memory(day: int) -> Memory:
    """One a day, so that an agent in a loop stays within the daily budget of warehouse probes."""
    return Memory()


TOOLS = (
    Tool(
        name="diagnose",
        title="Find the cause of a data problem",
        description="Walks an asset's lineage to where its problem entered, and cites evidence that can be re-checked. "
        "`verdict` is cause_found, healthy or inconclusive; inconclusive is not healthy, and `next_steps` says what "
        "would settle it. `coverage` says how much could be inspected, and `rejected` why other anomalies are not the "
        "cause. If the user says that a number is wrong, pass what they said as `since`, `until`, `expected` and "
        "`direction`. It may run read-only aggregates in the warehouses that the policy file names; a cause then has a "
        "`finding` (days, segment or commit, advice) and an `effect` (how much of the number it explains).",
        takes=DiagnoseArguments,
        gives=extended(Diagnosis, *NAME_FIELDS),
        run=diagnose,
        whole="`headwater diagnose --json` prints all of it.",
    ),
    Tool(
        name="impact",
        title="List what bad data reaches",
        description="Lists the tables, jobs, dashboards, features and models downstream of an asset or one column, "
        "most severe first, with their owners. Ask about the cause, not the symptom. If `complete` is false, more "
        "may be affected, and `gaps` says why.",
        takes=ImpactArguments,
        gives=extended(Impact, *NAME_FIELDS),
        run=impact,
        whole="`headwater impact --json` prints all of it.",
    ),
    Tool(
        name="trust",
        title="Grade how far an asset can be trusted",
        description="Grades an asset from A to F by the owners, descriptions and health of all that is upstream, with "
        "each deduction's evidence and what to fix first. If `unverified` is true, `doubts` says why the grade cannot "
        "be relied on. It does not know of recalls: ask `holds` too.",
        takes=TrustArguments,
        gives=extended(Trust, *NAME_FIELDS),
        run=trust,
        whole="`headwater trust --json` prints all of it.",
    ),
)
