"""What `headwater doctor` says of PagerDuty. It only reads, and pages nobody."""

from collections.abc import Iterator

from incidents.integrations.pagerduty.services.client import Refused, Rest, Unavailable
from incidents.policy.environment import setting
from incidents.policy.routing import RoutingPolicy
from lineage.core.checkup import Checkup, Status

KEY_LENGTH = 32
FROM = "Set routing.pagerduty.from_email to the address of a PagerDuty user who may respond to incidents."


def examine(policy: RoutingPolicy) -> Iterator[Checkup]:
    named = {place.key_variable for place in policy.destinations if place.pagerduty}
    keys = sorted(named | ({"PAGERDUTY_ROUTING_KEY"} if setting("PAGERDUTY_ROUTING_KEY") else set()))
    rest = Rest(policy.pagerduty.from_email)
    listens = bool(setting("PAGERDUTY_WEBHOOK_SECRET"))
    if not (keys or rest.configured or listens or policy.pagerduty.approve_by_note):
        return
    yield _paging(policy, keys)
    if listens:
        yield Checkup("pagerduty webhooks", "ok", "a secret is set; PagerDuty's test event shows that it is the one")
    else:
        detail = "nothing that is done in PagerDuty reaches Headwater"
        status: Status = "problem" if policy.pagerduty.approve_by_note else "note"
        yield Checkup("pagerduty webhooks", status, detail, "Set PAGERDUTY_WEBHOOK_SECRET.")
    if rest.configured:
        yield _rest(rest, policy.pagerduty.from_email)
    else:
        detail = "no notes, no custom details, and other tools' pages are not acknowledged or resolved"
        yield Checkup("pagerduty api", "note", detail, "Set PAGERDUTY_API_KEY.")


def _paging(policy: RoutingPolicy, keys: list[str]) -> Checkup:
    if wrong := [name for name in keys if len(setting(name)) != KEY_LENGTH]:
        detail = f"unset, or not {KEY_LENGTH} characters long: {', '.join(wrong)}"
        return Checkup("pagerduty paging", "problem", detail, "Use the key of an Events API v2 integration.")
    if not (policy.fallback.pagerduty or setting("PAGERDUTY_ROUTING_KEY")):
        detail = "nobody is paged for what no route takes, nor when DataHub is down"
        return Checkup("pagerduty paging", "note", detail, "Set PAGERDUTY_ROUTING_KEY.")
    return Checkup("pagerduty paging", "ok", f"well-formed, which is all that shows without paging: {', '.join(keys)}")


def _rest(rest: Rest, from_email: str) -> Checkup:
    try:
        rest.listed("/incidents", "incidents", limit="1")
        if not from_email:
            # Only a user's own key has a user.
            rest.call("GET", "/users/me")
        elif from_email.casefold() not in (
            str(user.get("email")).casefold() for user in rest.listed("/users", "users", query=from_email)
        ):
            return Checkup("pagerduty api", "problem", f"PagerDuty has no user {from_email}", FROM)
    except Unavailable as error:
        return Checkup("pagerduty api", "down", str(error), "Check PAGERDUTY_API_URL.")
    except Refused as error:
        fix = FROM if error.status == 400 else "Check PAGERDUTY_API_KEY, and PAGERDUTY_API_URL for an EU account."
        return Checkup("pagerduty api", "problem", str(error), fix)
    return Checkup("pagerduty api", "ok", "the key reads incidents, and there is a user to write as")
