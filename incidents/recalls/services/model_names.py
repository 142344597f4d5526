"""What a registered model's name stands for, when a pipeline asks whether it is held."""

from collections.abc import Sequence

from approvals.errors import Conflict
from incidents.models import BLOCKING, Hold
from incidents.policy import load_policy
from incidents.recalls.services.ml_facts import MODEL, blocked_versions, contaminated_in_use
from lineage.core.urns import group_of, name_of, parse_urn
from lineage.gateways.registry.reader import read_models

GROUP = "mlModelGroup"


class RegistryUnread(Conflict):
    code = "registry_unread"


def group_named(given: str) -> str | None:
    """The URN of the registered model of that name, if a version of it is blocked. DataHub is not asked."""
    urn = parse_urn(given)
    is_urn = urn is not None and urn.type == GROUP
    name = name_of(given) if is_urn else given
    groups = {group_of(hold.asset, name) for hold in blocked_versions(name, load_policy().recovery.registry)}
    if is_urn:
        groups &= {given}
    return groups.pop() if len(groups) == 1 else None


def holds_of_versions(group: str, versions: Sequence[str]) -> list[Hold]:
    """The holds that block any version of the group. `versions` are those that DataHub lists in it."""
    listed = Hold.objects.filter(type=MODEL, state__in=BLOCKING, asset__in=versions).select_related("recall")
    return sorted({*listed, *_holds_on_registered_versions(group)}, key=lambda hold: hold.pk)


def holds_in_use(group: str, versions: Sequence[str]) -> list[Hold]:
    """The holds that block a version that is in use. MLflow is read only if some version is blocked."""
    registered = _holds_on_registered_versions(group)
    # Nothing says which version of a model outside MLflow is in use, so any may be.
    holds = [hold for hold in holds_of_versions(group, versions) if hold not in registered]
    models, unread = read_models([hold.asset for hold in registered], load_policy().recovery.registry)
    if unread and not holds:
        reason = next(iter(unread.values()))
        raise RegistryUnread(f"A version of {name_of(group)} is held, and its aliases could not be read. {reason}")
    return holds + [
        hold for hold in registered if hold.asset in models and contaminated_in_use(hold, models[hold.asset])
    ]


def _holds_on_registered_versions(group: str) -> list[Hold]:
    name = name_of(group)
    blocked = blocked_versions(name, load_policy().recovery.registry)
    return [hold for hold in blocked if group_of(hold.asset, name) == group]
