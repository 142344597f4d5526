"""Sources that must be asked."""

from incidents.policy.routing import RoutingPolicy


def start_polls(policy: RoutingPolicy) -> None:
    pass
