"""A healthy pipeline: its graph, columns, schedules, and what is recorded about it."""

from random import Random

from evaluation.metadata.generator.names import asset_name, column_name
from evaluation.metadata.generator.recipe import Recipe
from evaluation.metadata.generator.world import Check, Clock, Column, Node, Role, Signal, World
from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR, MINUTE, parse_time

MONDAY = parse_time("2026-03-02T00:00:00Z")
TIME_PER_LEVEL = 35 * MINUTE
MAX_DEPTH = 14
MAX_PARENTS = 7
SIGNALS: tuple[Signal, ...] = ("runs", "operations", "profiles")


def draw_pipeline(rng: Random, recipe: Recipe) -> World:
    """Every asset is upstream of the one asked about, so that each is a suspect."""
    weekday_feed = recipe.variant == "weekday_feed"
    clock = _draw_clock(rng, recipe)
    world = World(clock, _draw_graph(rng, recipe.size, clock))
    first_due = (6 * HOUR if weekday_feed else 20 * MINUTE) + rng.randrange(90 * MINUTE)
    deepest = max(node.level for node in world.nodes)
    no_telemetry_chance = rng.choice((0, 0.1, 0.2, 0.35))
    missing_signal_chance = rng.choice((0, 0.1, 0.25))
    no_column_lineage_chance = rng.choice((0, 0, 0.15, 0.4, 1))
    dbt_chance = rng.choice((0, 0.3, 0.8))
    names: set[str] = set()
    for node in reversed(world.nodes):
        node.alarming = _draw_alarming(rng, recipe.variant, asked=node is world.asked)
        node.name = asset_name(rng, names, alarming=node.alarming)
        names.add(node.name)
        node.due = first_due + (deepest - node.level) * TIME_PER_LEVEL + rng.randrange(8 * MINUTE)
        node.has_column_lineage = rng.random() >= no_column_lineage_chance
        _give_columns(rng, node)
        _give_form(rng, node, dbt_chance, asked=node is world.asked, variant=recipe.variant)
        _give_schedule(rng, node, weekdays_only=weekday_feed)
        if node.form == "table" and rng.random() >= (0.08 if node is world.asked else no_telemetry_chance):
            _give_telemetry(rng, node, missing_signal_chance)
    _add_cycles(rng, world)
    _make_symptoms_observable(world)
    return world


def _draw_alarming(rng: Random, variant: str, *, asked: bool) -> bool:
    """Whether the asset's name, tags and description say that it is broken."""
    if variant == "alarming_words":
        return rng.random() < 0.5 or asked
    return rng.random() < 0.02


def _make_symptoms_observable(world: World) -> None:
    if not world.nearest_observed():
        first_table = next(node for node in world.nodes if node.form == "table")
        first_table.signals.add("profiles")
    for node in world.nearest_observed():
        node.signals |= {"operations", "profiles"}


def _draw_clock(rng: Random, recipe: Recipe) -> Clock:
    if recipe.variant == "weekday_feed":
        today = MONDAY
        asked = MONDAY + rng.randrange(2 * HOUR, 5 * HOUR)
    else:
        # Builds end by 10:30, so a missed one is hours overdue on any reading.
        today = MONDAY + rng.randrange(7) * DAY
        asked = today + rng.randrange(19 * HOUR, 23 * HOUR)
    asked -= asked % MINUTE
    behind = rng.randint(2, 6) * DAY if recipe.variant == "stalled_ingestion" else 0
    return Clock(today, asked - behind - rng.randrange(5 * MINUTE, 40 * MINUTE), asked)


def _draw_graph(rng: Random, size: int, clock: Clock) -> list[Node]:
    depth = rng.randint(5 if size <= 200 else 7, MAX_DEPTH)
    chain_chance = rng.choice((0.2, 0.5, 0.75))
    diamond_chance = rng.choice((0.1, 0.25, 0.45))
    nodes = [Node(clock, rng.getrandbits(48), 0)]
    with_room = nodes[:]
    child_of: dict[Node, Node] = {}
    while len(nodes) < size:
        with_room = with_room or [node for node in nodes if node.level < depth]
        child = with_room[-1] if rng.random() < chain_chance else rng.choice(with_room)
        node = Node(clock, rng.getrandbits(48), child.level + 1)
        child_of[node] = child
        child.parents.append(node)
        if rng.random() < diamond_chance:
            _add_second_reader(node, rng.choice(nodes))
        if rng.random() < 0.1:
            _add_second_reader(node, child_of.get(child, child))
        # `with_room` holds the assets that may still get another parent.
        if len(child.parents) >= MAX_PARENTS:
            with_room.remove(child)
        nodes.append(node)
        if node.level < depth:
            with_room.append(node)
    for node in nodes:
        rng.shuffle(node.parents)
    return nodes


