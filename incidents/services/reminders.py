"""Plans that wait."""

from incidents.policy.routing import RoutingPolicy


def remind(policy: RoutingPolicy) -> None:
    pass
