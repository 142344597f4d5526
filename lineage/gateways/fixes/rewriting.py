"""A fix that a language model writes, where history yields none. It is kept only if a trial shows a cure."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset, Snapshot
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.fixes.diffs import Edit, File
from lineage.fixes.faults import Fault
from lineage.fixes.goals import Goal, goal_of
from lineage.fixes.result import Fix, NoDraft, Trial
from lineage.fixes.rewrites import validate_rewrite
from lineage.gateways.definitions.compiler import dialect_for
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.fixes.drafting import Draft, Drafter, finish_draft
from lineage.gateways.fixes.repairs import compiled_or_why
from lineage.gateways.fixes.workspace import Changes, FileTrials, Workspace
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.git import GitFailure
from lineage.investigation.wording import short_name
from lineage.signals.subject import Subject


class Assignment(msgspec.Struct, frozen=True):
    """`text` is the asset's own file, the only one that can change."""

    cause: Cause
    asset: Asset
    inputs: list[Asset]
    goal: Goal
    dialect: str | None
    text: str


Writer = Callable[[Assignment], str]


def rewrite(
    investigator: Investigator, snapshot: Snapshot, diagnosis: Diagnosis, fix: Fix, model: str, write: Writer
) -> Draft:
    """A cure for the cause that `fix` is about; or else `fix`, with why there is none. `write` raises NoDraft."""
    cause = next(cause for cause in diagnosis.causes if (cause.asset, cause.column) == (fix.asset, fix.column))
    try:
        draft = _rewrite(Drafter(investigator, Graph(snapshot)), cause, model, write)
    except (NoDraft, GitFailure) as why:
        return Draft(replace(fix, model_note=f"No fix came from the language model {model}. {why}"))
    return replace(draft, fix=replace(draft.fix, left_out=fix.left_out, owner_note=fix.owner_note))


def _rewrite(drafter: Drafter, cause: Cause, model: str, write: Writer) -> Draft:
    workspace = drafter.workspace
    fault = drafter.fault(cause)
    asset = fault.asset
    clone, file = _read_sql_file(workspace, fault)
    trials = _Trials(drafter, cause, clone, file)
    goal = trials.goal
    baseline = trials.run(file.text)
    if goal is None or baseline.verdict != "not_cured":
        raise NoDraft(f"It was not asked, as no trial could show a cure. {baseline.note}")
    dialect = dialect_for(asset)
    written = write(Assignment(cause, asset, workspace.inputs(asset), goal, dialect, file.text))
    text = validate_rewrite(file.text, written, goal, dialect)
    if trials.is_on_symptom and not fault.column:
        # An edit is blamed as a whole, so any column may be the one whose symptom could be hidden.
        for column in asset.columns:
            validate_rewrite(file.text, written, Goal(column=column.name), dialect)
    trial = trials.run(text)
    if trial.verdict != "cures":
        # Why it could not be tried may quote the model's SQL.
        reason = trial.note if trial.verdict == "not_cured" else "It may call an unknown function, or be too slow."
        raise NoDraft(f"The trial of its SQL showed no cure. {reason}")
    fix = Fix(
        asset=asset.urn,
        column=fault.column,
        outcome="cures",
        method="model",
        model=model,
        title=f"Model-written fix for {short_name(asset.urn)}{f'.{fault.column}' if fault.column else ''}",
        summary=f"The language model {model} wrote this change to {file.path}, since no recorded change could be "
        "reverted. The trial shows that the failing check passes, not that the SQL is right: review every line.",
        trials=(trial,),
    )
    return finish_draft(fix, clone, (Edit(file, text),), [asset])


def _read_sql_file(workspace: Workspace, fault: Fault) -> tuple[Clone, File]:
    sql_file = None if fault.kind == Kind.FRESHNESS else workspace.sql_file(fault.asset)
    if sql_file is None:
        raise NoDraft("It was not asked, as there is no SQL file whose change could cure this.")
    try:
        return sql_file.clone, sql_file.read()
    except NoDraft as why:
        raise NoDraft(f"It was not asked, because {why}.") from None


class _Trials:
    """Tries texts of the file: on the symptom if the fault's effect was measured, else on the check that failed."""

    def __init__(self, drafter: Drafter, cause: Cause, clone: Clone, file: File) -> None:
        workspace = drafter.workspace
        fault = drafter.fault(cause)
        definition = workspace.definitions.get(fault.asset.urn)
        self._drafter = drafter
        self._cause = cause
        self._clone = clone
        self._file = file
        self._current_sql = definition.sql if definition else ""
        self.is_on_symptom = cause.effect is not None and bool(self._current_sql)
        self.goal: Goal | None = Goal(column=fault.column)
        if not self.is_on_symptom:
            self.goal = goal_of(Subject(fault.asset, workspace.graph, workspace.investigator.policy), fault)
        self._file_trials = FileTrials(workspace, fault.asset, clone, file.text)

    def run(self, text: str) -> Trial:
        if not self.is_on_symptom:
            return self._file_trials.trial(self.goal, text)
        changes = Changes(self._clone)
        changes.write(self._file.path, text)
        sql, problem = compiled_or_why(self._drafter.workspace, changes)
        if text == self._file.text:
            sql = {self._cause.asset: self._current_sql}
        return self._drafter.try_on_symptom(self._cause, sql, problem)
