"""Sends Great Expectations' failures to Headwater, with counts and no row values.

    result = validation_definition.run()
    send_failures(result.to_json_dict(), asset="shop.raw.orders")

It needs HEADWATER_URL, and a service token in HEADWATER_TOKEN.
"""

import hashlib
import json
import os
import re

import requests

KINDS = {
    "null_rate": "to_not_be_null|proportion_of_non_null",
    "volume": "row_count",
    "schema_change": "column_to_exist|column_count|columns_to_match|be_of_type|be_in_type_list",
}


def send_failures(validation: dict, asset: str, url: str = "") -> list[int]:
    """`asset` is a URN or a table's name. Returns the ids of the alerts; sending a result again makes no new ones."""
    meta = validation.get("meta") or {}
    ids = []
    for result in validation["results"]:
        if result["success"]:
            continue
        config = result["expectation_config"]
        name = config.get("type") or config["expectation_type"]
        column = config["kwargs"].get("column")
        kind = next((kind for kind, pattern in KINDS.items() if re.search(pattern, name)), None)
        # The rest of `result` holds row values, and so may the expectation's arguments and an exception's text.
        count = (result.get("result") or {}).get("unexpected_count")
        identity = json.dumps([asset, meta.get("run_id"), meta.get("batch_markers"), config], sort_keys=True)
        alert = {
            "asset": asset,
            "column": column,
            "kind": kind or ("distribution" if column else "assertion_failed"),
            "title": f"{name} failed" + (f" on {column}" if column else ""),
            "message": f"Unexpected values: {count}." if count else "",
            "url": url,
            "id": f"gx:{hashlib.sha256(identity.encode()).hexdigest()}",
            "labels": {"suite": validation.get("suite_name") or ""},
        }
        response = requests.post(
            f"{os.environ['HEADWATER_URL'].rstrip('/')}/api/v1/alerts/",
            json=alert,
            headers={"Authorization": f"Bearer {os.environ['HEADWATER_TOKEN']}"},
            timeout=30,
        )
        response.raise_for_status()
        ids.append(response.json()["id"])
    return ids
