"""The example workflows, through the real actionlint."""

import shutil
import tomllib

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from tests.examples.test_examples import EXAMPLES, run

WORKFLOWS = sorted((EXAMPLES / "github-actions").glob("*.y*ml"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH; conda-forge has it.")
def test_every_workflow_passes_actionlint_and_a_broken_one_does_not(tmp_path):
    done = run("actionlint", *WORKFLOWS)
    assert (done.returncode, done.stdout, len(WORKFLOWS) >= 2) == (0, "", True)
    broken = tmp_path / "gate.yml"
    broken.write_text((EXAMPLES / "github-actions/gate.yml").read_text().replace("github.token", "github.tokn"))
    assert "tokn" in run("actionlint", broken).stdout


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_headwater_is_installed_on_a_python_that_it_supports(path):
    project = tomllib.loads((EXAMPLES.parent / "pyproject.toml").read_text())["project"]
    [job] = yaml.safe_load(path.read_text())["jobs"].values()
    setup, install = job["steps"][:2]
    assert setup["with"]["python-version"] in SpecifierSet(project["requires-python"])
    assert install["env"]["PYTHON"] == "${{ steps." + setup["id"] + ".outputs.python-path }}"
    assert 'pipx install --python "$PYTHON"' in install["run"]
