"""Where to go on reading DataHub's event stream, given which events Kafka still has.

DataHub does not refuse an offset that Kafka no longer has. It answers with empty pages, until an event happens to
arrive during a poll. Then it goes on from that event, and skips all that Kafka had kept.
"""

import base64

import msgspec

REPLACED = "DataHub's event topic was replaced. Any unread events of the old one are lost."


class Resumption(msgspec.Struct, frozen=True):
    offset: str
    # What can no longer be read, if anything.
    loss: str = ""


def resume_from(stored: str, *, oldest: str, newest: str) -> Resumption:
    """A partition whose stored position is gone is read from its oldest event, all of which are unread."""
    try:
        positions = _decode(stored)
        starts = _decode(oldest)
        ends = _decode(newest)
    except ValueError:
        # The format is not documented. If it is another, only DataHub can judge the offset.
        return Resumption(stored)
    resumed = {}
    expired = 0
    is_replaced = not positions.keys() <= starts.keys()
    for partition, start in starts.items():
        position = positions.get(partition, start)
        if position > ends.get(partition, position):
            is_replaced = True
            position = start
        expired += max(start - position, 0)
        resumed[partition] = max(position, start)
    offset = base64.b64encode(msgspec.json.encode(resumed)).decode()
    if is_replaced:
        return Resumption(offset, REPLACED)
    return Resumption(offset, f"{expired:,} of DataHub's events expired before they were read." if expired else "")


def _decode(offset: str) -> dict[str, int]:
    """The position in each partition."""
    return msgspec.json.decode(base64.b64decode(offset, validate=True), type=dict[str, int])
