"""Who last changed a dbt model, from a local clone of its project's repository."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section
from lineage.core.observations import Change
from lineage.core.snapshot import Asset, Gap

SECONDS = 20


class RepositoryPolicy(Section, frozen=True):
    project: Annotated[str, Meta(min_length=1, description="The dbt project's name, as in model.PROJECT.orders.")]
    path: Annotated[str, Meta(min_length=1, description="The project's folder in a git clone that you keep current.")]


def last_commit(repositories: Iterable[RepositoryPolicy], asset: Asset, *, at: int, base: Path) -> Change | Gap | None:
    """None when the asset is no model of a listed project. `base` is where a relative path starts."""
    project = asset.dbt_id.partition(".")[2].partition(".")[0]
    repository = next((one for one in repositories if one.project == project), None)
    if repository is None or not asset.dbt_file:
        return None
    folder, file = base / Path(repository.path).expanduser(), asset.dbt_file.replace("\\", "/")
    log = ["log", "-1", "--no-show-signature", f"--until=@{at // 1000}", "--format=%h%x00%ct%x00%an <%ae>%x00%s"]
    try:
        shown = subprocess.run(
            ["git", "--literal-pathspecs", "-C", str(folder), *log, "--", file],
            env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            capture_output=True,
            timeout=SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except subprocess.CalledProcessError as error:
        why = error.stderr.decode(errors="replace").strip().partition("\n")[0]
        return Gap(asset.urn, f"The last commit of {file} could not be read: {why}")
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return Gap(asset.urn, f"The last commit of {file} could not be read: git did not run ({type(error).__name__}).")
    if not shown.strip():
        return Gap(asset.urn, f"The repository of {project} has no commit of {file}.")
    commit, seconds, author, subject = shown.strip().split("\0", 3)
    made = int(seconds) * 1000
    return Change(asset.urn, "commit", made, made, author, f"Commit {commit} changed {file}: {subject[:200]}")
