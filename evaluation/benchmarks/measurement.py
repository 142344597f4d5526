import msgspec


class Measurement(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    value: float
    baseline_name: str
    baseline: float
    unit: str
    # The most that value / baseline may be.
    target: float

    @property
    def ratio(self) -> float:
        return self.value / self.baseline

    @property
    def met(self) -> bool:
        return self.ratio <= self.target
