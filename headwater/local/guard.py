"""Runs one service, and ends it and all its descendants when asked to or when the supervisor is gone.

Standard input is a pipe from the supervisor: a line of JSON that describes the service, then nothing until the kernel
closes it. That happens however the supervisor ends, SIGKILL included. This file runs as a script, to stay small.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any

import psutil

# With the supervisor gone all services stop at once, and a worker would wait in vain for its broker.
ORPHAN_GRACE_SECONDS = 3
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *(ctypes.c_ulong(argument) for argument in (value, 0, 0, 0)))


def start(spec: dict[str, Any]) -> subprocess.Popen[bytes]:
    identity = {"user": spec["uid"], "group": spec["gid"], "extra_groups": []} if "uid" in spec else {}
    return subprocess.Popen(
        spec["arguments"],
        stdin=subprocess.DEVNULL,
        pass_fds=spec["descriptors"],
        process_group=0,
        # Stops the service even if this guard is killed.
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, spec["stop_signal"]),
        **identity,
    )


def watch(service: subprocess.Popen[bytes], spec: dict[str, Any], signals: int) -> None:
    """Returns when the service has ended, or has been told to and its time is up."""
    sources = [sys.stdin.fileno(), signals]
    deadline: float | None = None
    while service.poll() is None and (deadline is None or time.monotonic() < deadline):
        timeout = None if deadline is None else max(0, deadline - time.monotonic())
        for source in select.select(sources, [], [], timeout)[0]:
            received = os.read(source, 256)
            if source == signals and set(received) == {signal.SIGCHLD}:
                reap_adopted(service)
                continue
            grace = spec["grace_seconds"]
            if source != signals:
                sources.remove(source)
                grace = min(grace, ORPHAN_GRACE_SECONDS)
            if deadline is None:
                service.send_signal(spec["stop_signal"])
            deadline = min(deadline or float("inf"), time.monotonic() + grace)


def reap_adopted(service: subprocess.Popen[bytes]) -> None:
    for child in psutil.Process().children():
        if child.pid != service.pid:
            os.waitpid(child.pid, os.WNOHANG)


def kill_descendants(service: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(service.pid, signal.SIGKILL)
    service.kill()
    service.wait()
    # Those that left the process group, as Postgres backends and MCP servers do, are our children by now.
    while children := psutil.Process().children():
        for child in children:
            os.kill(child.pid, signal.SIGKILL)
            os.waitpid(child.pid, 0)


def main() -> int:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    prctl(PR_SET_CHILD_SUBREAPER, 1)

    line = sys.stdin.readline()
    if not line:
        return 0
    spec = json.loads(line)
    try:
        service = start(spec)
    except OSError as error:
        print(f"Cannot run {spec['arguments'][0]}: {error.strerror}", file=sys.stderr)
        return 127
    try:
        watch(service, spec, signals)
    finally:
        kill_descendants(service)
    return service.returncode if service.returncode >= 0 else 128 - service.returncode


if __name__ == "__main__":
    sys.exit(main())
