"""From a diagnosis to its fix: everything that is read, in order, around the engines that draft and judge."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.times import parse_time
from lineage.core.types import dialect_of
from lineage.core.urns import name_of, platform_of
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.fixes import faults, reverts
from lineage.fixes.diffs import Edit, File, branch_name
from lineage.fixes.faults import AGAIN, Fault
from lineage.fixes.goals import Goal, goal_of
from lineage.fixes.renames import follow
from lineage.fixes.result import ChangedFile, Fix, NoDraft, Remark, Trial, overall
from lineage.gateways.clones import Clone
from lineage.gateways.commits import ProjectHistory
from lineage.gateways.datahub.consumers import read_downstream
from lineage.gateways.git import GitFailure
from lineage.gateways.investigation import Investigator
from lineage.gateways.repositories import RepositoryPolicy, file_of
from lineage.gateways.revisions import read_revisions
from lineage.signals.subject import Subject

if TYPE_CHECKING:
    from lineage.gateways.trying import Bench

MOST_CAUSES, MOST_CANDIDATES, MOST_READERS = 5, 4, 20


class Draft(msgspec.Struct, frozen=True):
    """A fix, with what it takes to propose it."""

    fix: Fix
    edits: tuple[Edit, ...] = ()
    repository: RepositoryPolicy | None = None


def draft_fix(investigator: Investigator, snapshot: Snapshot, diagnosis: Diagnosis) -> Draft:
    """For the first cause that has one to propose. Raises only what the catalog does."""
    drafter, drafts = Drafter(investigator, Graph(snapshot)), []
    for cause in diagnosis.causes[:MOST_CAUSES]:
        drafts.append(drafter.draft(cause))
        if drafts[-1].fix.is_proposable:
            break
    best = min(drafts, key=lambda one: (not one.fix.is_proposable, not one.fix.diff))
    reasons = {one.fix.asset: one.fix.summary for one in drafts}
    others = [
        Remark(cause.asset, reasons.get(cause.asset, "It is another cause, and needs a fix of its own."))
        for cause in diagnosis.causes
        if cause.asset != best.fix.asset
    ]
    return replace(best, fix=replace(best.fix, left_out=(*best.fix.left_out, *others)))


class Drafter:
    def __init__(self, investigator: Investigator, graph: Graph) -> None:
        self.investigator, self.graph = investigator, graph
        self._clones: dict[str, Clone] = {}

    def fault(self, cause: Cause) -> Fault:
        return Fault(
            asset=self.graph.assets[cause.asset],
            column=cause.column,
            kind=cause.kind,
            onset=parse_time(cause.onset),
            last_good=parse_time(cause.last_good) if cause.last_good else None,
            evidence=cause.evidence,
            code_changed=cause.change is not None and cause.change.type in ("commit", "definition"),
        )

    def draft(self, cause: Cause) -> Draft:
        fault = self.fault(cause)
        try:
            if fault.kind == Kind.FRESHNESS:
                raise faults.stale(fault)
            renames = faults.renames(self.graph, fault)
            return self._follow(fault, renames) if renames else self._revert(fault)
        except NoDraft as refusal:
            summary, steps = str(refusal), refusal.steps
        except GitFailure as failure:
            summary = f"There is no diff, because a repository could not be read: {failure}"
            steps = ("Run `headwater doctor`, and repair the clone or its entry in the policy file.", AGAIN)
        return Draft(Fix(asset=cause.asset, column=cause.column, outcome="no_diff", summary=summary, next_steps=steps))

    def _revert(self, fault: Fault) -> Draft:
        asset = fault.asset
        if (found := self.place(asset)) is None:
            if fault.kind == Kind.JOB_FAILED and not fault.code_changed:
                raise faults.unchanged(fault)
            raise _unlisted(f"the SQL of {fault.name}")
        clone, read = found
        try:
            file = read()
            since = fault.since - DEPLOYED_WITHIN
            revisions = list(clone.revisions(asset.urn, file, since=since, until=fault.onset + 999))
        except NoDraft as refusal:
            raise NoDraft(f"There is no diff for {fault.name}, because {refusal}.", *refusal.steps) from None
        revisions += read_revisions(self.investigator.catalog, asset, since=fault.since)
        candidates = reverts.candidates(fault, file.text, revisions, dialect_of(platform_of(asset.urn)))
        goal = goal_of(Subject(asset, self.graph, self.investigator.policy), fault)
        bench = self.bench(asset, [self.graph.assets[urn] for urn in self.graph.inputs(asset.urn)], clone)
        tried: list[tuple[reverts.Candidate, Trial]] = []
        for candidate in candidates[:MOST_CANDIDATES]:
            was_committed = candidate.revisions[0].source == "commit"
            tried.append((candidate, bench.trial(goal, file.text, candidate.text, was_committed=was_committed)))
            if tried[-1][1].verdict in ("cures", "not_reproduced"):
                break
        candidate, trial = tried[-1] if tried[-1][1].verdict in ("cures", "not_reproduced") else tried[0]
        if trial.verdict == "untried" and candidate.doubt:
            raise candidate.doubt
        label = candidate.revisions[0].label
        fix = _fix(
            fault,
            "revert",
            title=f"Revert the change that broke {short_name(asset)}{f'.{fault.column}' if fault.column else ''}",
            summary=f"The draft reverts {label}, which coincides with the {fault.kind.label} in {fault.name}. "
            f"Other edits to {file.path} are kept.",
            evidence=[revision.evidence for revision in candidate.revisions],
            trials=(trial,),
        )
        return pinned(fix, clone, (Edit(file, candidate.text),), [asset])

    def _follow(self, fault: Fault, renames: Mapping[str, str]) -> Draft:
        investigator, table = self.investigator, fault.asset
        said = ", ".join(f"{old} to {new}" for old, new in renames.items())
        if not investigator.repositories:
            raise _unlisted(f"the readers of {fault.name}, which renamed {said}")
        at, policy = self.graph.snapshot.at, investigator.policy.signals
        below = Graph(read_downstream(investigator.catalog, table.urn, at=at, policy=policy, progress=lambda _: None))
        readers = [
            asset
            for urn, asset in below.assets.items()
            if asset.type == "dataset" and asset.presence == "present" and below.snapshot.root in below.inputs(urn)
        ]
        left = [] if below.snapshot.complete else [Remark(table.urn, "Not all of its readers could be listed.")]
        edits: dict[Asset, Edit] = {}
        clone: Clone | None = None
        for reader in readers:
            try:
                if (found := self.place(reader)) is None:
                    raise NoDraft("no repository in the policy file holds its SQL")
                its_clone, file = found[0], found[1]()
                if (text := follow(file.text, table, renames, dialect_of(platform_of(reader.urn)))) == file.text:
                    continue
                if clone not in (None, its_clone) or len(edits) == MOST_READERS:
                    raise NoDraft(f"one draft covers one project, and at most {MOST_READERS} files")
                clone, edits[reader] = its_clone, Edit(file, text)
            except NoDraft as refusal:
                left.append(Remark(reader.urn, f"It was not edited, because {refusal}."))
        if clone is None:
            why = " ".join(f"{name_of(one.asset)}: {one.reason}" for one in left[:5])
            raise NoDraft(
                f"{fault.name} renamed {said}, but there is no diff. {why or 'No reader names the old column now.'}",
                "Where a reader still uses the old name, have it select the new column under that name. Rebuild them.",
            )
        trials = tuple(
            self.bench(reader, [table], clone).trial(
                Goal(columns=tuple(one.name for one in reader.columns if one.name in renames)),
                edit.file.text,
                edit.text,
                was_committed=True,
            )
            for reader, edit in edits.items()
        )
        fix = _fix(
            fault,
            "follow_rename",
            title=f"Follow the rename of {short_name(table)}.{fault.column} to {renames[fault.column or '']}",
            summary=f"{fault.name} renamed {said}, to judge by the columns' types. The draft has its readers select "
            "the new name under the old one, so that their own columns stay as they are.",
            evidence=fault.evidence[:1],
            trials=trials,
        )
        return pinned(replace(fix, left_out=tuple(left)), clone, tuple(dict.fromkeys(edits.values())), list(edits))

    def place(self, asset: Asset) -> tuple[Clone, Callable[[], File]] | None:
        """The clone that should hold the asset's SQL, and how to read it."""
        if (found := file_of(self.investigator.repositories, asset, by_name=True)) is None:
            return None
        repository, file = found
        if (key := f"{repository.project} {repository.path}") not in self._clones:
            self._clones[key] = Clone(repository, self.investigator.base)
        clone = self._clones[key]
        return clone, partial(clone.read, file, anywhere=asset.dbt_id.startswith("model."))

    def bench(self, asset: Asset, inputs: Sequence[Asset], clone: Clone) -> "Bench":
        # SQLAlchemy and the drivers are heavy, and most causes get no draft to try.
        from lineage.gateways.trying import Bench

        return Bench(self.investigator, asset, inputs, ProjectHistory(clone, since=self.graph.snapshot.at).project)


