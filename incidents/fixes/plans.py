"""The plan that opens a drafted fix as a pull request."""

from collections.abc import Sequence

import msgspec
from django.conf import settings

from approvals.plans import Proposal
from approvals.policy import Kind
from incidents.core.plans import Content, Wording
from incidents.models import Incident
from lineage.diagnosis.result import Cause
from lineage.fixes.diffs import Edit
from lineage.fixes.result import Fix
from lineage.gateways.repositories.policy import RepositoryPolicy
from lineage.reports.fixes import pull_request_body

# GitHub refuses more than 256 characters.
MAX_TITLE_LENGTH = 200
TRIAL_SENTENCES = {
    "cures": "It cured the check in a read-only trial.",
    "test_only": "It only adds a test, which fails until the fault is repaired.",
}


class NewFile(msgspec.Struct, frozen=True, kw_only=True):
    """A file's new text. `new_blob` is the git id of that text.

    It is written only over a file whose id is `blob`. An empty `blob` means that the file must not exist.
    """

    path: str
    mode: str
    blob: str
    new_blob: str
    text: str


class OpenPullRequest(Content, frozen=True, kw_only=True):
    """The target is `owner/repo` on GitHub; or, if `local`, the path of a repository that only gets the branch."""

    type = "open_pull_request"
    wording = Wording(planned="Propose a change to", done="Proposed a change to", detail="title")
    handler = "incidents.fixes.effects.pull_requests.open_pull_request_handler"

    title: str
    body: str
    base: str
    branch: str
    local: bool
    diff: str
    files: tuple[NewFile, ...]
    # The commit message.
    message: str


def pull_request(
    incident: Incident, cause: Cause, fix: Fix, edits: Sequence[Edit], repository: RepositoryPolicy
) -> Proposal:
    link = f"{settings.HEADWATER_URL}/incidents/{incident.pk}/"
    title = " ".join(fix.title.split())[:MAX_TITLE_LENGTH]
    author = f"Written by the language model {fix.model}." if fix.model else "Drafted by Headwater."
    content = OpenPullRequest(
        title=title,
        body=pull_request_body(fix, cause, link),
        base=fix.base,
        branch=fix.branch,
        local=not repository.github,
        diff=fix.diff or "",
        files=tuple(
            NewFile(path=edit.file.path, mode=edit.file.mode, blob=edit.file.blob, new_blob=edit.blob, text=edit.text)
            for edit in edits
        ),
        # Not the summary: it quotes a commit's subject, whose "fixes #12" GitHub would act on.
        message=f"{title}\n\n{author} The evidence is at {link}\n",
    )
    trial = TRIAL_SENTENCES.get(fix.outcome, "It has not been fully tried.")
    where = (
        f"Opens a pull request against {fix.base} in {repository.github}."
        if repository.github
        else f"No GitHub repository is configured, so this pushes a branch to the local repository {repository.remote} "
        "and opens no pull request."
    )
    return Proposal(
        kind=Kind.PULL_REQUEST,
        subject=incident.subject("fix"),
        topic=incident.key,
        fingerprint=fix.branch,
        title=title,
        summary=f"{author} {where} {trial}" if fix.model else f"{where} {trial}",
        effects=(content.on(repository.github or repository.remote),),
        requesters=frozenset(incident.requesters),
        domains=frozenset(cause.domains or ("",)),
    )
