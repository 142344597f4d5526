"""A case is a pure function of a seed and a number."""

from dataclasses import dataclass, field
from random import Random

from evaluation.metadata.generator.decidable import Links, leads_to, symptoms_of, visible_links
from evaluation.metadata.generator.decoys import STORIES, set_decoy
from evaluation.metadata.generator.faults import DAYS_AGO, Fault, draw_route, plant
from evaluation.metadata.generator.key import Case, Key, Planted, Question, Scenario, Unrelated
from evaluation.metadata.generator.noise import Noise, Oddity, choose_noisy
from evaluation.metadata.generator.recipe import Recipe, recipe_for
from evaluation.metadata.generator.records import Emitter
from evaluation.metadata.generator.simulation import Simulation
from evaluation.metadata.generator.story import tell
from evaluation.metadata.generator.topology import grow
from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Effect, World
from lineage.core.times import iso

ATTEMPTS = 500


@dataclass
class Truth:
    world: World
    faults: list[Fault] = field(default_factory=list)
    links: Links = field(default_factory=dict)
    column: Column | None = None
    # Every effect that is not noise.
    spread: list[Effect] = field(default_factory=list)
    oddities: list[Oddity] = field(default_factory=list)


def generate(seed: int, number: int) -> Case:
    return make_case(recipe_for(seed, number))


def make_case(recipe: Recipe) -> Case:
    truth = simulate(recipe)
    world = truth.world
    emitter = Emitter(truth.world, f"dw{recipe.seed}_{recipe.number}")
    question = Question(emitter.urn(world.asked), truth.column.name if truth.column else None, world.clock.asked)
    causes = (
        Planted(
            emitter.urn(fault.node),
            fault.kind,
            fault.defect.column.name if fault.defect.column else None,
            iso(fault.node.effects[0].began),
        )
        for fault in truth.faults
    )
    key = Key(
        recipe,
        "cause_found" if truth.faults else "inconclusive" if recipe.type == "blind" else "healthy",
        tuple(causes),
        tuple(Unrelated(emitter.urn(one.node), one.kind, one.reason) for one in truth.oddities),
        (*([] if truth.faults else [STORIES[recipe.variant]]), *tell(world, truth.spread, truth.oddities)),
    )
    return Case(Scenario(question, emitter.records()), key)


def simulate(recipe: Recipe) -> Truth:
    """Draws pipelines until one has an answer that can be decided from what the catalog is told."""
    for attempt in range(ATTEMPTS):
        rng = Random(f"case {recipe.seed} {recipe.number} {attempt}")
        truth = Truth(grow(rng, recipe))
        world = truth.world
        if not (_break(rng, recipe, truth) if recipe.kinds else set_decoy(rng, world, recipe.variant)):
            continue
        truth.spread = [effect for node in world.nodes for effect in node.effects]
        if recipe.type != "blind":
            noisy = choose_noisy(rng, world, recipe.noise)
            truth.oddities = Noise(rng, world, truth.links, noisy, truth.column).scatter()
        return truth
    raise RuntimeError(f"No decidable pipeline came of {ATTEMPTS} draws for {recipe}.")


def _break(rng: Random, recipe: Recipe, truth: Truth) -> bool:
    world = truth.world
    alone = recipe.type == "one_cause"
    drawn = [draw_route(rng, world, shortest=0 if alone else 1) for _ in recipe.kinds]
    routes = [route for route in drawn if route]
    if len(routes) < len(drawn):
        return False
    days_ago = rng.choice(DAYS_AGO)
    for route, kind in zip(routes, recipe.kinds, strict=True):
        truth.faults.append(plant(rng, route, kind, days_ago=days_ago, recovers=recipe.type == "recovered_parent"))
        days_ago = rng.choice((days_ago, rng.choice(DAYS_AGO)))
    Simulation(rng, world, truth.faults, routes).run()
    if (links := visible_links(world, truth.faults)) is None:
        return False
    truth.links, symptoms = links, symptoms_of(world, links)
    if len(routes) == 1 and rng.random() < 0.6 and (on_column := _on_column(world, routes[0][0][1])):
        truth.column, symptoms = routes[0][0][1], [one for one in symptoms if one in on_column]
    return {fault.node for fault in truth.faults} <= leads_to(symptoms, links)


def _on_column(world: World, column: Column) -> list[Effect]:
    """What someone who saw that column go wrong would be asking about, through any views."""
    found = [effect for effect in world.asked.effects if effect.defect.column is column]
    for effect in found:
        if not effect.node.observed:
            found += effect.because
    shown = [effect for effect in found if effect.visible and effect.kind in COLUMN_KINDS]
    return [] if world.asked.form == "dashboard" else shown
