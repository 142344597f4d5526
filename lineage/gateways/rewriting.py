"""A fix that a language model writes, where history yields none. It is kept only if a trial shows a cure."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.types import dialect_of
from lineage.core.urns import platform_of
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.fixes.diffs import Edit
from lineage.fixes.goals import Goal, goal_of
from lineage.fixes.result import Fix, NoDraft
from lineage.fixes.rewrites import accepted
from lineage.gateways.drafting import Draft, Drafter, pinned
from lineage.gateways.git import GitFailure
from lineage.gateways.investigation import Investigator
from lineage.gateways.workspace import FileTrials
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
    if fault.kind == Kind.FRESHNESS or (found := workspace.place(asset)) is None:
        raise NoDraft("It was not asked, as there is no SQL file whose change could cure this.")
    try:
        clone, file = found[0], found[1]()
    except NoDraft as why:
        raise NoDraft(f"It was not asked, because {why}.") from None
    goal = goal_of(Subject(asset, workspace.graph, workspace.investigator.policy), fault)
    inputs = workspace.inputs(asset)
    trials = FileTrials(workspace, asset, clone, file.text)
    # This measurement is remembered, so it costs no further probe.
    baseline = trials.trial(goal, file.text)
    if goal is None or baseline.verdict != "not_cured":
        raise NoDraft(f"It was not asked, as no trial could show a cure. {baseline.note}")
    dialect = dialect_of(platform_of(asset.urn))
    text = accepted(file.text, write(Assignment(cause, asset, inputs, goal, dialect, file.text)), goal, dialect)
    trial = trials.trial(goal, text)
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
