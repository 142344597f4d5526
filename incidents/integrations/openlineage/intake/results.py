"""From OpenLineage events to alerts and good results."""

from collections.abc import Callable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from approvals.canonical import digest, storable
from approvals.leases import Lease
from incidents.alerts.intake.pipeline_reports import (
    CHECK_ERROR,
    kind_of_check,
    link,
    no_later,
    sender_of,
    without_values,
)
from incidents.alerts.services.deliveries import read_delivery
from incidents.alerts.services.receiving import note_good_results, receive_alerts
from incidents.alerts.source import Incoming
from incidents.core.services.policy import current_policy
from incidents.integrations.openlineage.intake.events import FAILURES, Check, Dataset, Event, RunFacets
from incidents.integrations.openlineage.intake.names import dataset_names
from incidents.integrations.openlineage.source import OPENLINEAGE
from incidents.models import Alert, Delivery
from incidents.models.runs import LineageRun
from incidents.policy.sources import SourcesPolicy
from incidents.recalls.services.builds import follow_named
from lineage.core.kinds import Kind


class Output(msgspec.Struct, frozen=True):
    """Stored in a LineageRun, as is an Ending."""

    key: str
    names: tuple[str, ...]


class Ending(msgspec.Struct, frozen=True):
    type: str
    at: datetime
    message: str
    url: str


class Report:
    """What one event says, and then what it adds to its run's."""

    def __init__(self, event: Event, policy: SourcesPolicy, received: datetime) -> None:
        assert event.run
        assert event.job
        self.event = event
        self.policy = policy
        self.job = event.job
        self.run_id = event.run.runId
        self.at, facets = no_later(event.eventTime, received), event.run.facets or RunFacets()
        self.parent_id = facets.parent.run.runId if facets.parent and facets.parent.run else ""
        self.url = link(facets.airflow and facets.airflow.taskInstance and facets.airflow.taskInstance.log_url)
        self.error = without_values(facets.errorMessage.message or "") if facets.errorMessage else ""
        self.alerts: list[Incoming] = []
        self.passes: dict[str, datetime] = {}
        self.proven: set[str] = set()

    def read(self, runs: dict[str, LineageRun]) -> None:
        run = runs[self.run_id]
        for dataset, check in self.event.checks:
            self._check(self._named(dataset), check)
        # Two checks can differ only in what we do not read.
        for alert in self.alerts:
            self.passes.pop(alert.series, None)
        run.explained |= any(alert.labels["severity"] != "warn" for alert in self.alerts)
        outputs = [*msgspec.convert(run.outputs, list[Output]), *map(self._named, self.event.outputs or ())]
        outputs = list({output.key: output for output in outputs}.values())
        ending = msgspec.convert(run.ending, Ending | None)
        # Some producers close a failed run with COMPLETE.
        if self.event.ends and not (ending and ending.type in FAILURES):
            ending = Ending(self.event.type, self.at, self.error, self.url)
        run.outputs, run.ending = storable(outputs), storable(ending)
        if ending and ending.type in FAILURES:
            self._failure(run, ending, outputs)
            if self.parent_id in runs:
                runs[self.parent_id].explained = True
        elif ending:
            self.passes |= {self._series(key): ending.at for key in ("", *(output.key for output in outputs))}
            self.proven.update([self.job.name], *(output.names for output in outputs))

    def _named(self, dataset: Dataset) -> Output:
        return Output(f"{dataset.namespace} {dataset.name}", dataset_names(dataset, self.policy.openlineage))

    def _series(self, *about: str) -> str:
        return digest(self.job.namespace, self.job.name, *about)

    def _alert(self, output: Output, *about: str, **labels: str) -> Incoming:
        series = self._series(output.key, *about)
        return Incoming(
            asset=output.names[0],
            other_names=output.names[1:],
            id=f"openlineage:{self.run_id}:{series[:32]}",
            labels={"job": self.job.name, "namespace": self.job.namespace, "run": self.run_id, **labels}
            | ({"dataset": output.key} if output.key else {}),
            about=output.key or f"{self.job.namespace} {self.job.name}",
            series=series,
        )

    def _check(self, dataset: Output, check: Check) -> None:
        status = (check.status or "").casefold()
        severity = (check.severity or "error").casefold()[:4]
        if status not in ("pass", "fail", "error", "skip"):
            status = {True: "pass", False: "fail", None: "skip"}[check.success]
        if status == "skip":
            return
        column = (check.column or "")[:500]
        name = check.name or check.assertion
        warns = severity == "warn"
        alert = self._alert(dataset, check.assertion, name, column, check=name, severity="warn" if warns else "error")
        if status == "pass" or (warns and status == "fail" and not self.policy.count_warnings):
            self.passes[alert.series] = self.at
            self.proven.update(dataset.names)
        elif self.policy.count_warnings or not warns:
            kind = CHECK_ERROR if status == "error" else kind_of_check(check.assertion, column)
            title = (
                f"Check {name[:300]}{column and ' on '}{column} {'could not run' if status == 'error' else 'failed'}"
            )
            self.alerts.append(replace(alert, column=column, kind=kind, at=self.at, title=title, url=self.url))

    def _failure(self, run: LineageRun, ending: Ending, outputs: list[Output]) -> None:
        title = f"{self.job.name[:900]} {'failed' if ending.type == 'FAIL' else 'was aborted'}"
        facts = {"kind": Kind.JOB_FAILED.value, "at": ending.at, "title": title, "message": ending.message}
        job, *written = (
            replace(self._alert(one, event=ending.type), **facts, url=ending.url)
            for one in (Output("", (self.job.name,)), *outputs)
        )
        self.alerts += written
        if written and run.blamed_job:
            # The alerts on its outputs take this one's place.
            self.alerts.append(replace(job, status=Alert.Status.RESOLVED, series="", message=""))
        elif not written and not run.explained:
            self.alerts.append(job)
            run.blamed_job = True


def read_event(lease: Lease) -> None:
    read_delivery(lease, read)


def read(delivery: Delivery) -> Callable[[], object]:
    policy = current_policy().routing.sources
    actor = sender_of(delivery)
    events = msgspec.json.decode(bytes(delivery.body), type=list[Event])
    reports = [Report(event, policy, delivery.received_at) for event in events]

    def act() -> object:
        parents = {one.parent_id for one in reports if one.parent_id and one.event.type != "COMPLETE"}
        runs = _locked({one.run_id for one in reports} | parents)
        for report in reports:
            report.read(runs)
        for run in runs.values():
            run.save()
        alerts = [alert for one in reports for alert in one.alerts]
        receive_alerts(actor, OPENLINEAGE.name, alerts)
        passes = sorted((at, series) for one in reports for series, at in one.passes.items())
        note_good_results(actor, OPENLINEAGE.name, {series: at for at, series in passes})
        follow_named({name for one in reports for name in one.proven})
        return {"alerts": len(alerts)}

    return act


def _locked(run_ids: set[str]) -> dict[str, LineageRun]:
    rows = LineageRun.objects.select_for_update()
    return {run_id: rows.get_or_create(key=digest(run_id))[0] for run_id in sorted(run_ids)}
