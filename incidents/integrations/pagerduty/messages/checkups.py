"""What `headwater doctor` says of PagerDuty. It only reads, and pages nobody."""

from collections.abc import Iterator

from incidents.integrations.pagerduty.services.client import Refused, Rest, Unavailable
from incidents.policy.environment import setting
from incidents.policy.routing import RoutingPolicy
from lineage.core.checkup import Checkup, Status

KEY_LENGTH = 32
FROM_EMAIL_ADVICE = "Set routing.pagerduty.from_email to the address of a PagerDuty user who may respond to incidents."


def examine(policy: RoutingPolicy) -> Iterator[Checkup]:
    named = {destination.key_variable for destination in policy.destinations if destination.pagerduty}
    keys = sorted(named | ({"PAGERDUTY_ROUTING_KEY"} if setting("PAGERDUTY_ROUTING_KEY") else set()))
    rest = Rest(policy.pagerduty.from_email)
    has_secret = bool(setting("PAGERDUTY_WEBHOOK_SECRET"))
    if not (keys or rest.configured or has_secret or policy.pagerduty.approve_by_note):
        return
    yield _check_routing_keys(policy, keys)
    yield _check_webhooks(policy, has_secret=has_secret)
    if rest.configured:
        yield _check_rest_api(rest, policy.pagerduty.from_email)
    else:
        detail = "no notes, no custom details, and other tools' pages are not acknowledged or resolved"
        yield Checkup("pagerduty api", "note", detail, "Set PAGERDUTY_API_KEY.")


def _check_routing_keys(policy: RoutingPolicy, keys: list[str]) -> Checkup:
    if wrong := [name for name in keys if len(setting(name)) != KEY_LENGTH]:
        detail = f"unset, or not {KEY_LENGTH} characters long: {', '.join(wrong)}"
        return Checkup("pagerduty paging", "problem", detail, "Use the key of an Events API v2 integration.")
    if not (policy.fallback.pagerduty or setting("PAGERDUTY_ROUTING_KEY")):
        detail = "nobody is paged for incidents that match no route, or when DataHub is down"
        return Checkup("pagerduty paging", "note", detail, "Set PAGERDUTY_ROUTING_KEY.")
    return Checkup("pagerduty paging", "ok", f"well-formed (only a real page can test them): {', '.join(keys)}")


def _check_rest_api(rest: Rest, from_email: str) -> Checkup:
    try:
        rest.get_list("/incidents", "incidents", limit="1")
        if not from_email:
            # Only a user's own key has a user.
            rest.call("GET", "/users/me")
        elif from_email.casefold() not in (
            str(user.get("email")).casefold() for user in rest.get_list("/users", "users", query=from_email)
        ):
            return Checkup("pagerduty api", "problem", f"PagerDuty has no user {from_email}", FROM_EMAIL_ADVICE)
    except Unavailable as error:
        return Checkup("pagerduty api", "down", str(error), "Check PAGERDUTY_API_URL.")
    except Refused as error:
        fix = (
            FROM_EMAIL_ADVICE
            if error.status == 400
            else "Check PAGERDUTY_API_KEY, and PAGERDUTY_API_URL for an EU account."
        )
        return Checkup("pagerduty api", "problem", str(error), fix)
    return Checkup("pagerduty api", "ok", "the key reads incidents, and there is a user to write as")


def _check_webhooks(policy: RoutingPolicy, *, has_secret: bool) -> Checkup:
    if has_secret:
        return Checkup("pagerduty webhooks", "ok", "a secret is set; send PagerDuty's test event to check it")
    detail = "nothing that is done in PagerDuty reaches Headwater"
    status: Status = "problem" if policy.pagerduty.approve_by_note else "note"
    return Checkup("pagerduty webhooks", status, detail, "Set PAGERDUTY_WEBHOOK_SECRET.")
