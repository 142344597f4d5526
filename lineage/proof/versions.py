"""Which versions of a registered model are clean, which are suspect, and the evidence for it."""

import shlex
from collections.abc import Sequence

from msgspec import Struct

from lineage.core.evidence import Evidence
from lineage.core.registry import HeldModel, Rollback, Version
from lineage.core.reproduce import show_plan
from lineage.core.times import format_time, iso

SOURCE = "MLflow"
# Begins the field of evidence about an alias.
ALIAS = "alias "


class ModelVersions(Struct, frozen=True, kw_only=True):
    """A held model's registry, seen from one recall."""

    urn: str
    held: HeldModel
    last_good: int | None
    onset: int
    inputs_clean_since: int | None
    rollbacks: tuple[Rollback, ...] = ()

    @property
    def name(self) -> str:
        return self.held.registered.name

    def version(self, number: int) -> Version | None:
        return self.held.registered.versions.get(number)

    def predates(self, number: int) -> Evidence | None:
        version = self.version(number)
        if not version or not version.run or self.last_good is None:
            return None
        if version.trained_by is None or version.trained_by >= self.last_good:
            return None
        summary = (
            f"The run that trained version {number} of {self.name} ended at {format_time(version.trained_by)}, "
            f"and the data was still good at {format_time(self.last_good)}."
        )
        return self._cite_run(version, "end_time", version.trained_by, f"before {iso(self.last_good)}", summary)

    def retrained(self, number: int) -> Evidence | None:
        version = self.version(number)
        clean = self.inputs_clean_since
        if not version or not version.ready or not version.run or clean is None:
            return None
        started = version.run.started
        if version.run.status != "FINISHED" or started is None or started <= clean or version.created <= clean:
            return None
        summary = (
            f"The finished run that trained version {number} of {self.name} started at {format_time(started)}, "
            f"after its inputs became clean at {format_time(clean)}."
        )
        return self._cite_run(version, "start_time", started, f"after {iso(clean)}", summary)

    def rollbacks_to(self, number: int) -> list[Rollback]:
        """The rollbacks that still vouch for a version. A later rollback away from it cancels the earlier ones."""
        version = self.version(number)
        vouching: list[Rollback] = []
        for rollback in self.rollbacks:
            if rollback.model != self.name:
                continue
            if rollback.previous == number:
                vouching = []
            elif version and rollback.version == number and rollback.created == version.created:
                vouching.append(rollback)
        return vouching

    def suspect_aliases(self) -> dict[str, int]:
        """Includes aliases of versions that DataHub has not heard of, which were trained on the same data."""
        aliases = sorted(self.held.registered.aliases.items())
        return {alias: number for alias, number in aliases if self.is_suspect(number)}

    def follows_repair(self, number: int) -> bool:
        version = self.version(number)
        clean = self.inputs_clean_since
        return version is not None and clean is not None and version.trained_from > clean

    def is_known_clean(self, version: Version) -> bool:
        if self.last_good is not None and version.trained_by is not None and version.trained_by < self.last_good:
            return True
        return self.retrained(version.number) is not None

    def rollback_target(self, chosen: int | None = None, others: Sequence["ModelVersions"] = ()) -> Version | None:
        """The version that was trained last. It may not have the highest number: an old run can be registered again.

        `others` are the model's versions as other recalls hold them. Unless it is chosen, the target is one that
        every recall knows to be clean.
        """
        targets = []
        for version in self.held.registered.versions.values():
            if not version.can_replace(self.held.number, last_good=self.last_good, onset=self.onset):
                continue
            if any(other.held.number == version.number for other in others):
                continue
            is_clean = all(standing.is_known_clean(version) for standing in (self, *others))
            if version.number == chosen or (chosen is None and is_clean):
                targets.append(version)
        return max(targets, key=lambda version: (version.trained_from, version.number), default=None)

    def of_alias(self, alias: str, at: int) -> Evidence:
        number = self.held.registered.aliases[alias]
        summary = f"The alias {alias} of {self.name} points to version {number}."
        command = _mlflow_command("get_model_version_by_alias", self.name, alias)
        expected = f"a clean version, not {self.held.number}"
        return Evidence(self.urn, SOURCE, ALIAS + alias, str(number), expected, command, summary, iso(at))

    def of_rollback(self, rollback: Rollback) -> Evidence:
        summary = (
            f"Approved plan {rollback.plan} moved the alias {rollback.alias} of {self.name} from version "
            f"{rollback.previous} to {rollback.version}, which was read back at {format_time(rollback.at)}."
        )
        number = str(rollback.version)
        command = show_plan(rollback.plan)
        return Evidence(self.urn, "plan", ALIAS + rollback.alias, number, number, command, summary, iso(rollback.at))

    def is_suspect(self, number: int) -> bool:
        if self.predates(number) or self.retrained(number):
            return False
        version = self.version(number)
        if version is None or number == self.held.number:
            return True
        earlier = version.is_earlier(self.held.number, last_good=self.last_good, onset=self.onset)
        return not earlier and not self.rollbacks_to(number)

    def _cite_run(self, version: Version, field: str, at: int, expected: str, summary: str) -> Evidence:
        command = _mlflow_command("get_run", version.run_id)
        return Evidence(self.urn, SOURCE, f"run {field}", iso(at), expected, command, summary, iso(at))


def _mlflow_command(method: str, *arguments: str) -> str:
    """Uses MLflow's own client, which reads a server and a database alike."""
    code = f"import sys, mlflow; print(mlflow.MlflowClient().{method}(*sys.argv[1:]))"
    return shlex.join(["python", "-c", code, *arguments])
