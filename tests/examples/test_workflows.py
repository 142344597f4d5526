"""The example workflows, through the real actionlint."""

import shutil

import pytest

from tests.examples.test_examples import EXAMPLES, run

WORKFLOWS = sorted((EXAMPLES / "github-actions").glob("*.y*ml"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH; conda-forge has it.")
def test_every_workflow_passes_actionlint_and_a_broken_one_does_not(tmp_path):
    done = run("actionlint", *WORKFLOWS)
    assert (done.returncode, done.stdout, len(WORKFLOWS) >= 2) == (0, "", True)
    broken = tmp_path / "gate.yml"
    broken.write_text((EXAMPLES / "github-actions/gate.yml").read_text().replace("github.token", "github.tokn"))
    assert "tokn" in run("actionlint", broken).stdout
