from tests.pagerduty.conftest import pagerduty, world

__all__ = ["pagerduty", "world"]
