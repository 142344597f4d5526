"""From a PagerDuty incident and its alerts' custom details to an alert of ours."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from incidents.alerts.source import Incoming
from incidents.integrations.pagerduty.intake.events import Event, Json, part, text
from incidents.integrations.pagerduty.source import PAGERDUTY
from incidents.policy.alert_rules import AlertRule, read_alert
from lineage.core.errors import InvalidInput
from lineage.core.kinds import kind_named
from lineage.gateways.datahub.spellings import spellings

# The most exact first. Letter case and punctuation in a key do not matter.
URN_KEYS = ("urn", "asseturn", "dataseturn", "entityurn", "datahuburn", "datahuburl")
NAME_KEYS = ("asset", "uniqueid", "dataset", "table", "tablename", "model")
LINKED = re.compile(r"https?://[^\s<>\"|]*?urn(?::|%3A)li[^\s<>\"|]*", re.IGNORECASE)
URN = re.compile(r"urn:li:\w+:(?:\((?:[^()]|\([^()]*\))*\)|[\w.-]*\w)", re.IGNORECASE)
NUMBERS = re.compile(r"(?<![\w.])\d[\d.,:/TZ+-]*")
DEEPEST = 3
MOST_DETAILS = 80
LONGEST_TEXT = 2000


def as_alert(event: Event, alerts: Sequence[Json], identity: str, rules: Sequence[AlertRule]) -> Incoming:
    title = text(event.data, "title")[:LONGEST_TEXT]
    service = part(event.data, "service")
    details = _details(alerts)
    labels = facts(event) | {"severity": text(alerts[0], "severity") if alerts else ""}
    labels |= {f"details.{name}": value for name, value in details.items()}
    known = {
        re.sub(r"[^a-z]", "", name.casefold().rpartition(".")[2]): value for name, value in reversed(details.items())
    }
    asset, *others = _names(title, known, details) or [""]
    column = known.get("column") or known.get("columnname", "")
    kind = kind_named(known.get("kind", ""))
    message = details.get("text") or known.get("message", "")
    own = {
        "source": PAGERDUTY.name,
        "sender": PAGERDUTY.name,
        "asset": asset,
        "column": column,
        "kind": kind,
        "message": message,
    }
    # Alerts that differ only in a detail that a rule reads are not about the same thing.
    ruled = read_alert(rules, {**labels, **own, "title": title})
    return Incoming(
        asset=asset,
        other_names=tuple(others),
        column=column,
        kind=kind,
        at=event.at,
        title=title,
        message=message,
        url=url if (url := text(event.data, "html_url")).startswith("https://") else "",
        id=identity,
        labels={name: value for name, value in labels.items() if value},
        about=(ruled and ruled.asset) or asset or f"{text(service, 'id')}\n{NUMBERS.sub('#', title).casefold()}",
    )


def facts(event: Event) -> dict[str, str]:
    teams = event.data.get("teams")
    return {
        "service": text(part(event.data, "service"), "summary"),
        "service_id": text(part(event.data, "service"), "id"),
        "urgency": text(event.data, "urgency"),
        "priority": text(part(event.data, "priority"), "summary"),
        "teams": ", ".join(text(part(team), "summary") for team in teams) if isinstance(teams, list) else "",
        "incident_key": text(event.data, "incident_key"),
    }


def _details(alerts: Sequence[Json]) -> dict[str, str]:
    """Of the first alert that has any: several alerts' would mix one's table with another's column."""
    for alert in alerts:
        found = part(alert, "body", "cef_details").get("details") or part(alert, "body").get("details")
        if isinstance(found, str):
            with suppress(ValueError, RecursionError):
                found = part(json.loads(found)) or found
        if found:
            return dict(list(_flat(found if isinstance(found, dict) else {"text": found}))[:MOST_DETAILS])
    return {}


def _flat(details: Json, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str]]:
    for name, value in details.items():
        if written := text(details, name).strip():
            yield f"{prefix}{name}", written[:LONGEST_TEXT]
        elif isinstance(value, dict) and depth < DEEPEST:
            yield from _flat(value, f"{prefix}{name}.", depth + 1)


def _names(title: str, known: Mapping[str, str], details: Mapping[str, str]) -> list[str]:
    table = known.get("table") or known.get("tablename", "")
    qualifiers = [known[key] for key in ("database", "schema") if key in known]
    dag = known.get("dagid") or known.get("dag")
    task = known.get("taskid") or known.get("task")
    found = [
        *(known.get(key, "") for key in URN_KEYS),
        *_mentioned(title),
        ".".join([*qualifiers, table]) if table and "schema" in known and "." not in table else "",
        *(known.get(key, "") for key in NAME_KEYS),
        f"{dag}.{task}" if dag and task else "",
        *(one for value in details.values() for one in _mentioned(value)),
    ]
    return [name for name in dict.fromkeys(found) if _is_name(name)][:5]


def _mentioned(words: str) -> list[str]:
    return [*URN.findall(words), *(link.rstrip(".,;") for link in LINKED.findall(words))]


def _is_name(name: str) -> bool:
    try:
        return bool(spellings(name))
    except InvalidInput:
        return False
