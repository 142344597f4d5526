"""Worker nodes of one process each, in place of the `read` worker that a stack starts."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import psutil
from celery import Celery

from evaluation.benchmarks.stack import Stack, wait_for


@contextmanager
def own_nodes(stack: Stack) -> Iterator[Callable[[], psutil.Process]]:
    """Gives a function that starts one more, with that worker's command and settings. They end with the block."""
    worker = stack.process("worker-read")
    command = worker.cmdline()
    environment = worker.environ()
    command[command.index("--concurrency") + 1] = "1"
    named = command.index("--hostname") + 1
    with ExitStack() as cleanup, Celery(broker=environment["REDIS_URL"], set_as_current=False, fixups=[]) as client:
        if not client.control.cancel_consumer("read", destination=[command[named]], reply=True, timeout=30):
            raise RuntimeError("The stack's own worker did not give up the read queue.")

        def add() -> psutil.Process:
            command[named] = f"next-{command[named]}"
            quiet = subprocess.DEVNULL
            node = subprocess.Popen(command, env=environment, cwd=worker.cwd(), stdout=quiet, stderr=quiet)
            cleanup.enter_context(node)
            cleanup.callback(node.terminate)
            wait_for(lambda: client.control.ping([command[named]], timeout=0.3) or node.poll() is not None, "a node")
            if node.returncode is not None:
                raise RuntimeError(f"A worker node ended with code {node.returncode} as it started.")
            return psutil.Process(node.pid)

        yield add
