"""A fix that a language model writes, where history yields none. It is kept only if a trial shows a cure."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset, Snapshot
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.fixes.diffs import Edit
from lineage.fixes.goals import Goal, goal_of
from lineage.fixes.result import Fix, NoDraft, Trial
from lineage.fixes.rewrites import accepted
from lineage.gateways.definitions.compiling import dialect_for
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.fixes.drafting import Draft, Drafter, pinned
from lineage.gateways.fixes.repairs import compiled_or_why
from lineage.gateways.fixes.workspace import Changes, FileTrials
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
    cause = next(one for one in diagnosis.causes if (one.asset, one.column) == (fix.asset, fix.column))
    try:
        draft = _rewrite(Drafter(investigator, Graph(snapshot)), cause, model, write)
    except (NoDraft, GitFailure) as why:
        return Draft(replace(fix, model_note=f"No fix came from the language model {model}. {why}"))
    return replace(draft, fix=replace(draft.fix, left_out=fix.left_out, owner_note=fix.owner_note))


def _rewrite(drafter: Drafter, cause: Cause, model: str, write: Writer) -> Draft:
    workspace = drafter.workspace
    fault = drafter.fault(cause)
    asset = fault.asset
    policy = workspace.investigator.policy
    if fault.kind == Kind.FRESHNESS or (found := workspace.place(asset)) is None:
        raise NoDraft("It was not asked, as there is no SQL file whose change could cure this.")
    try:
        clone = found[0]
        file = found[1]()
    except NoDraft as why:
        raise NoDraft(f"It was not asked, because {why}.") from None
    definition = workspace.definitions.get(asset.urn)
    by_effect = cause.effect is not None and definition is not None and bool(definition.sql)
    goal = Goal(column=fault.column) if by_effect else goal_of(Subject(asset, workspace.graph, policy), fault)
    trials = FileTrials(workspace, asset, clone, file.text)

    def tried(text: str) -> Trial:
        if not by_effect:
            return trials.trial(goal, text)
        changes = Changes(clone)
        changes.write(file.path, text)
        sql, problem = compiled_or_why(workspace, changes)
        if text == file.text and definition:
            sql = {asset.urn: definition.sql}
        return drafter.try_on_symptom(cause, sql, problem)

    baseline = tried(file.text)
    if goal is None or baseline.verdict != "not_cured":
        raise NoDraft(f"It was not asked, as no trial could show a cure. {baseline.note}")
    dialect = dialect_for(asset)
    written = write(Assignment(cause, asset, workspace.inputs(asset), goal, dialect, file.text))
    text = accepted(file.text, written, goal, dialect)
    # An edit is blamed as a whole, so any column may be the one whose symptom could be hidden.
    for column in asset.columns if by_effect and not fault.column else ():
        accepted(file.text, written, Goal(column=column.name), dialect)
    trial = tried(text)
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
    return pinned(fix, clone, (Edit(file, text),), [asset])
