"""Running git."""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from lineage.core.errors import LineageError

TIMEOUT_SECONDS = 20


class GitFailure(LineageError):
    code = "git_failed"


def git(
    folder: Path,
    *arguments: str,
    given: bytes = b"",
    env: Mapping[str, str] | None = None,
    fine: Collection[int] = (0,),
) -> bytes:
    """Runs git without our secrets in its environment, and without network access.

    `given` is its standard input, and `fine` lists the exit codes that are not failures.
    """
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    try:
        process = subprocess.run(
            ["git", "--literal-pathspecs", "-C", str(folder), *arguments],
            env={**inherited, "GIT_ALLOW_PROTOCOL": "file", **(env or {})},
            input=given,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitFailure(f"git did not run ({type(error).__name__}).") from None
    if process.returncode not in fine:
        errors = [line.strip() for line in process.stderr.decode(errors="replace").splitlines() if line.strip()]
        raise GitFailure(" ".join(errors[:3])[:400] or f"git exited with {process.returncode}.")
    return process.stdout


def git_text(folder: Path, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> str:
    return git(folder, *arguments, given=given, env=env).decode(errors="replace").rstrip("\n")


def head_of(folder: Path, ref: str, env: Mapping[str, str] | None = None) -> str | None:
    """The commit of exactly this ref, which is given in full."""
    listed = git_text(folder, "for-each-ref", "--format=%(refname) %(objectname)", ref, env=env).splitlines()
    return dict(line.split(" ") for line in listed).get(ref)


def entry_of(folder: Path, commit: str, path: str, env: Mapping[str, str] | None = None) -> tuple[str, str] | None:
    """The mode and id of what is at a path from the repository's root."""
    listed = git_text(folder, "ls-tree", "--full-tree", "-z", commit, "--", path, env=env).partition("\t")[0].split()
    return (listed[0], listed[2]) if listed else None
