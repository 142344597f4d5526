"""Comparing tables by their rows' hashes, in any order, and with repeated rows counted."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack

import msgspec

HASH_BYTES = 32
# Hashes are split into this many temporary files, and only one at a time is in memory.
PARTITIONS = 64


class Content(msgspec.Struct, frozen=True):
    rows: int = 0
    total: int = 0

    @property
    def checksum(self) -> str:
        return f"{self.total % 2**256:064x}"


def summarise_hashes(hashes: Iterable[bytes]) -> Content:
    """The count of the rows and the sum of their hashes, which does not depend on their order."""
    rows = 0
    total = 0
    for row_hash in hashes:
        rows += 1
        total += int.from_bytes(row_hash)
    return Content(rows, total)


def unpaired(live: Iterable[bytes], saved: Iterable[bytes]) -> tuple[Counter[bytes], Counter[bytes]]:
    """The rows that only `live` has, and those that only `saved` has. A changed row is one of each."""
    only_live: Counter[bytes] = Counter()
    only_saved: Counter[bytes] = Counter()
    with ExitStack() as stack:
        partitions = [stack.enter_context(tempfile.SpooledTemporaryFile(64 * 1024)) for _ in range(PARTITIONS)]
        for side, hashes in ((b"L", live), (b"S", saved)):
            for row_hash in hashes:
                partitions[row_hash[0] % PARTITIONS].write(side + row_hash)
        for partition in partitions:
            partition.seek(0)
            sides: dict[bytes, Counter[bytes]] = {b"L": Counter(), b"S": Counter()}
            while record := partition.read(1 + HASH_BYTES):
                sides[record[:1]][record[1:]] += 1
            only_live.update(sides[b"L"] - sides[b"S"])
            only_saved.update(sides[b"S"] - sides[b"L"])
    return only_live, only_saved
