"""The `warehouses` section of the policy file, and which of its entries holds an asset."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section
from lineage.core.snapshot import Asset
from lineage.core.urns import PLATFORM, name_of, parse_urn, platform_of


class WarehousePolicy(Section, frozen=True):
    platform: Annotated[str, Meta(min_length=1, description="The platform in the URN, such as `snowflake`.")]
    url: Annotated[str, Meta(min_length=1, description="In SQLAlchemy's form. `${VAR}` is expanded on connecting.")]
    instance: Annotated[str, Meta(description="The prefix of the URN's name, in whole parts.")] = ""
    env: Annotated[str, Meta(description="The environment in the URN, such as `PROD`. Default: any.")] = ""
    daily_probes: Annotated[int, Meta(ge=0, description="The most probes that it gets in a day.")] = 10_000
    memory_mb: Annotated[
        int, Meta(ge=128, description="DuckDB, which runs in Headwater's process: it spills to disk beyond this.")
    ] = 256
    private_key_file: Annotated[str, Meta(description="Snowflake: the PEM file for key-pair login.")] = ""
    private_key_passphrase: Annotated[str, Meta(description="Snowflake: that key's passphrase, as `${VAR}`.")] = ""
    max_bytes_billed: Annotated[
        int | None, Meta(description="BigQuery: a query that would bill more is refused. Default: 100 GB.")
    ] = None

    def __post_init__(self) -> None:
        if self.private_key_passphrase and not self.private_key_file:
            raise ValueError("private_key_passphrase needs private_key_file")
        if self.max_bytes_billed is not None and self.max_bytes_billed < 1:
            raise ValueError("max_bytes_billed must be at least 1")

    @property
    def name(self) -> str:
        """For messages, so never the URL."""
        named = f"{self.platform}/{self.instance}" if self.instance else self.platform
        return f"{named} ({self.env})" if self.env else named

    def local_name(self, urn: str) -> str | None:
        """The URN's name after the instance; None if it does not start with the instance."""
        parts = name_of(urn).split(".")
        prefix = self.instance.strip(".").casefold().split(".") if self.instance else []
        if [part.casefold() for part in parts[: len(prefix)]] != prefix:
            return None
        return ".".join(parts[len(prefix) :]) or None


def warehouse_for(warehouses: Iterable[WarehousePolicy], asset: Asset) -> tuple[WarehousePolicy, str] | None:
    """The entry that holds the asset, and the URN by which it does. The most specific entry wins, then the first."""
    matches = [(entry, urn) for entry in warehouses for urn in asset.urns if _covers(entry, urn)]
    on_same_platform = [(entry, urn) for entry, urn in matches if _platform(entry) == platform_of(urn).casefold()]
    if on_same_platform:
        return max(on_same_platform, key=_specificity)
    is_only_in_dbt = all(platform_of(urn) == "dbt" for urn in asset.urns)
    return _single_best(matches) if matches and is_only_in_dbt else None


def _single_best(matches: list[tuple[WarehousePolicy, str]]) -> tuple[WarehousePolicy, str] | None:
    """A dbt URN does not say which platform its table is on, so a tie between warehouses gives None."""
    best = max(matches, key=_specificity)
    tied = {entry for entry, urn in matches if _specificity((entry, urn)) == _specificity(best)}
    return best if len(tied) == 1 else None


def _platform(entry: WarehousePolicy) -> str:
    return entry.platform.removeprefix(PLATFORM).casefold()


def _covers(entry: WarehousePolicy, urn: str) -> bool:
    parsed = parse_urn(urn)
    if parsed is None or parsed.type != "dataset":
        return False
    return entry.env.casefold() in ("", parsed.parts[-1].casefold()) and entry.local_name(urn) is not None


def _specificity(match: tuple[WarehousePolicy, str]) -> tuple[int, bool, bool]:
    entry, urn = match
    database = PurePosixPath(entry.url.partition("?")[0]).stem.casefold()
    names_database = (entry.local_name(urn) or "").casefold().startswith(f"{database}.")
    return len(entry.instance), names_database, bool(entry.env)
