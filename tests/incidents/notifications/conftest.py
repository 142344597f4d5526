from tests.incidents.integrations.pagerduty.conftest import world

__all__ = ["world"]
