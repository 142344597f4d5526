"""The life of a job: asked for, then done or failed."""

from typing import TypeVar

from django.utils import timezone

from approvals.actors import Actor
from approvals.canonical import storable, storable_text
from approvals.errors import Invalid
from incidents.models.jobs import Job
from lineage.core.errors import AssetAmbiguous, InvalidInput, LineageError
from lineage.gateways.datahub.search.spellings import spellings

JobT = TypeVar("JobT", bound=Job)

# Someone is waiting, so a catalog that is down ends the job within seconds.
ATTEMPTS = 2


def save_new_job(job: JobT, actor: Actor, given: str) -> JobT:
    """Stores a new job and who asked for it. Raises Invalid for text that can name no asset."""
    try:
        spellings(given)
    except InvalidInput as error:
        raise Invalid(str(error)) from None
    job.given = storable_text(given.strip())
    job.asked_by = actor.name
    job.requester = actor.user.pk if actor.user else None
    job.save()
    return job


def finish(job: Job, result: object) -> None:
    job.state = Job.State.DONE
    job.result = storable(result)
    job.finished_at = timezone.now()
    job.save()


def fail(job: Job, error: LineageError) -> None:
    candidates = {"candidates": error.candidates} if isinstance(error, AssetAmbiguous) else {}
    job.error = storable({"code": error.code, "message": str(error), **candidates})
    job.state = Job.State.FAILED
    job.finished_at = timezone.now()
    job.save()
