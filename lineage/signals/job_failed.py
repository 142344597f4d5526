"""`job_failed`: a run failed, and none has succeeded since."""

from collections.abc import Iterator, Sequence
from functools import partial

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Run
from lineage.core.reproduce import show_run
from lineage.core.times import format_time, iso
from lineage.core.urns import name_of
from lineage.signals.declaration import Declaration
from lineage.signals.plots import Plot, outcomes
from lineage.signals.signal import Signal, sampled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    for job, all_runs in subject.runs.items():
        if runs := [run for run in all_runs if run.outcome != "skipped"]:
            yield sampled(
                asset=subject.urn,
                kind=Kind.JOB_FAILED,
                times=[run.ended for run in runs],
                bad=[run.outcome == "failure" for run in runs],
                cite=subject.plotted(partial(_cite, subject.urn, job, runs), partial(_plot, all_runs, runs)),
                job=job,
                read_times=[run.started for run in runs],
            )


def _plot(all_runs: Sequence[Run], runs: Sequence[Run], index: int) -> Plot:
    return outcomes("Runs", ((run.ended, run.outcome) for run in all_runs), runs[index].ended)


def _cite(asset: str, job: str | None, runs: Sequence[Run], index: int) -> Evidence:
    run = runs[index]
    outcome = "failed" if run.outcome == "failure" else "succeeded"
    error = f": {run.error}" if run.error else ""
    return Evidence(
        asset=asset,
        source="dataProcessInstanceRunEvent",
        field="result.type",
        observed=run.outcome.upper(),
        expected="SUCCESS",
        reproduce=show_run(run.urn),
        summary=f"The run of {name_of(job or asset)} {outcome} at {format_time(run.ended)}{error}",
        at=iso(run.ended),
        url=run.url or None,
    )


DECLARATION = Declaration(
    detectors=(detect,),
    concerns="timing",
    explains={Kind.FRESHNESS: "path", Kind.VOLUME: "path"},
    basis="record",
    ok_shows_health=True,
    is_used_in_proof=True,
)
