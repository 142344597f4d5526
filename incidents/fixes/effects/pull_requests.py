"""Opening a pull request; or, where there is no GitHub, pushing its branch to a local repository."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from approvals.errors import Conflict
from approvals.handlers import Handler, Result
from approvals.models import Effect
from approvals.work import TransientError
from incidents.core.effects.context import SendContext
from incidents.fixes.effects.hosts import GitHubHost, LocalHost
from incidents.fixes.plans import OpenPullRequest
from incidents.policy import policy_folder
from lineage.gateways.repositories.github import GitHubUnavailable

TIMEOUT = timedelta(minutes=2)
# A rate limit that asks for no more than this is waited out, once in each attempt.
MAX_RATE_LIMIT_WAIT_SECONDS = 60


def open_pull_request_handler(context: SendContext) -> Handler:
    sender = _Sender()
    patience = TIMEOUT + timedelta(seconds=MAX_RATE_LIMIT_WAIT_SECONDS)
    return Handler(
        send=sender.send, read_back=sender.read_back, timeout=TIMEOUT, patience=patience, linger=timedelta(seconds=15)
    )


class _Sender:
    """Lives for one attempt at a plan, and remembers whether GitHub has rate-limited that attempt."""

    def __init__(self) -> None:
        self._throttled: TransientError | None = None

    def send(self, effect: Effect) -> None:
        """Each step checks before it writes, so this is safe after any earlier attempt. It never moves a branch."""
        content = OpenPullRequest.of(effect)
        with self._host(effect.target, content) as host:
            if host.find_result():
                return
            if (base := host.head_of(content.base)) is None:
                raise Conflict(
                    f"{effect.target} has no branch {content.base}, or we may not see it. Nothing was written."
                )
            for file in content.files:
                if (host.blob_at(base, file.path) or "") != file.blob:
                    raise Conflict(
                        f"{file.path} has changed on {content.base} since this fix was drafted, so no pull request was "
                        "opened. Fetch the clone and diagnose the incident again, to get a new draft."
                    )
            if host.head_of(content.branch) is None:
                host.push(base)
            if not host.branch_has_our_change():
                raise Conflict(
                    f"The branch {content.branch} of {effect.target} holds something other than this fix, and was left "
                    "alone. Delete or rename it, and retry the plan."
                )
            host.open()

    def read_back(self, effect: Effect) -> Result | bool:
        with self._host(effect.target, OpenPullRequest.of(effect)) as host:
            return host.find_result() or False

    @contextmanager
    def _host(self, target: str, content: OpenPullRequest) -> Iterator[GitHubHost | LocalHost]:
        if content.local:
            yield LocalHost(policy_folder() / Path(target).expanduser(), content)
            return
        if self._throttled:
            raise self._throttled
        try:
            yield GitHubHost(target, content, time.monotonic() + TIMEOUT.total_seconds())
        except GitHubUnavailable as error:
            fault = TransientError(str(error))
            if error.wait:
                # GitHub bans clients that keep asking, so this attempt asks no more.
                self._throttled = fault
                time.sleep(error.wait if error.wait <= MAX_RATE_LIMIT_WAIT_SECONDS else 0)
            raise fault from None
