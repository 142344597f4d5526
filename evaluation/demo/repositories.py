"""A scenario's dbt project as a clone and its remote, both in the demo's home."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from lineage.gateways.repositories.git import git

AUTHOR = ("-c", "user.name=Analytics Engineering", "-c", "user.email=analytics-engineering@example.com")


class Commit(msgspec.Struct, frozen=True):
    at: int
    message: str
    # The new text of each file that it changes.
    files: Mapping[str, str] = {}


def create_repositories(project: Path, commits: Sequence[Commit], *, clone: Path, remote: Path) -> None:
    """Each appears whole or not at all, and one that exists is left as it is.

    Without git the demo still runs, and the incident says why it has no fix.
    """
    if not shutil.which("git"):
        return
    clone.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=clone.parent) as folder:
        scratch = Path(folder).resolve()
        if not remote.exists():
            _commit_history(project, commits, scratch / "history")
            git(scratch, "clone", "--quiet", "--bare", "history", "remote")
            git(scratch / "remote", "config", "--remove-section", "remote.origin")
            (scratch / "remote").rename(remote)
        if not clone.exists():
            git(scratch, "clone", "--quiet", str(remote.resolve()), "clone")
            # Relative, so that the home can move.
            git(scratch / "clone", "remote", "set-url", "origin", f"../{remote.name}")
            (scratch / "clone").rename(clone)


def _commit_history(project: Path, commits: Sequence[Commit], folder: Path) -> None:
    shutil.copytree(project, folder, copy_function=shutil.copyfile)
    (folder / ".gitignore").write_text("logs/\ntarget/\n.user.yml\n")
    # The user's own settings, such as signing and hooks, are not meant for these commits.
    isolated = {"HOME": str(folder)}
    git(folder, "init", "--quiet", "--initial-branch=main", env=isolated)
    for commit in commits:
        for file, text in commit.files.items():
            (folder / file).write_text(text)
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{commit.at // 1000} +0000")
        git(folder, "add", ".", env=isolated)
        git(folder, *AUTHOR, "commit", "--quiet", "-m", commit.message, env=isolated | dates)
