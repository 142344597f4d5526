"""Real git repositories, apart from the developer's own settings."""

import os
import subprocess

AUTHOR = ("-c", "user.name=Tests", "-c", "user.email=tests@example.com")


def git(folder, *arguments, given=b"", at=None):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{at // 1000} +0000") if at else {}
    env = {"PATH": os.environ["PATH"], **dates}
    command = ["git", *AUTHOR, "-C", str(folder), *arguments]
    return subprocess.run(command, input=given, env=env, capture_output=True, check=True).stdout.decode().rstrip("\n")


def commit(folder, files, message="Edit", at=None):
    if not folder.exists():
        folder.mkdir()
        git(folder, "init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    git(folder, "add", ".")
    git(folder, "commit", "-m", message, at=at)


def apply(folder, diff):
    git(folder, "apply", given=diff.encode())
