"""What a model registry and serving systems say, as values. Times are in milliseconds."""

import re
from collections.abc import Mapping

from msgspec import Struct

from lineage.core.urns import name_of, parse_urn

# A model can be loaded by these of MLflow's older stages.
LIVE_STAGES = ("Production", "Staging")


class TrainingRun(Struct, frozen=True):
    id: str
    status: str
    started: int | None = None
    ended: int | None = None


class Version(Struct, frozen=True, kw_only=True):
    number: int
    created: int
    status: str = "READY"
    # One of MLflow's older stages, by which a model can still be loaded.
    stage: str = ""
    run_id: str = ""
    # None if it names no run, the run is gone, or nothing depends on it.
    run: TrainingRun | None = None

    @property
    def ready(self) -> bool:
        return self.status == "READY"

    @property
    def trained_by(self) -> int | None:
        """When its training was over; without a run, its registration is the only bound."""
        if self.run is None:
            return self.created
        # A run that was resumed keeps its old end.
        return self.run.ended if self.run.status in ("FINISHED", "FAILED", "KILLED") else None

    @property
    def trained_from(self) -> int:
        return (self.run and self.run.started) or self.created

    def can_replace(self, held: int, *, last_good: int | None, onset: int) -> bool:
        """Whether a rollback from version `held` may go to it."""
        is_usable = self.ready and (self.run is None or self.run.status == "FINISHED")
        return is_usable and self.number != held and self.is_earlier(held, last_good=last_good, onset=onset)

    def is_earlier(self, held: int, *, last_good: int | None, onset: int) -> bool:
        """Trained before the contamination; or, when nobody knows its start, before it was seen and before `held`."""
        if self.trained_by is None:
            return False
        if last_good is None:
            return self.trained_by < onset and self.number < held
        return self.trained_by < last_good


class RegisteredModel(Struct, frozen=True):
    name: str
    versions: Mapping[int, Version]
    aliases: Mapping[str, int]

    def versions_in_use(self) -> set[int]:
        """What its name stands for. With no alias and no live stage, only the newest can be loaded by name."""
        staged = {version.number for version in self.versions.values() if version.stage in LIVE_STAGES}
        in_use = staged.union(self.aliases.values())
        if not in_use and self.versions:
            return {max(self.versions)}
        return in_use


class HeldModel(Struct, frozen=True):
    """One of DataHub's models, which is one version of a registered model."""

    registered: RegisteredModel
    number: int


class Rollback(Struct, frozen=True, kw_only=True):
    """An approved move of an alias that was read back."""

    model: str
    alias: str
    previous: int
    version: int
    # A model that is deleted and registered again counts its versions anew, so the number alone is not enough.
    created: int
    at: int
    plan: int


class ServingReport(Struct, frozen=True, kw_only=True):
    id: int
    # Both as they are stored.
    deployment: str
    model: str
    sender: str
    received_at: int


class MlFacts(Struct, frozen=True, kw_only=True):
    # By URN: what the registry said of each held model, or a sentence on why it could not.
    models: Mapping[str, HeldModel] = {}
    unread: Mapping[str, str] = {}
    read_at: int = 0
    # Oldest first.
    rollbacks: tuple[Rollback, ...] = ()
    # By URN: each deployment's latest report, if it came after the recall began.
    reports: Mapping[str, ServingReport] = {}
    # By URN: when a version that had been replaced was last found to be back in use.
    returned: Mapping[str, int] = {}
    separator: str = "_"


def version_number(text: str) -> int | None:
    return int(text) if re.fullmatch("[1-9][0-9]{0,8}", text) else None


def split_version(text: str, separator: str) -> tuple[str, int] | None:
    name, _, tail = text.rpartition(separator)
    number = version_number(tail)
    return (name, number) if name and number else None


def reported_version(text: str, held_urn: str, name: str, separator: str) -> int | None:
    """The version of the registered model `name` that a serving system's text names, if it names one."""
    if urn := parse_urn(text):
        held = parse_urn(held_urn)
        # The same name on another platform or in another environment is another model.
        is_same_registry = held and (urn.type, urn.parts[::2]) == (held.type, held.parts[::2])
        candidates = [split_version(name_of(text), separator)] if is_same_registry else []
    elif text.startswith("models:/"):
        candidates = [split_version(text.removeprefix("models:/").rstrip("/"), "/")]
    else:
        candidates = [split_version(text, mark) for mark in (separator, "/", ":", "_")]
    return next((candidate[1] for candidate in candidates if candidate and candidate[0] == name), None)
