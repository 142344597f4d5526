"""The watchdog by itself. The tests of the supervisor and of recovery steps cover its two owners."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from outbound import watchdog

EXITS_WELL_WHEN_STOPPED = """
import os, signal, time
signal.signal(signal.SIGINT, lambda *_: os._exit(0))
print("ready", flush=True)
time.sleep(600)"""
DETACHES_A_CHILD = """
import subprocess
print(subprocess.Popen(["/bin/sleep", "600"], start_new_session=True).pid)"""


def start(code, **options):
    job = watchdog.Job([sys.executable, "-c", code], stop_signal=signal.SIGINT, grace_seconds=30, **options)
    pipe = subprocess.PIPE
    process = subprocess.Popen(watchdog.COMMAND, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True)
    process.stdin.write(job.encode())
    return process


@pytest.mark.parametrize("shares_group", [False, True])
@pytest.mark.parametrize(("must_finish", "status"), [(False, 0), (True, 130)])
@pytest.mark.parametrize("stop", [subprocess.Popen.terminate, lambda process: process.stdin.close()])
def test_a_stopped_program_fails_only_if_it_had_to_finish(stop, shares_group, must_finish, status):
    with start(EXITS_WELL_WHEN_STOPPED, shares_group=shares_group, must_finish=must_finish) as process:
        assert process.stdout.readline() == b"ready\n"
        stop(process)
        assert process.wait(20) == status


@pytest.mark.slow
def test_heartbeats_keep_a_program_running_and_silence_stops_it():
    with start("import time; time.sleep(600)", max_silence_seconds=1) as process:
        for _ in range(30):
            process.stdin.write(b".")
            time.sleep(0.05)
        assert process.poll() is None
        assert b"stopped reporting" in process.stdout.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a watchdog adopt orphans")
def test_what_a_finished_program_left_running_is_killed():
    with start(DETACHES_A_CHILD, must_finish=True) as process:
        assert process.wait(20) == 0
        assert not psutil.pid_exists(int(process.stdout.read()))
