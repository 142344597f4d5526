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
from lineage.gateways.datahub.chains import Reach
from lineage.gateways.datahub.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.recalls.blast_radius import map_impact
from lineage.gateways.trust import grade_assets
from lineage.impact.result import Impact
from lineage.trust.result import Trust

NAMING = (("given", str), ("resolved_as", str))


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


def diagnose(asked: DiagnoseArguments) -> dict[str, Any]:
    def examine(reader: Investigator, urn: str, present: int, say: Progress) -> Diagnosis:
        at = parse_time(asked.at) if asked.at else present
        complaint = check_complaint(
            column=asked.column,
            today=moment(at).date(),
            since=asked.since,
            until=asked.until,
            expected=asked.expected,
            direction=asked.direction,
        )
        return reader.diagnose(urn, at=at, column=asked.column or None, complaint=complaint, progress=say)[1]

    return _answer(asked.asset, examine)


def impact(asked: ImpactArguments) -> dict[str, Any]:
    def examine(reader: Investigator, urn: str, present: int, say: Progress) -> Impact:
        return map_impact(reader.catalog, reader.policy, urn, at=present, column=asked.column or None, progress=say)

    return _answer(asked.asset, examine)


def trust(asked: TrustArguments) -> dict[str, Any]:
    reach = Reach(max_hops=asked.max_hops or None, jobs=asked.jobs, siblings=asked.siblings)

    def examine(reader: Investigator, urn: str, present: int, say: Progress) -> Trust:
        rubric = load_policy().grading
        ((_, graded),) = grade_assets(reader.catalog, [urn], rubric, Memory(), at=present, reach=reach, progress=say)
        if isinstance(graded, LineageError):
            raise graded
        return graded.trust

    return _answer(asked.asset, examine)


def _answer(given: str, examine: Callable[[Investigator, str, int, Progress], object]) -> dict[str, Any]:
    present = now()
    return result_json(given, *examine_named(given, examine, _memory(present // DAY), present, lambda step: None))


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
        gives=extended(Diagnosis, *NAMING),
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
        gives=extended(Impact, *NAMING),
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
        gives=extended(Trust, *NAMING),
        run=trust,
        whole="`headwater trust --json` prints all of it.",
    ),
)
