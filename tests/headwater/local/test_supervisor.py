import os
import signal
import subprocess
import sys

import psutil
import pytest

from headwater.local import process
from headwater.local.errors import ServiceFailed
from headwater.local.process import Process, Service
from headwater.local.supervisor import Supervisor
from tests.fixtures.stack import survivors, wait_for

# Ignores the request to stop, and has a descendant that left its session and lost its parent.
STUBBORN = """
import os, pathlib, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    time.sleep(0.1)
    pathlib.Path("ready").touch()
time.sleep(600)
"""
OWNER = """
import pathlib, sys, time
from tests.headwater.local.test_supervisor import STUBBORN, Process, script
running = Process(script(pathlib.Path(sys.argv[1]), STUBBORN), pathlib.Path(sys.argv[1]))
time.sleep(600)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a watchdog adopt orphans")


def script(folder, code, name="script", **options):
    options.setdefault("grace_seconds", 0.2)
    return Service(name=name, arguments=(sys.executable, "-c", code), environment={}, directory=folder, **options)


@pytest.fixture
def reports():
    return []


@pytest.fixture
def supervisor(tmp_path, reports):
    supervisor = Supervisor(tmp_path, lock=None, report=reports.append, backoff=(0.01, 0.02))
    yield supervisor
    supervisor.stop()


@linux_only
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_stubborn_service_and_its_strays_end_when_their_owner_is_killed(tmp_path, pytestconfig, kill):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, start_new_session=True) as owner:
        try:
            wait_for((tmp_path / "ready").exists)
            family = psutil.Process(owner.pid).children(recursive=True)
        finally:
            kill(owner.pid, signal.SIGKILL)

    assert len(family) >= 3
    wait_for(lambda: not survivors(family), "everything to end", 30)


@linux_only
def test_a_service_ends_when_its_watchdog_is_killed(tmp_path):
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    running = Process(script(tmp_path, code), tmp_path)
    service = psutil.Process(int(wait_for(running.log.read_text)))

    service.parent().kill()

    wait_for(lambda: not survivors([service]), "the service to end", 30)
    assert running.wait() == -signal.SIGKILL


@pytest.mark.slow
def test_a_crashing_service_is_restarted_with_backoff_then_given_up(tmp_path, supervisor, reports):
    supervisor.start(script(tmp_path, "import time; time.sleep(0.2); raise OSError('disk on fire')"))

    with pytest.raises(ServiceFailed, match=r"given up after 2 restarts: OSError: disk on fire\. See .*script\.log"):
        supervisor.watch()

    assert [report.split("restarting in ")[1][:6] for report in reports] == ["0.01 s", "0.02 s"]
    assert (tmp_path / "script.log").read_text().count("OSError: disk on fire") == 3


def test_later_stages_stop_before_those_they_rely_on(tmp_path, supervisor):
    for name, lingers in (("database", 0), ("worker", 0.3)):
        code = f"""
import pathlib, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
pathlib.Path("{name}").touch()
signal.sigwait([signal.SIGTERM])
time.sleep({lingers})
print("{name}", file=open("order", "a"), flush=True)
"""
        supervisor.start(script(tmp_path, code, name, is_ready=(tmp_path / name).exists, grace_seconds=30))

    supervisor.stop()

    assert (tmp_path / "order").read_text().split() == ["worker", "database"]


def test_a_missing_program_is_named(tmp_path, supervisor):
    missing = Service(name="x", arguments=("/no/such",), environment={}, directory=tmp_path, is_ready=lambda: False)

    with pytest.raises(ServiceFailed, match="x did not start: Cannot run /no/such: No such file"):
        supervisor.start(missing)


def test_the_output_of_a_command_stays_out_of_its_log(tmp_path, supervisor):
    assert supervisor.run(script(tmp_path, "import sys; print('secret'); print('note', file=sys.stderr)")) == "secret\n"
    assert (tmp_path / "script.log").read_text() == "note\n"


def test_a_long_log_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "MAX_LOG_BYTES", 10)
    running = Process(script(tmp_path, "print('x' * 20)"), tmp_path)
    running.wait()

    running.trim_log()

    assert (running.log.read_text(), (tmp_path / "script.log.1").read_text()) == ("", "x" * 20 + "\n")
