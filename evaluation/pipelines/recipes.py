"""What each case is about. This follows from the seed and number alone, without building anything."""

from random import Random

from msgspec import Struct

GROUPS = {
    "rows": (
        "duplicate_load",
        "duplicate_new_ids",
        "missing_days",
        "partial_loss",
        "missing_segment",
        "missing_hours",
        "stopped_source",
    ),
    "values": (
        "unit_change",
        "unit_change_in_segment",
        "sign_flip",
        "default_values",
        "null_values",
        "outliers",
        "renamed_category",
        "case_or_spaces",
        "lookup_values",
    ),
    "keys": ("null_keys", "reformatted_keys", "duplicate_dimension", "missing_dimension_rows", "missed_dimension_load"),
    "times": ("time_zone_shift", "null_times", "future_times"),
    "loads": ("not_rebuilt", "batch_twice", "incremental_hole", "renamed_column"),
    "edits": (
        "narrowed_filter",
        "join_fan_out",
        "left_to_inner",
        "changed_arithmetic",
        "dropped_union_branch",
        "changed_case",
    ),
    "several": ("two_at_once",),
    "sound": (
        "ordinary",
        "quiet_day",
        "promotion",
        "holiday",
        "month_end",
        "new_category",
        "harmless_edit",
        "unrelated_fault",
    ),
}
SOUND_KINDS = GROUPS["sound"]
FAULT_KINDS = tuple(kind for group, kinds in GROUPS.items() if group != "sound" for kind in kinds)
PROJECTS = ("billing", "delivery", "advertising", "wholesale")
# TPC-H has dates without times, and no seasons.
NOT_IN_WHOLESALE = ("missing_hours", "time_zone_shift", "promotion", "holiday", "month_end")

# Cases take these in turn. The broadest kinds come twice.
FAULT_CYCLE = (*FAULT_KINDS, "two_at_once")
SOUND_CYCLE = (*SOUND_KINDS, "unrelated_fault")


class Recipe(Struct, frozen=True):
    """This is stored: add fields only with a default."""

    seed: int
    number: int
    kind: str
    project: str
    # False is the first day of use: one ingestion, no profiles and no earlier SQL.
    history: bool

    @property
    def is_sound(self) -> bool:
        return self.kind in SOUND_KINDS

    def is_among(self, names: tuple[str, ...]) -> bool:
        """`names` are kinds or groups."""
        return any(self.kind in GROUPS.get(name, (name,)) for name in names)


def recipe_for(seed: int, number: int) -> Recipe:
    """Every third case is sound. Each kind alternates between day one and history, and goes round the projects."""
    cycle: tuple[str, ...]
    if number % 3 == 0:
        cycle = SOUND_CYCLE
        count = number // 3 - 1
    else:
        cycle = FAULT_CYCLE
        count = number - number // 3 - 1
    turn, place = divmod(count, len(cycle))
    kind = cycle[place]
    projects = [name for name in PROJECTS if name != "wholesale" or kind not in NOT_IN_WHOLESALE]
    first_project = Random(f"{seed} {kind} {place}").randrange(len(projects))
    # With an even number of projects, plain alternation would tie each of them to day one or to history.
    step = turn if len(projects) % 2 else turn + turn // len(projects)
    project = projects[(first_project + step) % len(projects)]
    return Recipe(seed, number, kind, project, history=(seed + turn + place) % 2 == 0)
