"""Connections and secrets, which come from the environment and never from the policy file."""

import os


def setting(name: str) -> str:
    """Empty if it is unset. It is read at each use."""
    return os.environ.get(name, "").strip()
