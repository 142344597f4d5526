"""Commands of DataHub's own CLI that show an observed value, so that nobody has to take our word for it."""

import json
import shlex

RUN = "urn state(limit: 5) { status timestampMillis result { resultType nativeResultType } }"


def _query(urn: str, on: str, selection: str) -> str:
    document = f"{{ entity(urn: {json.dumps(urn, ensure_ascii=False)}) {{ ... on {on} {{ {selection} }} }} }}"
    return f"datahub graphql --query {shlex.quote(document)}"


def show_run(run: str) -> str:
    return _query(run, "DataProcessInstance", RUN)


def show_operations(dataset: str) -> str:
    return _query(dataset, "Dataset", "operations(limit: 20) { lastUpdatedTimestamp operationType }")


def show_profile(dataset: str, at: int, fields: str) -> str:
    return _query(dataset, "Dataset", f"datasetProfiles(endTimeMillis: {at}, limit: 1) {{ timestampMillis {fields} }}")


def show_assertion(assertion: str, at: int) -> str:
    events = "runEvents { timestampMillis result { type } }"
    return _query(assertion, "Assertion", f"runEvents(endTimeMillis: {at}, limit: 1) {{ {events} }}")


def show_alert(alert: str) -> str:
    return f'curl -H "Authorization: Bearer $HEADWATER_TOKEN" "$HEADWATER_URL"/api/v1/alerts/{shlex.quote(alert)}/'
