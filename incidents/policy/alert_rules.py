"""`routing.rules`: from an alert's fields to its asset."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple

from msgspec import Meta

from lineage.core.limits import Section

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# Anyone can send the text, so it is cut before a pattern that may be slow runs on it.
MAX_MATCHED_LENGTH = 2000


class Reading(NamedTuple):
    asset: str
    column: str
    kind: str
    ignore: bool


class AlertRule(Section, frozen=True):
    when: Annotated[
        dict[str, str], Meta(description="For each field, a regular expression to find in it, in any letter case.")
    ] = {}
    asset: Annotated[str, Meta(description="A name in which `{x}` stands for a field, or a group named x.")] = ""
    column: str = ""
    kind: str = ""
    ignore: Annotated[bool, Meta(description="Such alerts open nothing.")] = False

    def __post_init__(self) -> None:
        if bool(self.asset) == self.ignore:
            raise ValueError("a rule has either asset or ignore")
        if self.ignore and not self.when:
            raise ValueError("this rule would ignore every alert; give it a when")
        for field, pattern in self.when.items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"when.{field} is not a regular expression: {error}") from None

    def read(self, fields: Mapping[str, str]) -> Reading | None:
        """None unless every pattern is found, and every placeholder of `asset` has a value."""
        values = {name.casefold(): value for name, value in fields.items()}
        for field, pattern in self.when.items():
            result = re.search(pattern, values.get(field.casefold(), "")[:MAX_MATCHED_LENGTH], re.IGNORECASE)
            if result is None or field.casefold() not in values:
                return None
            values |= {name.casefold(): text for name, text in result.groupdict().items() if text}
        if not all(values.get(name.casefold()) for name in PLACEHOLDER.findall(self.asset)):
            return None
        asset, column, kind = (
            PLACEHOLDER.sub(lambda match: values.get(match[1].casefold(), ""), template)
            for template in (self.asset, self.column, self.kind)
        )
        return Reading(asset, column, kind, self.ignore)


def read_alert(rules: Iterable[AlertRule], fields: Mapping[str, str]) -> Reading | None:
    """The reading of the first rule that matches."""
    for rule in rules:
        if reading := rule.read(fields):
            return reading
    return None
