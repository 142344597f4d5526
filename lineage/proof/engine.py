"""Verification: for each held asset, the proof that it is clean, or what its owner must do."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from lineage.core.evidence import Evidence, Recomputation
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.registry import MlFacts
from lineage.core.reproduce import show_holds
from lineage.core.snapshot import Snapshot
from lineage.core.times import iso, spoken
from lineage.core.urns import entity_type, name_of, names
from lineage.core.walk import Walk, components
from lineage.proof import reinvestigation
from lineage.proof.case import Contamination, Held, Reinvestigation
from lineage.proof.dbt_runs import DbtRuns, dbt_runs, recorded_runs, uploaded_runs
from lineage.proof.models import judge_deployment, judge_model
from lineage.proof.parity import lacks_rows, parity
from lineage.proof.rechecks import is_declared, is_of_figures, rechecks
from lineage.proof.result import Proof, Rebuild, Recheck, Unproven
from lineage.proof.tables import build_of, by_catching_up, by_check, by_rebuild, full_rebuilds
from lineage.signals import skips
from lineage.signals.findings import Findings
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.skips import Untouched, Write
from lineage.signals.subject import Subject

MOST_CITED = 10
WAIVE = "ask for a waiver that vouches for the repair"
UNBACKED = (
    "DataHub shows a run of dbt, but not that it wrote this table with all of its rows. Send the artifacts of a run "
    "with `headwater send dbt`, or list the table's warehouse in the policy file."
)
# A failure of one of these shows bad rows, whatever the records of the table's runs say.
OF_BAD_ROWS = (Kind.ASSERTION_FAILED, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.SCHEMA_CHANGE)


class Outcome(msgspec.Struct, frozen=True):
    checks: tuple[Recheck, ...]
    verdict: Proof | Unproven
    # Why it only lacks recent data, if that is so.
    stale: str = ""


def verify(
    snapshot: Snapshot,
    policy: DiagnosisPolicy,
    held: Sequence[Held],
    bad: Contamination,
    steps: Sequence[Rebuild] = (),
    ml: MlFacts = MlFacts(),  # noqa: B008
    again: Reinvestigation | None = None,
    recomputed: Mapping[str, Recomputation] = {},
    loaded_after: int | None = None,
) -> dict[str, Outcome]:
    """Of those not known to be clean, and those whose proof a relapse has undone. One pass clears a whole chain.

    `loaded_after` is a time before the bad rows were loaded. Without it, nothing is taken to be only stale.
    """
    findings = Findings(Graph(snapshot), policy)
    held = _after_relapses(findings, held, bad, again, recomputed)
    judge = _Judge(findings, held, bad, steps, ml, again, recomputed, loaded_after)
    for group in components(sorted(judge.held), judge.parents):
        for urn in sorted(group):
            judge.judge(judge.held[urn])
    return judge.outcomes


def _after_relapses(
    findings: Findings,
    held: Sequence[Held],
    bad: Contamination,
    again: Reinvestigation | None,
    recomputed: Mapping[str, Recomputation],
) -> list[Held]:
    """An asset that was cleared has gone bad again, so all that is made from it is in doubt."""
    children = defaultdict(list)
    found_again = {urn for urn, look in again.causes.items() if look.fails} if again else set()
    far_off = {urn for urn, one in recomputed.items() if one.is_far_off}
    relapsed = [one.asset for one in held if one.revocable and one.asset in found_again | far_off]
    for one in held:
        for parent in one.parents:
            children[parent].append(one.asset)
        known = {check.key for check in one.checks if check.key.startswith(Kind.ASSERTION_FAILED)}
        if one.revocable and known and (asset := findings.graph.assets.get(one.asset)):
            checks = rechecks(findings, Subject(asset, findings.graph, findings.policy), one, bad)
            if any(check.key in known and check.last_bad > (one.clean_since or 0) for check in checks):
                relapsed.append(one.asset)
    doubted = Walk(relapsed, children.__getitem__)
    return [
        replace(one, released=False, clean_since=None) if one.revocable and one.asset in doubted else one
        for one in held
    ]


class _Judge:
    def __init__(
        self,
        findings: Findings,
        held: Sequence[Held],
        bad: Contamination,
        steps: Sequence[Rebuild],
        ml: MlFacts,
        again: Reinvestigation | None,
        recomputed: Mapping[str, Recomputation],
        loaded_after: int | None,
    ) -> None:
        self.loaded_after = loaded_after
        self.untouched: dict[str, Untouched | None] = {}
        self.recomputed = recomputed
        self.findings = findings
        self.graph = findings.graph
        self.bad = bad
        self.ml = ml
        self.held = {one.asset: one for one in held}
        self.steps: dict[str, list[Rebuild]] = defaultdict(list)
        for step in steps:
            self.steps[step.asset].append(step)
        self.outcomes: dict[str, Outcome] = {}
        self.clean = {one.asset: one.clean_since for one in held if one.released and one.clean_since is not None}
        self.causes_above: dict[str, frozenset[str]] = {}
        self._all_causes = frozenset(one.asset for one in held if one.is_cause)
        self.again = again
        # While the symptom shows, one of these still holds the fault, whatever was rebuilt.
        paths = [look.path for look in again.causes.values()] if again and again.symptom else []
        on_paths = (urn for path in paths for urn in path if urn in self.held)
        self._suspected = set(Walk(on_paths, self.parents).visited) - self._all_causes

    def parents(self, urn: str) -> list[str]:
        return [parent for parent in self.held[urn].parents if parent != urn and parent in self.held]

    def judge(self, held: Held) -> None:
        urn = held.asset
        parents = self.parents(held.asset)
        # In a loop, a parent may come later.
        above = [self.causes_above.get(one, self._all_causes - {urn}) | ({one} & self._all_causes) for one in parents]
        self.causes_above[urn] = frozenset().union(*above) if above or held.is_cause else self._all_causes
        is_ml = entity_type(urn) in ("mlModel", "mlModelDeployment")
        self.untouched[urn] = self._untouched(held, held.checks)
        # What was let go without proof may still be proven, for the sake of what is made from it.
        if held.released and (held.clean_since is not None or is_ml):
            return
        asset = self.graph.assets.get(urn)
        checks = held.checks
        verdict: Proof | Unproven
        if is_ml:
            verdict = self._ml(urn)
        elif asset is None or asset.presence != "present":
            verdict = Unproven("DataHub no longer shows it, so nothing can prove it clean. Ask for a waiver.")
        else:
            subject = Subject(asset, self.graph, self.findings.policy)
            checks = rechecks(self.findings, subject, held, self.bad, self._seen_by(held))
            if self.again and urn in self.again.causes and self.again.causes[urn].evidence:
                # Its rows were judged day by day, with the calendar and the other sources, which statistics lack.
                checks = tuple(check for check in checks if not is_of_figures(check))
            checks += reinvestigation.recheck(urn, held.checks, self.again)
            if checks != held.checks:
                self.untouched[urn] = self._untouched(held, checks)
            verdict = self._prove(subject, held, checks) or Unproven(self._action(subject, held, checks))
        if isinstance(verdict, Proof):
            self.clean[urn] = verdict.clean_since
        stale = self._stale(urn)
        self.outcomes[urn] = Outcome(checks, verdict, stale.summary if stale else "")

    def _untouched(self, held: Held, checks: Sequence[Recheck]) -> Untouched | None:
        urn = held.asset
        asset = self.graph.assets.get(held.asset)
        if self.loaded_after is None or asset is None:
            return None
        subject = Subject(asset, self.graph, self.findings.policy)
        if held.is_cause:
            return skips.of_cause(subject, self.loaded_after) if not held.parents else None
        if any(check.key.startswith(OF_BAD_ROWS) for check in checks):
            return None
        parents = [self.untouched.get(parent) for parent in self.parents(urn)]
        steps = [Write(step.started, step.ended) for step in self.steps[urn]]
        return skips.of_reader(subject, parents, inputs_clean=self._inputs_since(urn), steps=steps)

    def _stale(self, urn: str) -> Untouched | None:
        untouched = self.untouched.get(urn)
        return untouched if untouched and untouched.is_stale else None

    def _good_until(self, model: str) -> int | None:
        """For a model whose inputs dbt skipped, that is later than for the cause."""
        untouched = self.untouched.get(model)
        return untouched.until if untouched and untouched.skip else self.bad.last_good

    def _dbt_runs(self, subject: Subject, checks: Sequence[Recheck]) -> DbtRuns:
        # A figure can be off because the table was emptied, but a test that failed had rows to fail on.
        last_bad = max((one.last_bad for one in checks if one.key.startswith(Kind.ASSERTION_FAILED)), default=0)
        is_full = build_of(subject) == "full"
        runs = dbt_runs(subject, self.steps[subject.urn], good_until=self.bad.since, last_bad=last_bad, is_full=is_full)
        # An investigation that passes has examined the rows themselves.
        is_examined = any(check.key == reinvestigation.KEY and check.after for check in checks)
        return runs._replace(whole_since=0) if is_examined else runs

    def _seen_by(self, held: Held) -> frozenset[Kind] | None:
        """The kinds of check that can see its contamination. None if any that failed on it can."""
        causes = [held.asset] if held.is_cause else self.causes_above[held.asset]
        limits = [self.bad.seen_by[cause] for cause in causes if cause in self.bad.seen_by]
        return frozenset.intersection(*limits) if limits else None

    def _since(self, urns: Sequence[str] | frozenset[str]) -> int | None:
        """When the last of them became clean."""
        return max((self.clean[urn] for urn in urns), default=0) if all(urn in self.clean for urn in urns) else None

    def _inputs_since(self, urn: str) -> int | None:
        return self._since([*self.parents(urn), *self.causes_above.get(urn, self._all_causes)])

    def _ml(self, urn: str) -> Proof | Unproven:
        onset = self.bad.onset
        last_good = self.bad.last_good
        if entity_type(urn) == "mlModel":
            since = self._inputs_since(urn)
            own = judge_model(urn, self.ml, last_good=self._good_until(urn), onset=onset, inputs_clean_since=since)
            # The later time speaks only for this version: another may have read other tables.
            if isinstance(own, Proof) and own.method == "predates":
                return own
            return judge_model(urn, self.ml, last_good=last_good, onset=onset, inputs_clean_since=since)
        models = {one: self._inputs_since(one) for one in self.parents(urn) if entity_type(one) == "mlModel"}
        if last_good is not None:
            last_good = min((self._good_until(model) or last_good for model in models), default=last_good)
        return judge_deployment(urn, list(models), self.ml, last_good=last_good, onset=onset, inputs_clean_since=models)

    def _prove(self, subject: Subject, held: Held, checks: Sequence[Recheck]) -> Proof | None:
        """Its own rows outweigh whatever is claimed of it."""
        urn = held.asset
        # A recomputation forgives the lack of today's rows, which may be all that a stale table lacks.
        if (stale := self._stale(urn)) and stale.is_unbuilt:
            return None
        recomputed = self.recomputed.get(urn)
        claimed = self._by_records(subject, held, checks)
        if recomputed is None or held.is_cause or self._inputs_since(urn) is None:
            return claimed
        # If the number is still wrong though every table agrees, the fault has not been understood.
        shows_symptom = self.again is not None and urn == self.again.asset and bool(self.again.symptom)
        if not recomputed.agrees or shows_symptom or any(is_declared(one) and not one.after for one in checks):
            return None
        return Proof(
            method="recomputation",
            summary=f"{recomputed.evidence.summary}, which are clean.",
            evidence=(recomputed.evidence, *(claimed.evidence if claimed else ())),
            clean_since=min(claimed.clean_since, recomputed.at) if claimed else recomputed.at,
        )

    def _by_records(self, subject: Subject, held: Held, checks: Sequence[Recheck]) -> Proof | None:
        urn = held.asset
        live = build_of(subject) == "live"
        repaired = self._since(self.causes_above[urn])
        inputs = self._inputs_since(urn)
        # A view on the way stores nothing, so it is not where the fault is kept.
        is_passed_through = (
            live and self.again is not None and urn != self.again.asset and subject.asset.type == "dataset"
        )
        if repaired is None or (urn in self._suspected and not is_passed_through):
            return None
        if held.is_cause and not self.bad.values and lacks_rows(self.graph, urn, self.bad.since):
            return None
        is_hidden = self._seen_by(held) is not None
        by_dbt, whole_since = self._dbt_runs(subject, checks)
        if whole_since is None:
            # Its last run may have emptied it, and every test passes on an empty table.
            return self._by_parity(held, checks)
        proofs = []
        rebuilds = full_rebuilds(subject, self.steps[urn], by_dbt)
        repaired = max(repaired, whole_since)
        # A check may see one contamination and not another, and a parent that still fails would undo it.
        alone = len(self.causes_above[urn]) + held.is_cause == 1
        if (alone or (held.is_cause and inputs is not None)) and not any(map(self._is_failing, self.parents(urn))):
            is_live_cause = live and held.is_cause
            steps = self.steps[urn]
            proofs.append(
                by_check(checks, steps, rebuilds, after=repaired, live=is_live_cause, only_conclusive=is_hidden)
            )
        if inputs is not None and not held.is_cause:
            since = max(inputs, whole_since)
            proofs.append(self._by_parents(urn, checks, inputs) if live else by_rebuild(rebuilds, checks, since))
            if self._catches_up(subject):
                proofs.append(by_catching_up([*by_dbt, *uploaded_runs(subject)], checks, since))
        proofs.append(self._by_parity(held, checks))
        return min(filter(None, proofs), key=lambda proof: proof.clean_since, default=None)

    def _catches_up(self, subject: Subject) -> bool:
        """Whether an ordinary run mends it. Nothing says that another tool's run goes back for the days it missed."""
        return self._stale(subject.urn) is not None and subject.asset.materialization in skips.BUILT_BY_DBT

    def _by_parity(self, held: Held, checks: Sequence[Recheck]) -> Proof | None:
        # Equal counts show that a copy has its rows back, but not that the totals made from them are right again.
        counts_tell = not self.bad.values and (held.is_cause or self._seen_by(held) is None)
        if self._inputs_since(held.asset) is None or not counts_tell or self._still_fails(held.asset, checks):
            return None
        return parity(self.graph, held.asset, self.bad.since)

    def _still_fails(self, urn: str, checks: Sequence[Recheck]) -> bool:
        """An investigation that could not examine the asset has not failed."""
        look = self.again.causes.get(urn) if self.again else None
        return bool(look and look.fails) or any(not one.after for one in checks if one.key != reinvestigation.KEY)

    def _is_failing(self, urn: str) -> bool:
        checks = self.outcomes[urn].checks if urn in self.outcomes and urn not in self.clean else ()
        return any(not check.after for check in checks)

    def _by_parents(self, urn: str, checks: Sequence[Recheck], inputs: int) -> Proof | None:
        parents = self.parents(urn) or sorted(self.causes_above[urn])
        if any(not check.after and (check.last_bad > inputs or is_declared(check)) for check in checks):
            return None
        evidence = tuple(
            Evidence(one, "hold", "state", "released", "released", show_holds(one), said, iso(self.clean[one]))
            for one in parents[:MOST_CITED]
            for said in [f"{name_of(one)} has been clean since {spoken(self.clean[one])}"]
        )
        summary = f"It stores no data, and what it shows is clean: {names(parents)}."
        return Proof(method="parents", summary=summary, evidence=evidence, clean_since=inputs)

    def _has_run_on_clean_inputs(self, subject: Subject) -> bool:
        inputs = self._inputs_since(subject.urn)
        starts = [run.started for run in recorded_runs(subject)]
        starts += [run.started for run in self.graph.reported_runs(subject.urn) if run.outcome == "built"]
        return inputs is not None and any(started >= inputs for started in starts)

    def _has_unbacked_run(self, subject: Subject, checks: Sequence[Recheck]) -> bool:
        """Whether a run that only DataHub knows of stands between it and its proof."""
        runs = recorded_runs(subject)
        known = [run.ended for run in self.graph.reported_runs(subject.urn)]
        known += [step.ended for step in self.steps[subject.urn]]
        if not runs or runs[-1].ended <= max(known, default=0):
            return False
        if self._dbt_runs(subject, checks).whole_since is None and any(check.after for check in checks):
            return True
        would_prove = not self.held[subject.urn].is_cause and (build_of(subject) == "full" or self._catches_up(subject))
        inputs = self._inputs_since(subject.urn)
        return would_prove and inputs is not None and runs[-1].started >= inputs

    def _action(self, subject: Subject, held: Held, checks: Sequence[Recheck]) -> str:
        urn = held.asset
        build = build_of(subject)
        dirty = [one for one in self.parents(urn) or sorted(self.causes_above[urn]) if one not in self.clean]
        waived = [one for one in dirty if self.held[one].released]
        failing = [check for check in checks if not check.after]
        rebuild = "rebuild it" if build == "full" else "rebuild it as a full refresh"
        if waived:
            then = "Once that is repaired and proven, this can be too; or ask for a waiver."
            return f"{names(waived)} was released without proof. {then}"
        wait = f"Wait until {names(dirty)} {'is' if len(dirty) == 1 else 'are'} clean." if dirty else ""
        if self._catches_up(subject) and not self._has_run_on_clean_inputs(subject):
            run = "Then run it" if dirty else "Run it"
            return f"{wait} {run} as usual, so that it catches up. It needs no full refresh.".strip()
        recomputed = self.recomputed.get(urn)
        if recomputed and not recomputed.agrees and not dirty and not held.is_cause:
            return f"{recomputed.evidence.summary}. {rebuild.capitalize()}, or only those days, then verify again."
        if self.again and urn in self._suspected and self._since(self.causes_above[urn]) is not None:
            root = name_of(self.again.asset)
            then = f"Rebuild every table from the cause down to {root}, in full, then verify again."
            return f"No rebuild proves it clean yet. {self.again.symptom} {then}"
        if not dirty and self._has_unbacked_run(subject, checks) and not failing:
            return UNBACKED
        if dirty:
            then = "It then clears by itself." if build == "live" else f"Then {rebuild}."
            return f"{wait} {then}"
        look = self.again.causes.get(urn) if self.again else None
        if look and look.found:
            return f"Repair it, then verify again. The investigation still finds this: {look.found}"
        if look and look.left:
            return f"Its repair is not complete. {look.left} Verify again once that is mended, or {WAIVE}."
        if look and look.obstacle:
            return f"Its repair could not be shown. {look.obstacle} Verify again once that is mended, or {WAIVE}."
        if subject.probe_failure and checks:
            return f"Its checks could not be run. {subject.probe_failure}"
        if failing:
            mend = "Repair it" if held.is_cause or build == "live" else rebuild.capitalize()
            return f"{mend}, so that this passes: {failing[0].before.summary}."
        if held.is_cause and self._seen_by(held) is not None and not any(check.conclusive for check in checks):
            return f"No check on record could see this fault, so none can prove its repair. Repair it, then {WAIVE}."
        if held.is_cause and not checks:
            return f"No failing check is on record for it, so none can prove its repair. Repair it, then {WAIVE}."
        if held.is_cause:
            return f"Its signals look good again, which does not show that every row is. Reload it in full, or {WAIVE}."
        if subject.asset.materialization == "snapshot":
            return f"No run can rebuild a snapshot's history. Correct or restore its bad versions, then {WAIVE}."
        return f"{rebuild.capitalize()}: no such run is known to have started since its parents became clean."
