"""An investigator as the policy file and the environment set it up."""

from collections.abc import Iterator
from contextlib import contextmanager

from incidents.policy import Policy, policy_folder
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory


@contextmanager
def investigator(policy: Policy, memory: Memory) -> Iterator[Investigator]:
    with Catalog(CatalogSettings.for_reading(), policy.limits) as catalog:
        yield Investigator(
            catalog,
            policy.diagnosis,
            warehouses=policy.warehouses,
            repositories=policy.repositories,
            base=policy_folder(),
            memory=memory,
        )
