from tests.pagerduty.conftest import world

__all__ = ["world"]
