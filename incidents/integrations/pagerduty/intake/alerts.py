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
from lineage.core.kinds import normalize_kind
from lineage.gateways.datahub.search.spellings import spellings

# The most exact first. Letter case and punctuation in a key do not matter.
URN_KEYS = ("urn", "asseturn", "dataseturn", "entityurn", "datahuburn", "datahuburl")
NAME_KEYS = ("asset", "uniqueid", "dataset", "table", "tablename", "model")
LINKED = re.compile(r"https?://[^\s<>\"|]*?urn(?::|%3A)li[^\s<>\"|]*", re.IGNORECASE)
URN = re.compile(r"urn:li:\w+:(?:\((?:[^()]|\([^()]*\))*\)|[\w.-]*\w)", re.IGNORECASE)
NUMBERS = re.compile(r"(?<![\w.])\d[\d.,:/TZ+-]*")
MAX_DEPTH = 3
MAX_DETAILS = 80
MAX_TEXT_LENGTH = 2000


def as_alert(event: Event, alerts: Sequence[Json], identity: str, rules: Sequence[AlertRule]) -> Incoming:
    title = text(event.data, "title")[:MAX_TEXT_LENGTH]
    service = part(event.data, "service")
    details = _custom_details(alerts)
    labels = _labels(event, alerts, details)
    # Reversed, so that the first of two details with the same plain key wins.
    by_plain_key = {_plain_key(name): value for name, value in reversed(details.items())}
    asset, *others = _asset_names(title, by_plain_key, details) or [""]
    column = by_plain_key.get("column") or by_plain_key.get("columnname", "")
    kind = normalize_kind(by_plain_key.get("kind", ""))
    message = details.get("text") or by_plain_key.get("message", "")
    alert_fields = {
        "source": PAGERDUTY.name,
        "sender": PAGERDUTY.name,
        "asset": asset,
        "column": column,
        "kind": kind,
        "message": message,
    }
    # Alerts that differ only in a detail that a rule reads are not about the same thing.
    reading = read_alert(rules, {**labels, **alert_fields, "title": title})
    return Incoming(
        asset=asset,
        other_names=tuple(others),
        column=column,
        kind=kind,
        at=event.at,
        title=title,
        message=message,
        url=_link_to_pagerduty(event),
        id=identity,
        labels={name: value for name, value in labels.items() if value},
        about=(reading and reading.asset) or asset or f"{text(service, 'id')}\n{NUMBERS.sub('#', title).casefold()}",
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


def _custom_details(alerts: Sequence[Json]) -> dict[str, str]:
    """Of the first alert that has any: several alerts' would mix one's table with another's column."""
    for alert in alerts:
        details = part(alert, "body", "cef_details").get("details") or part(alert, "body").get("details")
        if isinstance(details, str):
            with suppress(ValueError, RecursionError):
                details = part(json.loads(details)) or details
        if details:
            return dict(list(_flatten(details if isinstance(details, dict) else {"text": details}))[:MAX_DETAILS])
    return {}


def _flatten(details: Json, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str]]:
    for name, value in details.items():
        if written := text(details, name).strip():
            yield f"{prefix}{name}", written[:MAX_TEXT_LENGTH]
        elif isinstance(value, dict) and depth < MAX_DEPTH:
            yield from _flatten(value, f"{prefix}{name}.", depth + 1)


def _asset_names(title: str, by_plain_key: Mapping[str, str], details: Mapping[str, str]) -> list[str]:
    """Up to five names that the alert may mean, the most exact first."""
    candidates = [by_plain_key.get(key, "") for key in URN_KEYS]
    candidates += _urns_mentioned_in(title)
    candidates.append(_qualified_table(by_plain_key))
    candidates += [by_plain_key.get(key, "") for key in NAME_KEYS]
    candidates.append(_airflow_task(by_plain_key))
    for value in details.values():
        candidates += _urns_mentioned_in(value)
    return [name for name in dict.fromkeys(candidates) if _is_name(name)][:5]


def _qualified_table(by_plain_key: Mapping[str, str]) -> str:
    table = by_plain_key.get("table") or by_plain_key.get("tablename", "")
    if not table or "." in table or "schema" not in by_plain_key:
        return ""
    qualifiers = [by_plain_key[key] for key in ("database", "schema") if key in by_plain_key]
    return ".".join([*qualifiers, table])


def _airflow_task(by_plain_key: Mapping[str, str]) -> str:
    dag = by_plain_key.get("dagid") or by_plain_key.get("dag")
    task = by_plain_key.get("taskid") or by_plain_key.get("task")
    return f"{dag}.{task}" if dag and task else ""


def _plain_key(name: str) -> str:
    """`dbt.Table_Name` becomes `tablename`."""
    return re.sub(r"[^a-z]", "", name.casefold().rpartition(".")[2])


def _labels(event: Event, alerts: Sequence[Json], details: Mapping[str, str]) -> dict[str, str]:
    severity = text(alerts[0], "severity") if alerts else ""
    return facts(event) | {"severity": severity} | {f"details.{name}": value for name, value in details.items()}


def _link_to_pagerduty(event: Event) -> str:
    url = text(event.data, "html_url")
    return url if url.startswith("https://") else ""


def _urns_mentioned_in(words: str) -> list[str]:
    return [*URN.findall(words), *(link.rstrip(".,;") for link in LINKED.findall(words))]


def _is_name(name: str) -> bool:
    try:
        return bool(spellings(name))
    except InvalidInput:
        return False
