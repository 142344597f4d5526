"""Runs one program, and ends it and all its descendants when asked to, or when its owner is gone or silent.

The owner is the supervisor of `headwater up`, or the worker that runs a recovery step. It starts `COMMAND` in a new
session, with a pipe as standard input, and writes a `Job` to it. After that, any byte is a heartbeat. The kernel closes
the pipe however the owner ends, SIGKILL included. To stop the program, the owner closes the pipe or sends SIGTERM.

This file runs as a script and imports nothing of ours, so that each watchdog stays small.
"""

import contextlib
import ctypes
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import psutil

# -P keeps this folder off the import path.
COMMAND = (sys.executable, "-P", __file__)
# When the owner is gone, all its services stop at once, and a worker would wait in vain for its broker.
ORPHAN_GRACE_SECONDS = 3
CANNOT_RUN = 127
OWNER_PIPE = 0
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


class Job(NamedTuple):
    arguments: Sequence[str]
    stop_signal: int
    # Between the stop signal and SIGKILL.
    grace_seconds: float
    # None means the watchdog's own.
    directory: str | None = None
    environment: Mapping[str, str] | None = None
    uid: int | None = None
    gid: int | None = None
    # Open files that the program inherits.
    descriptors: Sequence[int] = ()
    # The program is stopped after this long without a heartbeat.
    max_silence_seconds: float = math.inf
    # The program joins the watchdog's process group, and the whole group gets the stop signal, as from Ctrl-C.
    # The owner can then kill that group if the watchdog itself is killed.
    shares_group: bool = False
    # A program that had to be stopped counts as failed, even if it cleans up and exits with 0.
    must_finish: bool = False

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"


class Watchdog:
    """Starts the program. `signal_pipe` gets the number of each signal that this process receives."""

    def __init__(self, job: Job, signal_pipe: int) -> None:
        self._job = job
        self._signal_pipe = signal_pipe
        self._pipes = [OWNER_PIPE, signal_pipe]
        self._silent_at = time.monotonic() + job.max_silence_seconds
        self._kill_at = math.inf
        self._was_stopped = False
        self._program = subprocess.Popen(
            job.arguments,
            cwd=job.directory,
            env=job.environment,
            user=job.uid,
            group=job.gid,
            extra_groups=None if job.uid is None else [],
            stdin=subprocess.DEVNULL,
            pass_fds=job.descriptors,
            process_group=None if job.shares_group else 0,
            # Stops the program even if this watchdog is killed.
            preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, job.stop_signal),
        )

    def run(self) -> int:
        """Returns the program's exit status, as a shell gives it, once nothing of the program is left."""
        try:
            while self._program.poll() is None and time.monotonic() < self._kill_at:
                self._handle_next_event()
        finally:
            self._kill_descendants()
        if self._was_stopped and self._job.must_finish:
            return 128 + self._job.stop_signal
        status = self._program.returncode
        return status if status >= 0 else 128 - status

    def _handle_next_event(self) -> None:
        wake_at = self._kill_at if self._was_stopped else self._silent_at
        timeout = None if wake_at == math.inf else max(0, wake_at - time.monotonic())
        readable, _, _ = select.select(self._pipes, [], [], timeout)
        if OWNER_PIPE in readable:
            self._read_owner()
        if self._signal_pipe in readable:
            self._read_signals()
        if not readable and not self._was_stopped:
            print("\nThe worker has stopped reporting, so the step is stopped.", flush=True)
            self._stop(self._job.grace_seconds)

    def _read_owner(self) -> None:
        if os.read(OWNER_PIPE, 4096):
            self._silent_at = time.monotonic() + self._job.max_silence_seconds
        else:
            self._pipes.remove(OWNER_PIPE)
            self._stop(min(self._job.grace_seconds, ORPHAN_GRACE_SECONDS))

    def _read_signals(self) -> None:
        received = set(os.read(self._signal_pipe, 256))
        if signal.SIGCHLD in received:
            self._reap_adopted()
        if received - {signal.SIGCHLD}:
            self._stop(self._job.grace_seconds)

    def _stop(self, grace_seconds: float) -> None:
        """Sends the stop signal once. A later call can only shorten the grace period."""
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)
        if self._was_stopped or self._program.poll() is not None:
            return
        self._was_stopped = True
        if self._job.shares_group:
            os.killpg(0, self._job.stop_signal)
        else:
            self._program.send_signal(self._job.stop_signal)

    def _reap_adopted(self) -> None:
        for child in psutil.Process().children():
            if child.pid != self._program.pid:
                os.waitpid(child.pid, os.WNOHANG)

    def _kill_descendants(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._program.pid, signal.SIGKILL)
        self._program.kill()
        self._program.wait()
        # Those that left the process group, as Postgres backends and MCP servers do, are our children by now.
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            os.wait()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *(ctypes.c_ulong(argument) for argument in (value, 0, 0, 0)))


def _open_signal_pipe() -> int:
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return read_end


def main() -> int:
    signal_pipe = _open_signal_pipe()
    # Processes that detach themselves become our children, so that we can find them.
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    line = sys.stdin.readline()
    if not line:
        return CANNOT_RUN
    job = Job(**json.loads(line))
    try:
        watchdog = Watchdog(job, signal_pipe)
    except OSError as error:
        print(f"Cannot run {job.arguments[0]}: {error.strerror}.", file=sys.stderr)
        return CANNOT_RUN
    return watchdog.run()


if __name__ == "__main__":
    sys.exit(main())
