"""A healthy pipeline: its graph, columns, schedules, and what is recorded about it."""

from random import Random

from evaluation.metadata.generator.names import asset_name, column_name
from evaluation.metadata.generator.recipe import Recipe
from evaluation.metadata.generator.world import Check, Clock, Column, Node, Role, Signal, World
from lineage.core.kinds import Kind
from lineage.core.times import DAY, HOUR, MINUTE, parse_time

MONDAY = parse_time("2026-03-02T00:00:00Z")
STEP = 35 * MINUTE
DEEPEST = 14
MOST_PARENTS = 7
SIGNALS: tuple[Signal, ...] = ("runs", "operations", "profiles")


def grow(rng: Random, recipe: Recipe) -> World:
    """Every asset is upstream of the one asked about, so that each is a suspect."""
    early = recipe.variant == "weekday_feed"
    clock = _clock(rng, recipe)
    world = World(clock, _graph(rng, recipe.size, clock))
    first = (6 * HOUR if early else 20 * MINUTE) + rng.randrange(90 * MINUTE)
    top = max(node.level for node in world.nodes)
    silent = rng.choice((0, 0.1, 0.2, 0.35))
    patchy = rng.choice((0, 0.1, 0.25))
    unmapped = rng.choice((0, 0, 0.15, 0.4, 1))
    dbt = rng.choice((0, 0.3, 0.8))
    names: set[str] = set()
    for node in reversed(world.nodes):
        suspicious = 0.5 if recipe.variant == "alarming_words" else 0.02
        node.alarming = rng.random() < suspicious or (suspicious == 0.5 and node is world.asked)
        node.name = asset_name(rng, names, alarming=node.alarming)
        names.add(node.name)
        node.due = first + (top - node.level) * STEP + rng.randrange(8 * MINUTE)
        node.has_column_lineage = rng.random() >= unmapped
        _give_columns(rng, node)
        _give_form(rng, node, dbt, asked=node is world.asked, variant=recipe.variant)
        _give_schedule(rng, node, weekdays_only=early)
        if node.form == "table" and rng.random() >= (0.08 if node is world.asked else silent):
            _give_telemetry(rng, node, patchy)
    _add_cycles(rng, world)
    if not world.stand_ins():
        next(node for node in world.nodes if node.form == "table").signals.add("profiles")
    for node in world.stand_ins():
        node.signals |= {"operations", "profiles"}
    return world


def _clock(rng: Random, recipe: Recipe) -> Clock:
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


def _graph(rng: Random, size: int, clock: Clock) -> list[Node]:
    depth = rng.randint(5 if size <= 200 else 7, DEEPEST)
    chains = rng.choice((0.2, 0.5, 0.75))
    diamonds = rng.choice((0.1, 0.25, 0.45))
    nodes = [Node(clock, rng.getrandbits(48), 0)]
    hungry = nodes[:]
    child_of: dict[Node, Node] = {}
    while len(nodes) < size:
        hungry = hungry or [node for node in nodes if node.level < depth]
        child = hungry[-1] if rng.random() < chains else rng.choice(hungry)
        node = Node(clock, rng.getrandbits(48), child.level + 1)
        child_of[node] = child
        readers = [child]
        if rng.random() < diamonds:
            readers.append(rng.choice(nodes))
        if rng.random() < 0.1:
            readers.append(child_of.get(child, child))
        for reader in dict.fromkeys(readers):
            if reader is child or (reader.level < node.level and len(reader.parents) < MOST_PARENTS):
                reader.parents.append(node)
        if len(child.parents) >= MOST_PARENTS:
            hungry.remove(child)
        nodes.append(node)
        if node.level < depth:
            hungry.append(node)
    for node in nodes:
        rng.shuffle(node.parents)
    return nodes


def _give_columns(rng: Random, node: Node) -> None:
    node.columns = [Column("id", "id", sources=[(parent, parent.columns[0]) for parent in node.parents[:1]])]
    for parent in node.parents:
        offered = [column for column in parent.columns[1:] if column is not parent.spare]
        for source in rng.sample(offered, min(len(offered), rng.choice((1, 2)) if len(node.parents) < 3 else 1)):
            taken = [column.name for column in node.columns]
            renamed = source.name in taken or rng.random() < 0.3
            name = column_name(rng, source.role, taken) if renamed else source.name
            node.columns.append(Column(name, source.role, source.nulls, source.level, [(parent, source)]))
    measures = [column for column in node.columns if column.role == "measure"]
    if len(measures) > 1 and rng.random() < 0.15:
        measures[0].sources += measures[1].sources
        measures[0].nulls = max(measures[0].nulls, measures[1].nulls)
    for _ in range(1 if node.parents else 3):
        role: Role = rng.choice(("measure", "category"))
        level = 10 ** rng.uniform(0.7, 3.5) if role == "measure" else rng.randint(8, 60)
        name = column_name(rng, role, [column.name for column in node.columns])
        node.columns.append(Column(name, role, rng.choice((0, rng.uniform(0.002, 0.04))), level))
    node.spare = node.columns[-1]


def _give_form(rng: Random, node: Node, dbt: float, *, asked: bool, variant: str) -> None:
    views = 0.12 if variant != "old_view" else 1 if asked else 0.4
    if node.parents and rng.random() < views:
        node.form = "view"
    elif asked and rng.random() < 0.15:
        node.form = "dashboard"
        return
    if node.parents and rng.random() < dbt:
        node.builder = "dbt"
    elif node.form == "table" and rng.random() < 0.25:
        node.builder = "airflow"
    node.growth = rng.choice(("per_day", "cumulative", "slow"))


def _give_schedule(rng: Random, node: Node, *, weekdays_only: bool) -> None:
    luck = rng.random()
    if weekdays_only:
        node.schedule = "weekdays"
    elif node.parents:
        follows = node.parents[0].schedule == "weekdays" and luck < 0.6
        node.schedule = "weekdays" if node.form == "table" and (follows or luck < 0.04) else "daily"
    elif luck < 0.04:
        node.schedule = "hourly"
        node.builder = ""
        node.growth = "cumulative"
    elif luck < 0.1:
        node.schedule = "weekly"
        node.growth = "slow"
    elif luck < 0.25:
        node.schedule = "weekdays"


def _give_telemetry(rng: Random, node: Node, patchy: float) -> None:
    node.signals = {signal for signal in SIGNALS if rng.random() >= patchy and (signal != "runs" or node.builder)}
    node.has_usage = rng.random() < 0.08
    if rng.random() < 0.2:
        kind = rng.choice((Kind.NULL_RATE, Kind.NULL_RATE, Kind.DISTRIBUTION, Kind.ASSERTION_FAILED))
        node.checks.append(Check(kind, None if kind == Kind.ASSERTION_FAILED else rng.choice(node.columns[1:])))
        node.gates = rng.random() < 0.3


def _add_cycles(rng: Random, world: World) -> None:
    if rng.random() < 0.5:
        return
    tables = [node for node in world.nodes if node.form == "table" and node.parents]
    for node in rng.sample(tables, min(len(tables), 1 + len(tables) // 40)):
        reader = node
        for _ in range(rng.randint(0, 3)):
            reader = rng.choice(reader.parents or [reader])
        if reader.form == "table" and reader.parents and node not in reader.feedback:
            reader.feedback.append(node)
