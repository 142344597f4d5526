"""What a person may have meant by the text they typed or pasted. Needs no catalog."""

import re
from urllib.parse import unquote

from lineage.core.errors import InvalidInput
from lineage.core.urns import ASSET_TYPES, EXAMPLE, encode_name, is_asset_urn, parse_urn

MAX_NAME_LENGTH = 2000
PREFIXES = {name.lower(): name for name in (*ASSET_TYPES, "dataPlatform", "dataFlow")}
WHAT_TO_TYPE = "Name it by URN, DataHub URL, table name (schema.table), dbt id (model.project.name) or dag.task."


def looks_like_urn(text: str) -> bool:
    return bool(re.match(r"urn(:|%3A|%253A)", text, re.IGNORECASE))


def spellings(given: str) -> list[str]:
    """Readings of the text, the most literal first: all URNs or all names. Raises InvalidInput if it has none."""
    text = given.strip()
    if not text:
        raise InvalidInput(f"No asset was named. {WHAT_TO_TYPE}")
    if len(text) > MAX_NAME_LENGTH or re.search("[\x00-\x1f\ud800-\udfff]", text):
        raise InvalidInput(f"An asset's name is one line of at most {MAX_NAME_LENGTH:,} characters. {WHAT_TO_TYPE}")
    bare = text.strip("`'\"<>") if text[0] + text[-1] in ("``", "''", '""', "<>") else text
    if re.match("https?://", bare, re.IGNORECASE):
        return _urn_spellings(given, _urn_in_url(bare))
    if looks_like_urn(bare):
        return _urn_spellings(given, bare)
    without_sql_quotes = re.sub(r'["`]|(?<![^.])\[|\](?![^.])', "", bare)
    names = [text, unquote(text), without_sql_quotes]
    return list(dict.fromkeys(form for name in names for form in (name, encode_name(name)) if form.strip()))


def _urn_in_url(url: str) -> str:
    start = re.search(r"urn(:|%3A|%253A)li", url, re.IGNORECASE)
    if start is None:
        raise InvalidInput(f"That address names no asset. Paste the address of the asset's page. {WHAT_TO_TYPE}")
    # DataHub's pages write a percent sign in words, and add a tab and a query after the URN.
    without_query = re.split("[?#]", url[start.start() :])[0]
    rest = re.sub("(?i)(\\{\\{|%7B%7B)encoded_percent(\\}\\}|%7D%7D)", "%25", without_query)
    closed = re.match(r".*(\)|%29)(?=/|$)", rest)
    return closed.group() if closed else rest.split("/")[0]


def _urn_spellings(given: str, text: str) -> list[str]:
    decoded = [text, unquote(text), unquote(unquote(text))]
    forms = [form for candidate in dict.fromkeys(decoded) for form in (candidate, _with_encoded_name(candidate))]
    normalised = dict.fromkeys(map(_with_known_prefixes, forms))
    if urns := [form for form in normalised if is_asset_urn(form)]:
        return urns
    parsed = parse_urn(decoded[-1])
    if parsed is not None and parsed.type not in ASSET_TYPES:
        raise InvalidInput(
            f"A {parsed.type} has no lineage to walk. Name a dataset, job, chart, dashboard or ML asset."
        )
    raise InvalidInput(f"{given.strip()!r} is not a well-formed URN. A dataset's looks like {EXAMPLE}")


def _with_encoded_name(urn: str) -> str:
    """People type a name's commas and parentheses as they are, and DataHub stores them encoded."""
    match = re.fullmatch(r"(urn:li:\w+:\(urn:li:dataPlatform:[^,]+,)(.+)(,\w+\))", urn, re.IGNORECASE)
    return f"{match[1]}{encode_name(match[2])}{match[3]}" if match else urn


def _with_known_prefixes(urn: str) -> str:
    return re.sub(r"(?i)urn:li:(\w+):", lambda match: f"urn:li:{PREFIXES.get(match[1].lower(), match[1])}:", urn)
