"""Names, drawn before any fault is planted so that they cannot hint at it."""

from collections.abc import Collection
from random import Random

from evaluation.metadata.generator.world import Role

AREAS = ("sales", "finance", "growth", "supply", "support", "product", "risk", "people")
SUBJECTS = (
    "orders",
    "invoices",
    "payments",
    "refunds",
    "sessions",
    "accounts",
    "shipments",
    "tickets",
    "campaigns",
    "stock",
    "suppliers",
    "contracts",
    "visits",
    "devices",
    "plans",
    "stores",
    "returns",
    "quotes",
    "leads",
)
FACETS = ("daily", "detail", "summary", "history", "lines", "by_region", "enriched", "current", "base", "totals")
ALARMS = ("broken", "stale", "do_not_use", "failed", "corrupt", "root_cause", "incident")
COLUMNS: dict[Role, tuple[str, ...]] = {
    "measure": ("amount", "price", "quantity", "discount", "tax", "weight", "score", "duration", "balance", "cost"),
    "category": ("status", "country", "channel", "currency", "segment", "tier", "carrier", "source", "brand", "unit"),
}
QUALIFIERS = ("", "", "", "net_", "gross_", "order_", "first_", "last_", "billing_", "item_", "local_", "base_")


def asset_name(rng: Random, taken: Collection[str], *, alarming: bool) -> str:
    stem = f"{rng.choice(AREAS)}.{rng.choice(SUBJECTS)}_{rng.choice(ALARMS if alarming else FACETS)}"
    name = stem
    while name in taken:
        name = f"{stem}_v{rng.randint(2, 99)}"
    return name


def column_name(rng: Random, role: Role, taken: Collection[str]) -> str:
    while (name := rng.choice(QUALIFIERS) + rng.choice(COLUMNS[role])) in taken:
        pass
    return name
