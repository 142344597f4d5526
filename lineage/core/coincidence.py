"""How long before a fault a change still coincides with it. Diagnoses, fixes and the gate must agree on this."""

from lineage.core.times import DAY

# A commit takes effect at the next build.
DEPLOYED_WITHIN = DAY
WITHOUT_LAST_GOOD = 2 * DAY


def window_start(onset: int, last_good: int | None) -> int:
    return onset - WITHOUT_LAST_GOOD if last_good is None else last_good