def short_name(asset: Asset) -> str:
    return name_of(asset.urn).rpartition(".")[2]


def _unlisted(what: str) -> NoDraft:
    return NoDraft(
        f"There is no diff, because no repository in the policy file holds {what}.",
        "If SQL of yours builds it, list a clone under `repositories`, and diagnose the incident again.",
        "If it is loaded from elsewhere, ask its owners to correct it at the source.",
    )


def _fix(
    fault: Fault,
    method: Literal["revert", "follow_rename"],
    *,
    title: str,
    summary: str,
    evidence: Sequence[Evidence],
    trials: tuple[Trial, ...],
) -> Fix:
    verdict = overall(trials)
    if verdict == "not_reproduced":
        raise NoDraft(
            f"There is no diff for {fault.name}, because the SQL that it would change passes the check on today's "
            "inputs. The fault is not in that SQL as it is now.",
            "Look at the run that built it, and at whether its SQL has been deployed. Then rebuild it in full.",
        )
    return Fix(
        asset=fault.asset.urn,
        column=fault.column,
        outcome=verdict,
        summary=summary + (" It does not cure the check, so it is not proposed." if verdict == "not_cured" else ""),
        method=method,
        title=title,
        evidence=tuple(evidence),
        trials=trials,
    )


def pinned(fix: Fix, clone: Clone, edits: tuple[Edit, ...], built: Sequence[Asset]) -> Draft:
    names = ", ".join(map(short_name, built))
    how = ", with a full refresh" if any(asset.materialization == "incremental" for asset in built) else ""
    steps = [f"Once the change is merged, rebuild {names} and everything downstream{how}."]
    if not fix.is_proposable:
        steps = ["The change may be only part of the fault. Look at its inputs, and at the other changes of that time."]
    elif not (clone.policy.github or clone.policy.remote):
        steps.insert(0, "Apply the diff with `git apply`. For a pull request, give the repository a `github`.")
    placed = replace(
        fix,
        next_steps=tuple(steps),
        diff="".join(edit.diff for edit in edits),
        files=tuple(ChangedFile(path=edit.file.path, blob=edit.file.blob, new_blob=edit.blob) for edit in edits),
        project=clone.policy.project,
        base=clone.branch,
        commit=clone.commit,
        branch=branch_name(name_of(fix.asset).rpartition(".")[2], clone.branch, edits),
    )
    return Draft(placed, edits, clone.policy)
