"""What the rule of a test, such as `unique`, says about its failure."""

from lineage.core.kinds import Kind
from lineage.core.observations import Rule
from lineage.core.snapshot import Asset

NATURES = {"unique": Kind.DUPLICATES, "relationships": Kind.JOIN_MISMATCH, "not_null": Kind.NULL_RATE}
# The `expected` text in the evidence of a test of keys. It is how a stored cause shows that whole rows are at fault.
EXPECTED = {Kind.DUPLICATES: "no duplicates", Kind.JOIN_MISMATCH: "no unmatched keys"}


def nature_of(rule: Rule | None, otherwise: Kind) -> Kind:
    """The kind of fault that a check's failure shows."""
    return NATURES.get(rule.type, otherwise) if rule else otherwise


def expected_of(rule: Rule | None, otherwise: str) -> str:
    return EXPECTED.get(nature_of(rule, Kind.ASSERTION_FAILED), otherwise)


def is_about_another_table(rule: Rule | None, asset: Asset) -> bool:
    """DataHub files a `relationships` test on both its tables, but the failing rows are in the one that refers."""
    return rule is not None and rule.parent in asset.urns and rule.child not in asset.urns
