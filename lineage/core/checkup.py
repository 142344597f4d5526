"""One line of `headwater doctor`."""

from typing import Literal

import msgspec

# A `note` lowers what Headwater can tell; a `problem` breaks something; `down` could not be examined at all.
Status = Literal["ok", "note", "problem", "down"]


class Checkup(msgspec.Struct, frozen=True):
    name: str
    status: Status
    detail: str
    fix: str = ""
