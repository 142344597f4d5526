import json
import subprocess

import pytest

from evaluation.benchmarks.stack import HEADWATER
from evaluation.faults.schedule import FAMILIES

pytestmark = pytest.mark.slow


def test_the_real_stack_keeps_its_promises_through_a_fault_of_each_family(tmp_path):
    command = [*HEADWATER, "faults", "--faults", "5", "--seed", "1", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    outcome = json.loads(done.stdout)
    assert all(outcome["struck"].keys() & kinds for kinds in FAMILIES.values())
    assert all(outcome["workload"].values())
    assert outcome["workload"]["pull_requests"] == 1
