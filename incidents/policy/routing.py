"""The `routing` section of the policy file: which asset an alert means, and who hears of an incident."""

import re
from datetime import datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta

from incidents.policy.alert_rules import AlertRule
from incidents.policy.pagerduty import PagerDutyPolicy
from incidents.policy.slack import SlackPolicy
from incidents.policy.sources import SourcesPolicy
from lineage.core.limits import Section
from lineage.impact.result import Severity

Clock = Annotated[str, Meta(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$", description="Such as 22:00.")]


class QuietHours(Section, frozen=True):
    """A page waits for their end, unless it is severe enough."""

    start: Clock
    end: Clock
    zone: Annotated[str, Meta(description="Such as Europe/Berlin.")] = "UTC"
    except_from: Annotated[Severity, Meta(description="This severity and worse page all the same.")] = "critical"

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{self.zone!r} is not a time zone; write one like Europe/Berlin") from None

    def cover(self, moment: datetime) -> bool:
        start = _parse_clock(self.start)
        end = _parse_clock(self.end)
        now = moment.astimezone(ZoneInfo(self.zone)).time()
        if start <= end:
            return start <= now < end
        # The quiet hours span midnight.
        return now >= start or now < end


def _parse_clock(clock: str) -> time:
    hour, minute = clock.split(":")
    return time(int(hour), int(minute))


class Destination(Section, frozen=True):
    slack: Annotated[str, Meta(description="A channel's id, or #name.")] = ""
    pagerduty: Annotated[str, Meta(description="A routing key, as `${VAR}`.")] = ""
    email: tuple[Annotated[str, Meta(pattern=r"^[^@\s,;<>]+@[^@\s,;<>]+$")], ...] = ()

    def __post_init__(self) -> None:
        if self.pagerduty and not re.fullmatch(r"\$\{\w+\}", self.pagerduty):
            raise ValueError("a routing key is a secret: write it as ${VARIABLE}")

    @property
    def key_variable(self) -> str:
        return self.pagerduty[2:-1]


class Route(Destination, frozen=True):
    """It takes the incidents whose causes have one of its owners or domains. With both listed, one of each."""

    owners: Annotated[tuple[str, ...], Meta(description="DataHub users and groups, by URN or name.")] = ()
    domains: Annotated[tuple[str, ...], Meta(description="DataHub domains, by URN or id.")] = ()
    page_from: Annotated[Severity | None, Meta(description="Default: routing.page_from.")] = None
    quiet_hours: Annotated[QuietHours | None, Meta(description="Default: routing.quiet_hours.")] = None
    backup: Annotated[Destination | None, Meta(description="Default: routing.backup.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.owners or self.domains):
            raise ValueError("a route needs owners or domains; what no route takes goes to routing.fallback")


class RoutingPolicy(Section, frozen=True):
    rules: Annotated[tuple[AlertRule, ...], Meta(description="The first that fits an alert decides.")] = ()
    routes: tuple[Route, ...] = ()
    fallback: Annotated[Destination, Meta(description="For what no route takes, and for DataHub being down.")] = (
        Destination()
    )
    page_from: Annotated[Severity, Meta(description="The least severity that pages.")] = "medium"
    quiet_hours: QuietHours | None = None
    remind_every: Annotated[timedelta, Meta(description="While a plan waits for approval.")] = timedelta(hours=2)
    reminders: Annotated[int, Meta(ge=0, le=100, description="The most that one plan gets.")] = 3
    escalate_after: Annotated[timedelta, Meta(description="A plan that waits this long goes to the backup.")] = (
        timedelta(hours=4)
    )
    backup: Destination | None = None
    sources: SourcesPolicy = SourcesPolicy()
    slack: SlackPolicy = SlackPolicy()
    pagerduty: PagerDutyPolicy = PagerDutyPolicy()

    @property
    def destinations(self) -> list[Destination]:
        route_backups = [route.backup for route in self.routes]
        destinations = (self.fallback, self.backup, *self.routes, *route_backups)
        return [destination for destination in destinations if destination is not None]
