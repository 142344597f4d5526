"""What a server process must have before it takes any work."""

import os
import sys

REQUIRED = ("DATABASE_URL", "REDIS_URL", "HEADWATER_SECRET_KEY", "HEADWATER_AUDIT_KEY")


def exit_unless_configured() -> None:
    """Exits rather than raises, since Celery logs an exception from a start-up signal and carries on."""
    if missing := [name for name in REQUIRED if not os.environ.get(name, "").strip()]:
        print(f"Error: set {', '.join(missing)}, or start with `headwater up`, which provides them.", file=sys.stderr)
        sys.exit(2)
