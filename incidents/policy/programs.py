"""Finding the folders and programs that recovery steps name."""

import os
import shutil
import sys
from pathlib import Path

from incidents.policy import policy_folder
from incidents.policy.steps import DbtStep
from lineage.core.errors import InvalidInput


def folder(name: str, *, holding: str = "") -> Path:
    path = (policy_folder() / Path(name).expanduser()).absolute()
    if not (path / holding).exists() or not path.is_dir():
        raise InvalidInput(f"{path} has no {holding}." if holding else f"The folder {path} does not exist.")
    return path


def program(name: str) -> str:
    """A path starts at the policy file's folder. A bare name is sought on the worker's PATH."""
    executable = shutil.which(policy_folder() / Path(name).expanduser() if os.sep in name else name)
    if executable is None:
        raise InvalidInput(f"The program {name!r} does not exist, or cannot be run.")
    return str(Path(executable).absolute())


def dbt_paths(dbt: DbtStep) -> tuple[str, Path, Path]:
    """The program, the project and the folder of the profiles."""
    return (
        program(dbt.executable or str(Path(sys.executable).with_name("dbt"))),
        folder(dbt.project_dir, holding="dbt_project.yml"),
        folder(dbt.profiles_dir or dbt.project_dir, holding="profiles.yml"),
    )
