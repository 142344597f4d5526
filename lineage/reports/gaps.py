"""What could not be inspected, in few lines."""

from collections import defaultdict
from collections.abc import Iterable

from lineage.core.snapshot import Gap
from lineage.core.titles import Titles
from lineage.core.urns import names


def by_reason(gaps: Iterable[Gap], titles: Titles | None = None) -> list[str]:
    assets = defaultdict(list)
    for gap in gaps:
        assets[gap.reason].append(gap.asset)
    return [f"{names(urns, titles=titles)}: {reason}" for reason, urns in assets.items()]
