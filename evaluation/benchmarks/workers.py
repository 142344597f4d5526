"""On a slow catalog: what a second worker node gains, and what a long recovery costs everything else."""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from evaluation.benchmarks.graphs import Planted, add_independent
from evaluation.benchmarks.measurement import Measurement
from evaluation.benchmarks.nodes import own_nodes
from evaluation.benchmarks.recall import describe
from evaluation.benchmarks.stack import running, wait_for
from evaluation.benchmarks.timer import IncidentTimer, incident_timer
from evaluation.estate.records import Estate
from evaluation.sandbox import Sandbox
from lineage.core.times import now

LATENCY_MS = 200
TIMES_FASTER = 1.7
WARM_UP = 3
ROUNDS = 3
# "No delay", with room for the noise between two medians.
MAX_SLOWDOWN = 1.1
UNTIL_IT_EXISTS = "import os, sys, time\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.2)"


def measure_nodes(incidents: int, report: Callable[[str], None]) -> list[Measurement]:
    estate = Estate(now())
    times = []
    arms = {nodes: add_independent(estate, f"nodes_{nodes}", WARM_UP + incidents) for nodes in (1, 2)}
    with Sandbox() as catalog:
        catalog.load_records(estate.records)
        with running(catalog) as stack, incident_timer(stack) as timer, own_nodes(stack) as add_node:
            for nodes, faults in arms.items():
                add_node()
                timer.diagnose(faults[:WARM_UP])
                timer.wait_until_idle()
                catalog.latency_ms = LATENCY_MS
                times.append(timer.diagnose(faults[WARM_UP:])[0])
                catalog.latency_ms = 0
                report(f"{incidents:,} incidents took {times[-1]:.1f} s on {nodes} of 2 nodes")
    return [
        Measurement(
            name=f"{incidents:,} independent incidents on two worker nodes",
            value=times[1],
            baseline_name="one node",
            baseline=times[0],
            unit="s",
            target=1 / TIMES_FASTER,
        )
    ]


def measure_recovery(report: Callable[[str], None]) -> list[Measurement]:
    """The recovery's one step lasts until everything beside it has been timed, so nothing can have waited it out."""
    estate = Estate(now())
    source = describe(estate, 3)[0]
    warm, before, during = (add_independent(estate, name, ROUNDS) for name in ("warm", "before", "during"))
    with Sandbox() as catalog, tempfile.TemporaryDirectory(prefix="headwater-bench-") as folder:
        catalog.load_records(estate.records)
        began = Path(folder, "began")
        done = Path(folder, "done")
        script = f"open({str(began)!r}, 'w').close()\n{UNTIL_IT_EXISTS}"
        step = {"name": "long", "assets": [source], "command": {"arguments": [sys.executable, "-c", script, str(done)]}}
        with running(catalog, json.dumps({"recovery": {"steps": [step]}})) as stack, incident_timer(stack) as timer:
            _handle(timer, warm)
            recalled = stack.call("responder", "incidents/", asset=source, column="amount")["id"]
            stack.pending(recalled, "publish")
            stack.call("responder", f"incidents/{recalled}/recall/", reason="Benchmark")
            timer.apply(stack.pending(recalled, "contain"))
            recovery = stack.pending(recalled, "recover")
            timer.wait_until_idle()
            catalog.latency_ms = LATENCY_MS
            report("Timing diagnoses and approvals, before a recovery and during it")
            idle = _handle(timer, before)
            stack.approve(recovery, "recovery-approver")
            wait_for(began.exists, "the recovery to begin")
            busy = _handle(timer, during)
            if (state := stack.call("responder", f"plans/{recovery['id']}/")["state"]) != "running":
                raise RuntimeError(f"The recovery was {state} before the timing was over.")
            done.touch()
            wait_for(lambda: stack.call("responder", f"plans/{recovery['id']}/")["state"] != "running", "its end")
    return [
        Measurement(
            name=f"During a long recovery: {what}",
            value=busy[index],
            baseline_name="the same before it",
            baseline=idle[index],
            unit="s",
            target=MAX_SLOWDOWN,
        )
        for index, what in enumerate(("alert to stored diagnosis", "approval to applied plan"))
    ]


def _handle(timer: IncidentTimer, faults: Sequence[Planted]) -> tuple[float, float]:
    """One after another. The median seconds to diagnose one, and to apply its plan."""
    diagnoses = []
    approvals = []
    for fault in faults:
        took, (incident,) = timer.diagnose([fault])
        diagnoses.append(took)
        timer.wait_until_idle()
        approvals.append(timer.apply(timer.stack.pending(incident, "publish")))
    return median(diagnoses), median(approvals)
