"""The `signals` section of the policy file."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section


class FreshnessPolicy(Section, frozen=True):
    min_updates: Annotated[int, Meta(ge=3, description="Updates needed before a rhythm is trusted.")] = 4
    grace: Annotated[
        float, Meta(ge=0, description="How late an update may be, as a share of the usual time between updates.")
    ] = 0.1
    min_grace: Annotated[timedelta, Meta(description="The least lateness that counts.")] = timedelta(minutes=20)


class NullRatePolicy(Section, frozen=True):
    min_jump: Annotated[float, Meta(gt=0, le=1, description="The least rise in the share of nulls that counts.")] = 0.05


class SignalPolicy(Section, frozen=True):
    history: Annotated[timedelta, Meta(description="How far back baselines look.")] = timedelta(days=35)
    min_history: Annotated[int, Meta(ge=2, description="Profiles needed before a baseline is trusted.")] = 5
    spreads: Annotated[
        float, Meta(gt=0, description="How many robust standard deviations from its baseline a value must be.")
    ] = 5.0
    freshness: FreshnessPolicy = FreshnessPolicy()
    null_rate: NullRatePolicy = NullRatePolicy()


class DiagnosisPolicy(Section, frozen=True):
    """The sections that a verdict depends on. It is stored with each diagnosis, for replay."""

    signals: SignalPolicy = SignalPolicy()