def _add_second_reader(node: Node, reader: Node) -> None:
    if node not in reader.parents and reader.level < node.level and len(reader.parents) < MAX_PARENTS:
        reader.parents.append(node)


def _give_columns(rng: Random, node: Node) -> None:
    node.columns = [Column("id", "id", sources=[(parent, parent.columns[0]) for parent in node.parents[:1]])]
    for parent in node.parents:
        _inherit_columns(rng, node, parent)
    measures = [column for column in node.columns if column.role == "measure"]
    if len(measures) > 1 and rng.random() < 0.15:
        measures[0].sources += measures[1].sources
        measures[0].nulls = max(measures[0].nulls, measures[1].nulls)
    for _ in range(1 if node.parents else 3):
        _add_own_column(rng, node)
    node.spare = node.columns[-1]


def _inherit_columns(rng: Random, node: Node, parent: Node) -> None:
    offered = [column for column in parent.columns[1:] if column is not parent.spare]
    wanted = rng.choice((1, 2)) if len(node.parents) < 3 else 1
    for source in rng.sample(offered, min(len(offered), wanted)):
        taken = [column.name for column in node.columns]
        renamed = source.name in taken or rng.random() < 0.3
        name = column_name(rng, source.role, taken) if renamed else source.name
        node.columns.append(Column(name, source.role, source.nulls, source.level, [(parent, source)]))


def _add_own_column(rng: Random, node: Node) -> None:
    role: Role = rng.choice(("measure", "category"))
    level = 10 ** rng.uniform(0.7, 3.5) if role == "measure" else rng.randint(8, 60)
    name = column_name(rng, role, [column.name for column in node.columns])
    node.columns.append(Column(name, role, rng.choice((0, rng.uniform(0.002, 0.04))), level))


def _view_chance(variant: str, *, asked: bool) -> float:
    if variant != "old_view":
        return 0.12
    return 1 if asked else 0.4


def _give_form(rng: Random, node: Node, dbt_chance: float, *, asked: bool, variant: str) -> None:
    if node.parents and rng.random() < _view_chance(variant, asked=asked):
        node.form = "view"
    elif asked and rng.random() < 0.15:
        node.form = "dashboard"
        return
    if node.parents and rng.random() < dbt_chance:
        node.builder = "dbt"
    elif node.form == "table" and rng.random() < 0.25:
        node.builder = "airflow"
    node.growth = rng.choice(("per_day", "cumulative", "slow"))


def _give_schedule(rng: Random, node: Node, *, weekdays_only: bool) -> None:
    roll = rng.random()
    if weekdays_only:
        node.schedule = "weekdays"
    elif node.parents:
        follows = node.parents[0].schedule == "weekdays" and roll < 0.6
        node.schedule = "weekdays" if node.form == "table" and (follows or roll < 0.04) else "daily"
    elif roll < 0.04:
        node.schedule = "hourly"
        node.builder = ""
        node.growth = "cumulative"
    elif roll < 0.1:
        node.schedule = "weekly"
        node.growth = "slow"
    elif roll < 0.25:
        node.schedule = "weekdays"


def _give_telemetry(rng: Random, node: Node, missing_signal_chance: float) -> None:
    node.signals = {
        signal for signal in SIGNALS if rng.random() >= missing_signal_chance and (signal != "runs" or node.builder)
    }
    node.has_usage = rng.random() < 0.08
    if rng.random() < 0.2:
        kind = rng.choice((Kind.NULL_RATE, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.ASSERTION_FAILED))
        node.checks.append(Check(kind, None if kind == Kind.ASSERTION_FAILED else rng.choice(node.columns[1:])))
        node.checks_block_readers = rng.random() < 0.3


def _add_cycles(rng: Random, world: World) -> None:
    if rng.random() < 0.5:
        return
    tables = [node for node in world.nodes if node.form == "table" and node.parents]
    for node in rng.sample(tables, min(len(tables), 1 + len(tables) // 40)):
        # The cycle closes at the table itself, or at an ancestor up to three steps away.
        reader = node
        for _ in range(rng.randint(0, 3)):
            reader = rng.choice(reader.parents or [reader])
        if reader.form == "table" and reader.parents and node not in reader.feedback:
            reader.feedback.append(node)
