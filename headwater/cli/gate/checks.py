"""Checking models. Whatever goes wrong, each gets an outcome, and a failure's verdict is `error`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.gate.jobs import AnyResult, Job, Jobs
from headwater.cli.output import failure_json
from headwater.cli.server import Refused
from lineage.core.errors import LineageError
from lineage.core.times import iso, now
from lineage.gate.result import GateError, GateResult
from lineage.reports.gate import Checked

# Stands for the watched models while they cannot be listed.
ALL = "--all"


class Outcome(Checked, frozen=True, kw_only=True):
    given: str
    # The result as the server sent it.
    document: dict[str, Any]
    failed: bool = False

    @property
    def exit_code(self) -> int:
        if self.result.verdict in self.stops:
            return PROBLEM_FOUND
        return FINE if self.result.verdict in ("clear", "warn") else COULD_NOT_TELL

    def as_json(self) -> dict[str, Any]:
        document = {**self.document, "given": self.given, "check": self.check, "url": self.url, "plan": self.plan}
        # As with the other commands, only a failure has this key.
        error = document.pop("error", None) or {"code": "error", "message": self.result.summary}
        if self.result.verdict != "error":
            return document
        return {**document, "asset": self.given, "error": error}


def names_asked(models: Sequence[str], *, watched: bool) -> list[str]:
    return [*models, ALL] if watched else list(models)


def check_models(models: Sequence[str], *, watched: bool, timeout: float) -> Iterator[Outcome]:
    """In order: the models that were named, then the watched ones that they do not include."""
    try:
        jobs = Jobs(timeout)
    except LineageError as error:
        yield from (_failure(given, error) for given in names_asked(models, watched=watched))
        return
    checked = set()
    for outcome in _check(jobs, models):
        checked.add(outcome.result.model)
        yield outcome
    if watched:
        yield from _check_watched(jobs, except_for=checked, may_be_none=bool(models))


def _check_watched(jobs: Jobs, *, except_for: set[str], may_be_none: bool) -> Iterator[Outcome]:
    try:
        others = [model for model in dict.fromkeys(jobs.watched()) if model not in except_for]
        if not others and not may_be_none:
            raise Refused("no_models", "No model is watched, so none was checked. Run `headwater gate baseline MODEL`.")
    except LineageError as error:
        yield _failure(ALL, error)
    else:
        yield from _check(jobs, others)


def _check(jobs: Jobs, models: Sequence[str]) -> Iterator[Outcome]:
    """All are started before the first is waited for, so that the workers can share them."""
    started: dict[str, Job | LineageError] = {}
    for given in dict.fromkeys(models):
        try:
            started[given] = jobs.start("checks", given)
        except LineageError as error:
            started[given] = error
    for given in models:
        job = started[given]
        yield _outcome(jobs, given, job) if isinstance(job, Job) else _failure(given, job)


def _outcome(jobs: Jobs, given: str, job: Job) -> Outcome:
    site = jobs.server.url
    try:
        job = jobs.finish("checks", job)
        result = job.read(AnyResult)
    except LineageError as error:
        return _failure(given, error, site, job.id)
    return Outcome(given=given, result=result, document=job.result or {}, site=site, check=job.id, plan=job.plan_id)


def _failure(given: str, error: LineageError, site: str = "", check: int | None = None) -> Outcome:
    failure = GateError(error.code, str(error))
    result = GateResult(model=given, verdict="error", summary=failure.message, at=iso(now()), error=failure)
    document = msgspec.to_builtins(result) | failure_json(given, error)
    return Outcome(given=given, result=result, document=document, site=site, check=check, failed=True)
