import os
import shutil
import subprocess
import sys

import pytest

from tests.fixtures.environment import ROOT

# Stands in for uv, whose real run needs a package index.
UV = """#!/bin/sh
[ -z "$OFFLINE" ] || exit 1
echo installing
mkdir -p "$UV_PROJECT_ENVIRONMENT/bin" && cd "$UV_PROJECT_ENVIRONMENT/bin"
for name in python headwater pytest; do
    printf '#!/bin/sh\\nprintf "%%s|" $$ %s "$@"; exit 7' $name > $name && chmod +x $name
done
"""


@pytest.fixture
def run(tmp_path):
    shutil.copy(ROOT / "run", tmp_path)
    (tmp_path / "pyproject.toml").write_text("# first")
    uv = tmp_path / ".uv/bin/uv"
    uv.parent.mkdir(parents=True)
    uv.write_text(UV)
    uv.chmod(0o755)

    def run(*arguments, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([sys.executable, tmp_path / "run", *arguments], env=os.environ | settings, **pipes)
        process.out, process.err = process.communicate()
        return process

    return run


def test_the_script_becomes_the_command_so_that_signals_reach_it(run):
    demo = run("demo", "--home", "a b")
    tests = run("test", "-k", "x")

    assert (demo.out, demo.returncode) == (f"{demo.pid}|headwater|demo|--home|a b|", 7)
    assert tests.out.startswith(f"{tests.pid}|pytest|")


@pytest.mark.parametrize(
    ("arguments", "passed_on"),
    [
        ([], "--numprocesses|auto|--dist|loadgroup|-m|not slow|"),
        (["-k", "x"], "--numprocesses|auto|--dist|loadgroup|-m|not slow|-k|x|"),
        (["--all", "-q"], "--numprocesses|auto|--dist|loadgroup|-q|"),
        (["tests/gate"], "tests/gate|"),
        (["--all", "tests/gate::test_one"], "tests/gate::test_one|"),
    ],
)
def test_slow_tests_run_when_all_are_asked_for_or_their_path_is_named(run, tmp_path, arguments, passed_on):
    (tmp_path / "tests/gate").mkdir(parents=True)
    tests = run("test", *arguments)
    assert tests.out == f"{tests.pid}|pytest|{passed_on}"


def test_it_installs_again_only_when_the_dependencies_change(run, tmp_path):
    run("demo")
    assert run("demo", OFFLINE="1").returncode == 7

    (tmp_path / "pyproject.toml").write_text("# second")
    failed = run("demo", OFFLINE="1")
    assert (failed.returncode, failed.out) == (2, "")
    assert "installing" in run("demo").err
