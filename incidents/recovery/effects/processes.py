"""Running a program for a step, and the `command` step, which is no more than that."""

import codecs
import json
import os
import select
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from incidents.policy.programs import folder, program
from incidents.policy.recovery import ORDINARY
from incidents.recovery.effects.run import SILENCE_SECONDS, Run, StepFailed

KEEPER = Path(__file__).with_name("keeper.py")


def run_command(run: Run) -> None:
    assert run.step.command
    name, *arguments = run.step.command.arguments
    if status := execute(run, [program(name), *arguments], folder(run.step.command.directory)):
        raise StepFailed(f"{run.step.name} failed: {name} exited with status {status}. Its log may say why.")
    run.rebuilt_all(f"ran {name}", full=run.step.full_refresh)


def execute(run: Run, arguments: Sequence[str], directory: Path) -> int:
    """Its exit status. Its output goes to the log, and nothing that it started outlives this call."""
    order = {"arguments": arguments, "folder": str(directory), "env": _environment(run), "silence": SILENCE_SECONDS}
    run.log.say(f"$ {shlex.join(arguments)}")
    run.check()
    with subprocess.Popen(
        [sys.executable, "-P", KEEPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # So that the program cannot read the worker's other secrets from its parent.
        env={name: value for name, value in os.environ.items() if ORDINARY.fullmatch(name)},
        start_new_session=True,
    ) as keeper:
        assert keeper.stdin
        assert keeper.stdout
        leash = keeper.stdin
        try:
            leash.write(json.dumps(order).encode() + b"\n")
            leash.flush()
            with run.stoppable(leash.close, alive=lambda: os.write(leash.fileno(), b".")):
                _capture(run, keeper, keeper.stdout.fileno())
        finally:
            with suppress(OSError):
                leash.close()
            with suppress(subprocess.TimeoutExpired):
                keeper.wait(10)
            # Matters only if the keeper was itself killed.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(keeper.pid, signal.SIGKILL)
    if keeper.returncode and run.stop:
        raise run.stop
    return keeper.returncode


def _capture(run: Run, keeper: subprocess.Popen[bytes], output: int) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while keeper.poll() is None or (keeper.returncode >= 0 and select.select([output], [], [], 0)[0]):
        if select.select([output], [], [], 0.2)[0]:
            if not (chunk := os.read(output, 65536)):
                return
            run.log.write(decoder.decode(chunk))


def _environment(run: Run) -> dict[str, str]:
    names = sorted(run.step.variables)
    if unset := [name for name in names if name not in os.environ and not ORDINARY.fullmatch(name)]:
        raise StepFailed(f"{run.step.name} needs {', '.join(unset)}, which the recovery worker's environment lacks.")
    environment = {name: os.environ[name] for name in names if name in os.environ}
    if period := run.content.period:
        environment["HEADWATER_PERIOD_START"] = period.start.isoformat()
        environment["HEADWATER_PERIOD_END"] = period.end.isoformat()
    return environment
