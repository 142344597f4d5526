"""Which assets to grade in one job."""

import msgspec

# By entity type: its name in DataHub's search, and for people.
TYPES = {
    "dataset": ("DATASET", "datasets"),
    "dashboard": ("DASHBOARD", "dashboards"),
    "chart": ("CHART", "charts"),
    "dataJob": ("DATA_JOB", "jobs"),
    "mlModel": ("MLMODEL", "ML models"),
}


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """An asset must fit each part that is given."""

    type: str = ""
    domain: str = ""
    query: str = ""

    def __str__(self) -> str:
        words = f"All {TYPES[self.type][1] if self.type else 'assets'}"
        words += f" in the domain {self.domain}" if self.domain else ""
        return words + (f" that match “{self.query}”" if self.query else "")
