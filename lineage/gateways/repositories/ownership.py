"""Reading a clone that another user owns, such as one mounted into a container.

git refuses such a clone because its config can name programs to run. So the exception comes with those turned off.
"""

import os
from pathlib import Path

# What the commands that read history could start. Those that print a patch or read the work tree would need more.
NO_PROGRAMS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    # `remerge` would run merge drivers.
    "log.diffMerges": "separate",
    "log.showSignature": "false",
    "submodule.recurse": "false",
}


def clone_environment(folder: Path) -> dict[str, str]:
    """The variables with which git reads the one clone that holds `folder`. They override the clone's config."""
    config = {**NO_PROGRAMS, "safe.directory": str(_root_of(folder))}
    # With no protocol allowed, a partial clone cannot fetch, which would run its `remote.*.uploadpack`.
    environment = {"GIT_ALLOW_PROTOCOL": "", "GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config.items()):
        environment[f"GIT_CONFIG_KEY_{number}"] = key
        environment[f"GIT_CONFIG_VALUE_{number}"] = value
    return environment


def _root_of(folder: Path) -> Path:
    """The nearest folder at or above it with a `.git`, or else the folder itself, which may be a bare clone."""
    try:
        folder = folder.resolve()
        owner = folder.stat().st_uid
        for candidate in (folder, *folder.parents):
            marker = candidate / ".git"
            if marker.exists():
                # Anyone can put a .git in a shared folder above a path that is in no clone.
                return candidate if candidate == folder or marker.lstat().st_uid == owner else folder
    except (OSError, ValueError, RuntimeError):
        # git will say what is wrong with the path.
        return folder
    return folder
