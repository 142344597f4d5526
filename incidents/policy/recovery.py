"""The `recovery` section of the policy file."""

import re
from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from incidents.policy.steps import Step
from lineage.core.limits import Section
from lineage.gateways.registry.policy import RegistryPolicy

# Variables that any process may need, and that hold no secret.
ORDINARY = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LC_\w+|TZ|TMPDIR|PYTHON\w+|VIRTUAL_ENV|SSL_CERT_\w+|\w+_CA_BUNDLE"
)
# Our other processes need these, even if a step is given them too.
SHARED = re.compile(
    r"(HEADWATER|DATAHUB|MLFLOW)_\w+|DATABASE_URL|REDIS_URL|(?i:\w+_proxy)|GITHUB_API_URL|LLM_(BASE_URL|MODEL)"
    r"|SLACK_(BOT_TOKEN|APP_TOKEN|SIGNING_SECRET|API_URL)|PAGERDUTY_\w+|EMAIL_(HOST\w*|PORT|USE_\w+)|DEFAULT_FROM_EMAIL"
)


class SnapshotPolicy(Section, frozen=True):
    folder: Annotated[str, Meta(description="Where table snapshots are kept. All machines must share it.")] = ""
    tables: Annotated[
        tuple[str, ...], Meta(description="What `headwater snapshot take` copies by default: URNs or table names.")
    ] = ()
    keep: Annotated[timedelta | None, Meta(description="Older snapshots are deleted. Default: none is.")] = None


class RecoveryPolicy(Section, frozen=True):
    verify_every: Annotated[timedelta, Meta(description="How often held assets are examined for proof.")] = timedelta(
        minutes=15
    )
    reconcile_every: Annotated[
        timedelta, Meta(description="How often DataHub is compared with what we wrote to it.")
    ] = timedelta(minutes=10)
    registry: RegistryPolicy = RegistryPolicy()
    snapshots: SnapshotPolicy = SnapshotPolicy()
    steps: Annotated[tuple[Step, ...], Meta(description="All that a recover plan may run, in this order.")] = ()

    def __post_init__(self) -> None:
        names = [step.name for step in self.steps]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two steps are named {duplicate!r}")
        if not self.snapshots.folder and any(step.restore for step in self.steps):
            raise ValueError("a restore step needs snapshots.folder")

    def step(self, name: str) -> Step | None:
        return next((step for step in self.steps if step.name == name), None)

    @property
    def secrets(self) -> frozenset[str]:
        """The environment variables that only the recovery worker needs."""
        names = (name for step in self.steps for name in step.variables)
        return frozenset(name for name in names if not (ORDINARY.fullmatch(name) or SHARED.fullmatch(name)))
