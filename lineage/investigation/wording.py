"""Formats numbers and names for the sentences of a finding."""

from collections.abc import Sequence

from lineage.core.urns import name_of


def table_name(urn: str) -> str:
    """Such as `raw.orders`."""
    return ".".join(name_of(urn).split(".")[-2:])


def short_name(urn: str) -> str:
    """The table's name without its schema."""
    return name_of(urn).rpartition(".")[2]


def format_amount(value: float) -> str:
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"


def format_percent(share: float) -> str:
    return f"{share:.0%}" if abs(share) >= 0.0095 or not share else f"{share:.2%}"


def format_rows(count: float) -> str:
    return "1 row" if round(count) == 1 else f"{count:,.0f} rows"


def format_list(words: Sequence[str], most: int = 4) -> str:
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    if len(words) > 1:
        return f"{', '.join(words[:-1])} and {words[-1]}"
    return "".join(words)


def format_ratio(ratio: float) -> str:
    """What comes before "its usual size": such as "3 times", "60% of" or "1/100 of"."""
    if ratio >= 1:
        return f"{format_amount(float(f'{ratio:.2g}'))} times"
    return f"{format_percent(ratio)} of" if ratio >= 0.15 or ratio <= 0 else f"1/{1 / ratio:,.0f} of"


def how_wrong(observed: float, right: float, *, is_exact: bool) -> str:
    """Such as "31% (9,420) too low"."""
    about = "" if is_exact else "about "
    gap = format_amount(abs(observed - right))
    side = "too low" if observed < right else "too high"
    if not observed or not right:
        return f"{format_amount(observed)}, and should be {about}{format_amount(right)}"
    if right > 0 and observed >= 3 * right:
        return f"{about}{format_ratio(observed / right)} what it should be ({gap} {side})"
    return f"{about}{format_percent(abs(observed - right) / abs(right))} ({gap}) {side}"


def sentence(text: str) -> str:
    """Adds a full stop. Only a leading "the" is capitalized, because any other first word may be a name."""
    if text.startswith("the "):
        text = "The " + text.removeprefix("the ")
    return text if text.endswith(".") else f"{text}."


def as_clause(text: str) -> str:
    """Makes a sentence fit inside another: no capital and no full stop."""
    text = text.rstrip(".")
    return text[0].lower() + text[1:]
