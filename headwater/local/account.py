"""Postgres refuses to run as root. This lends it an unprivileged account without opening root's folders to anyone."""

import os
import pwd
import stat
from pathlib import Path

import msgspec

NOBODY = 65534


class Account(msgspec.Struct, frozen=True):
    uid: int
    gid: int

    def can_reach(self, path: Path) -> bool:
        """Whether the account may enter, or run, `path` and every folder above it."""
        resolved = path.resolve()
        return all(self._may_enter(part.stat()) for part in (resolved, *resolved.parents))

    def _may_enter(self, status: os.stat_result) -> bool:
        if status.st_uid == self.uid:
            return bool(status.st_mode & stat.S_IXUSR)
        return bool(status.st_mode & (stat.S_IXGRP if status.st_gid == self.gid else stat.S_IXOTH))

    def take(self, folder: Path) -> None:
        if folder.stat().st_uid != self.uid:
            # The folder itself goes last, so that an interrupted handover is taken up again.
            for path in (*folder.rglob("*"), folder.resolve()):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def account_for(data: Path) -> Account | None:
    """None for an ordinary user. For root: whoever owns the data already, else `postgres`, else `nobody`."""
    if os.geteuid() != 0:
        return None
    if data.exists() and (status := data.stat()).st_uid != 0:
        return Account(status.st_uid, status.st_gid)
    for name in ("postgres", "nobody"):
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            continue
        return Account(entry.pw_uid, entry.pw_gid)
    return Account(NOBODY, NOBODY)
