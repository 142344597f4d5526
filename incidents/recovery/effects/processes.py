"""Running a program for a step, and the `command` step, which is no more than that."""

import codecs
import os
import select
import shlex
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from incidents.policy.programs import folder, program
from incidents.policy.recovery import ORDINARY
from incidents.recovery.effects.run import SILENCE_SECONDS, Run, StepFailed
from outbound import watchdog

GRACE_SECONDS = 3


def run_command(run: Run) -> None:
    assert run.step.command
    name, *arguments = run.step.command.arguments
    if status := execute(run, [program(name), *arguments], folder(run.step.command.directory)):
        raise StepFailed(f"{run.step.name} failed: {name} exited with status {status}. Its log may say why.")
    run.rebuilt_all(f"ran {name}", full=run.step.full_refresh)


def execute(run: Run, arguments: Sequence[str], directory: Path) -> int:
    """Its exit status. Its output goes to the log, and nothing that it started outlives this call."""
    job = watchdog.Job(
        arguments=arguments,
        directory=str(directory),
        environment=_environment(run),
        # On this signal dbt cancels its queries, which would otherwise run on in the warehouse.
        stop_signal=signal.SIGINT,
        grace_seconds=GRACE_SECONDS,
        max_silence_seconds=SILENCE_SECONDS,
        shares_group=True,
        must_finish=True,
    )
    run.log.say(f"$ {shlex.join(arguments)}")
    run.check()
    with subprocess.Popen(
        watchdog.COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # So that the program cannot read the worker's other secrets from its parent.
        env={name: value for name, value in os.environ.items() if ORDINARY.fullmatch(name)},
        start_new_session=True,
    ) as process:
        assert process.stdin
        assert process.stdout
        pipe = process.stdin
        try:
            pipe.write(job.encode())
            pipe.flush()
            with run.stoppable(pipe.close, alive=lambda: os.write(pipe.fileno(), b".")):
                _copy_to_log(run, process, process.stdout.fileno())
        finally:
            with suppress(OSError):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            # Matters only if the watchdog was itself killed.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode and run.stop:
        raise run.stop
    return process.returncode


def _copy_to_log(run: Run, process: subprocess.Popen[bytes], output: int) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while _may_have_output(process, output):
        if _is_readable(output, wait_seconds=0.2):
            if not (chunk := os.read(output, 65536)):
                return
            run.log.write(decoder.decode(chunk))


def _may_have_output(process: subprocess.Popen[bytes], output: int) -> bool:
    if process.poll() is None:
        return True
    # If the watchdog was killed, the program may still be writing, and must not be waited for.
    was_killed = process.returncode < 0
    return not was_killed and _is_readable(output, wait_seconds=0)


def _is_readable(descriptor: int, *, wait_seconds: float) -> bool:
    readable, _, _ = select.select([descriptor], [], [], wait_seconds)
    return bool(readable)


def _environment(run: Run) -> dict[str, str]:
    names = sorted(run.step.variables)
    if unset := [name for name in names if name not in os.environ and not ORDINARY.fullmatch(name)]:
        raise StepFailed(f"{run.step.name} needs {', '.join(unset)}, which the recovery worker's environment lacks.")
    environment = {name: os.environ[name] for name in names if name in os.environ}
    if period := run.content.period:
        environment["HEADWATER_PERIOD_START"] = period.start.isoformat()
        environment["HEADWATER_PERIOD_END"] = period.end.isoformat()
    return environment
