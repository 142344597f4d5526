"""What one pass of verification knows: the recall's facts, and which held assets are clean so far."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from lineage.core.evidence import Recomputation
from lineage.core.kinds import Kind
from lineage.core.walk import Walk
from lineage.proof.case import Contamination, Held, Reinvestigation, SecondLook
from lineage.proof.result import Proof, Rebuild, Recheck, Unproven
from lineage.signals import skips
from lineage.signals.findings import Findings
from lineage.signals.skips import Untouched, Write
from lineage.signals.subject import Subject

# A failure of one of these shows bad rows, whatever the records of the table's runs say.
BAD_ROW_KINDS = (Kind.ASSERTION_FAILED, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.SCHEMA_CHANGE)


class Progress:
    """The engine calls the `record_` methods for each asset in turn, parents first."""

    def __init__(
        self,
        findings: Findings,
        held: Sequence[Held],
        bad: Contamination,
        steps: Sequence[Rebuild],
        again: Reinvestigation | None,
        recomputed: Mapping[str, Recomputation],
        loaded_after: int | None,
    ) -> None:
        self.findings = findings
        self.graph = findings.graph
        self.titles = findings.graph.snapshot.titles()
        self.bad = bad
        self.again = again
        self.recomputed = recomputed
        self.held = {hold.asset: hold for hold in held}
        self.steps: dict[str, list[Rebuild]] = defaultdict(list)
        for step in steps:
            self.steps[step.asset].append(step)
        self.clean_since = {
            hold.asset: hold.clean_since for hold in held if hold.released and hold.clean_since is not None
        }
        self.upstream_causes: dict[str, frozenset[str]] = {}
        self._loaded_after = loaded_after
        self._all_causes = frozenset(hold.asset for hold in held if hold.is_cause)
        self._untouched: dict[str, Untouched | None] = {}
        self._checks: dict[str, Sequence[Recheck]] = {}
        self.suspected = self._find_suspected()

    def _find_suspected(self) -> set[str]:
        """While the symptom shows, some asset between it and the causes still holds the fault, even if rebuilt."""
        if not self.again or not self.again.symptom:
            return set()
        on_paths = [urn for look in self.again.causes.values() for urn in look.path if urn in self.held]
        return set(Walk(on_paths, self.parents).visited) - self._all_causes

    def record_upstream_causes(self, held: Held) -> None:
        parents = self.parents(held.asset)
        if not parents and not held.is_cause:
            self.upstream_causes[held.asset] = self._all_causes
            return
        causes = self._all_causes.intersection(parents)
        for parent in parents:
            # In a cycle a parent may not have been judged yet. Any other cause may then be upstream of it.
            causes |= self.upstream_causes.get(parent, self._all_causes - {held.asset})
        self.upstream_causes[held.asset] = causes

    def record_if_untouched(self, held: Held, checks: Sequence[Recheck]) -> None:
        """Records whether the bad rows never reached the asset, for example because dbt skipped it."""
        self._untouched[held.asset] = self._find_untouched(held, checks)

    def record_verdict(self, urn: str, checks: Sequence[Recheck], verdict: Proof | Unproven) -> None:
        self._checks[urn] = checks
        if isinstance(verdict, Proof):
            self.clean_since[urn] = verdict.clean_since

    def _find_untouched(self, held: Held, checks: Sequence[Recheck]) -> Untouched | None:
        urn = held.asset
        asset = self.graph.assets.get(urn)
        if self._loaded_after is None or asset is None:
            return None
        subject = Subject(asset, self.graph, self.findings.policy)
        if held.is_cause:
            return None if held.parents else skips.untouched_cause(subject, self._loaded_after)
        if any(check.key.startswith(BAD_ROW_KINDS) for check in checks):
            return None
        parents = [self._untouched.get(parent) for parent in self.parents(urn)]
        steps = [Write(step.started, step.ended) for step in self.steps[urn]]
        return skips.untouched_reader(subject, parents, inputs_clean=self.inputs_clean_since(urn), steps=steps)

    def parents(self, urn: str) -> list[str]:
        return [parent for parent in self.held[urn].parents if parent != urn and parent in self.held]

    def second_look(self, urn: str) -> SecondLook | None:
        return self.again.causes.get(urn) if self.again else None

    def staleness(self, urn: str) -> Untouched | None:
        """Set if the asset holds no bad rows, and only lacks recent ones."""
        untouched = self._untouched.get(urn)
        return untouched if untouched and untouched.is_stale else None

    def inputs_good_until(self, model: str) -> int | None:
        """If dbt skipped a model's inputs, they stayed good for longer than the cause did."""
        untouched = self._untouched.get(model)
        return untouched.until if untouched and untouched.skip else self.bad.last_good

    def kinds_that_see_fault(self, held: Held) -> frozenset[Kind] | None:
        """The kinds of check that can see the asset's contamination. None if any check that failed on it can."""
        causes = [held.asset] if held.is_cause else self.upstream_causes[held.asset]
        limits = [self.bad.seen_by[cause] for cause in causes if cause in self.bad.seen_by]
        return frozenset.intersection(*limits) if limits else None

    def causes_clean_since(self, urn: str) -> int | None:
        return self._all_clean_since(self.upstream_causes[urn])

    def inputs_clean_since(self, urn: str) -> int | None:
        """When the last of its parents and upstream causes became clean. None while any is not."""
        return self._all_clean_since([*self.parents(urn), *self.upstream_causes.get(urn, self._all_causes)])

    def _all_clean_since(self, urns: Collection[str]) -> int | None:
        if any(urn not in self.clean_since for urn in urns):
            return None
        return max((self.clean_since[urn] for urn in urns), default=0)

    def is_failing(self, urn: str) -> bool:
        """Whether this pass has found it unproven, with a check that does not pass."""
        return urn not in self.clean_since and any(not check.after for check in self._checks.get(urn, ()))
