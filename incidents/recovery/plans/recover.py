"""The effects of a `recover` plan."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from approvals.plans import Change
from incidents.policy import Policy, policy_folder
from incidents.policy.steps import Step
from incidents.recovery.plans.damage import Damage
from incidents.recovery.plans.periods import Period
from incidents.recovery.plans.steps import (
    FurtherRepair,
    RestoreSnapshot,
    StepContent,
    common_fields,
    fixed_content,
    selector,
)
from lineage.core.errors import InvalidInput, LineageError
from lineage.core.snapshot import Asset
from lineage.core.times import iso
from lineage.core.urns import name_of, names
from lineage.gateways.backups.store import NeedsReload


class Recovery(Struct, frozen=True):
    changes: tuple[Change, ...]
    # The URNs of the held assets that they are meant to repair.
    covers: frozenset[str]
    # Sentences on what was left out, and why.
    notes: tuple[str, ...]


def choose_recovery(
    policy: Policy,
    held: Sequence[Asset],
    *,
    before: int,
    damage: Mapping[str, Sequence[Damage]],
    period: Period,
    only: Collection[str] = (),
) -> Recovery:
    """Plans the steps that match a held asset, in the policy's order. It writes nothing.

    Snapshots taken before `before` are good. `damage` is by URN. `only` names the steps to use, if not all.
    """
    builder = _RecoveryBuilder(policy)
    for step in _select_steps(policy, only):
        assets = _assets_for(step, held)
        if not assets:
            if only:
                builder.notes.append(f"{step.name} is left out: it matches no held asset that it could repair.")
        elif step.restore:
            for asset in assets:
                builder.add_restore(step, asset, before, damage.get(asset.urn, [Damage()]))
        else:
            builder.add_rebuild(step, assets, period)
    return builder.result()


class _RecoveryBuilder:
    """Collects the steps in order. What a restore cannot repair decides what the later steps may do."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.contents: list[StepContent] = []
        self.notes: list[str] = []
        # The URNs of the tables that a restore could not repair.
        self.unrestored: list[str] = []
        # Those of them that a later step may reload, each with the days that it must cover.
        self.days_to_reload: dict[str, tuple[str, ...]] = {}

    def add_restore(self, step: Step, asset: Asset, before: int, damage: Sequence[Damage]) -> None:
        try:
            self.contents += _plan_restore_step(self.policy, step, asset, before, damage, self.notes)
        except LineageError as error:
            self.unrestored.append(asset.urn)
            self.notes.append(f"{step.name} cannot restore {name_of(asset.urn)}. {error}")
            if isinstance(error, NeedsReload):
                self.days_to_reload[asset.urn] = error.days

    def add_rebuild(self, step: Step, assets: Sequence[Asset], period: Period) -> None:
        """For any step but a restore. While a table is unrestored, only a step that reloads one is added."""
        reloaded = [asset.urn for asset in assets if asset.urn in self.days_to_reload]
        if self.unrestored and not reloaded:
            tables = names(self.unrestored)
            self.notes.append(f"{step.name} is left out: it could rebuild from the bad data in {tables}.")
            return
        self.unrestored = [urn for urn in self.unrestored if urn not in reloaded]
        days = _restored_days(self.contents)
        for days_of_table in self.days_to_reload.values():
            days += days_of_table
        if content := fixed_content(self.policy, step, assets, period.covering(days)):
            self.contents.append(content)

    def result(self) -> Recovery:
        return Recovery(
            changes=tuple(content.on(content.assets[0].urn) for content in self.contents),
            covers=frozenset(asset.urn for content in self.contents for asset in content.assets),
            notes=tuple(self.notes),
        )


def _select_steps(policy: Policy, only: Collection[str]) -> list[Step]:
    step_names = [step.name for step in policy.recovery.steps]
    if unknown := sorted(set(only).difference(step_names)):
        listed = f"The steps are: {', '.join(step_names)}." if step_names else "The policy file has no recovery.steps."
        raise InvalidInput(f"The step {unknown[0]!r} is not on the allowlist. {listed}")
    return [step for step in policy.recovery.steps if not only or step.name in only]


def _assets_for(step: Step, held: Sequence[Asset]) -> list[Asset]:
    by_urn = {asset.urn: asset for asset in held if _can_repair(step, asset)}
    return [by_urn[urn] for urn in sorted(by_urn)]


def _restored_days(contents: Sequence[StepContent]) -> list[str]:
    """A restore may find bad days that the diagnosis did not, and what it leaves there must be loaded again."""
    restores = [content for content in contents if isinstance(content, RestoreSnapshot)]
    scopes = [repair.scope for restore in restores for repair in restore.repairs]
    return [day for scope in scopes if scope for day in scope.days]


def _can_repair(step: Step, asset: Asset) -> bool:
    if step.restore and (asset.type != "dataset" or asset.is_view):
        return False
    return step.matches(asset) and not (step.dbt and selector(asset.dbt_id) is None)


def _plan_restore_step(
    policy: Policy, step: Step, asset: Asset, before: int, damage: Sequence[Damage], notes: list[str]
) -> list[StepContent]:
    # The warehouse drivers are slow to load, so they are imported only when a restore is planned.
    from incidents.recovery.plans.restores import plan_restore

    assert step.restore
    with plan_restore(policy, step, asset, before, damage, base=policy_folder()) as plan:
        change = plan.rehearsal
    first, *others = plan.repairs
    backup = first.backup
    if change.rows is None:
        notes.append(f"{step.name} leaves {name_of(asset.urn)} alone: it already has the rows of {backup.id}.")
        return []
    if plan.left_to_reload:
        notes.append(f"{step.name} repairs only part of {name_of(asset.urn)}. {plan.left_to_reload}")
    further = [
        FurtherRepair(snapshot=other.id, taken_at=iso(other.taken_at), checksum=other.checksum, scope=scope)
        for other, scope, _ in others
    ]
    restore = RestoreSnapshot(
        **common_fields(policy, step, [asset]),
        url=step.restore.url,
        warehouse=backup.warehouse,
        table=backup.table,
        snapshot=backup.id,
        taken_at=iso(backup.taken_at),
        checksum=backup.checksum,
        rows_kept=change.kept,
        rows_discarded=change.discarded.rows,
        rows_brought_back=change.brought_back.rows,
        discarded_checksum=change.discarded.checksum,
        brought_back_checksum=change.brought_back.checksum,
        scope=first.scope,
        further=tuple(further),
        left_to_reload=plan.left_to_reload,
    )
    return [restore]
