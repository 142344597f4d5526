"""Telling a person from the account that merely carried a change into DataHub."""

from collections.abc import Iterable

from lineage.core.urns import name_of

DATAHUB_ACCOUNTS = ("__datahub_system", "__ingestion", "datahub", "ingestion", "unknown", "")


def is_person(actor: str, ingestion_accounts: Iterable[str]) -> bool:
    machines = {name.casefold() for name in (*DATAHUB_ACCOUNTS, *ingestion_accounts)}
    name = name_of(actor)
    return machines.isdisjoint((actor.casefold(), name.casefold())) and not name.startswith("service:")
