"""The running stack, as something to break and to look into."""

import contextlib
import subprocess
import time
from collections.abc import Callable

import psutil
import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from evaluation.benchmarks.stack import HEADWATER, Stack

STUCK = """
SELECT format('%s(%s) is %s. %s', task, key, state, error) FROM approvals_work
WHERE state = 'failed' OR (state <> 'done' AND (attempts > 1 OR due_at < now() - interval '3 seconds'))
"""


def wait_until(seconds: float, condition: Callable[[], object], every: float = 0.05) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


class Target(Stack):
    """It reaches only the processes under the stack's own supervisor, and the servers that those were given."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack._folder, stack._environment, stack._process, stack.url)
        settings = self.processes("web")[0].environ()
        self._database = settings["DATABASE_URL"]
        self.broker = redis.Redis.from_url(settings["REDIS_URL"], socket_timeout=5, retry=Retry(NoBackoff(), 0))

    def processes(self, service: str) -> list[psutil.Process]:
        """The service's processes, parents first. Empty while it is down."""
        if self._process.poll() is not None:
            raise RuntimeError(f"Headwater stopped: {(self._folder / 'output').read_text()[-500:]}")
        for guard in psutil.Process(self._process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if guard.cmdline()[-1:] == [service]:
                    return guard.children(recursive=True)
        return []

    def kill(self, processes: list[psutil.Process]) -> bool:
        """Sends SIGKILL. Returns whether any of them was alive."""
        killed = False
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
                killed = True
        return killed

    def broker_answers(self) -> bool:
        try:
            return bool(self.broker.ping())
        except redis.RedisError:
            return False

    def database_answers(self) -> bool:
        try:
            psycopg.connect(self._database, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def stuck_work(self) -> list[str]:
        """The one thing that is read from the database, since no route lists it."""
        with psycopg.connect(self._database, connect_timeout=5) as connection:
            return [line.strip() for (line,) in connection.execute(STUCK)]

    def audit_error(self) -> str:
        command = [*HEADWATER, "audit", "verify", "--home", "home"]
        done = subprocess.run(command, env=self._environment, cwd=self._folder, capture_output=True, text=True)
        return f"`audit verify` exited {done.returncode}. {done.stdout}{done.stderr}".strip() if done.returncode else ""
