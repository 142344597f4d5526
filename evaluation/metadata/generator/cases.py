"""Generating a case. The same seed and number always give the same case."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

from evaluation.metadata.generator.decidable import Links, symptoms_of, traced_assets, visible_links
from evaluation.metadata.generator.decoys import STORIES, set_decoy
from evaluation.metadata.generator.faults import DAYS_AGO, Fault, Route, draw_route, plant
from evaluation.metadata.generator.key import Case, Key, Planted, Question, Scenario, Unrelated
from evaluation.metadata.generator.noise import Noise, UnrelatedAnomaly, choose_noisy
from evaluation.metadata.generator.recipe import Recipe, recipe_for
from evaluation.metadata.generator.records import Emitter
from evaluation.metadata.generator.simulation import Simulation
from evaluation.metadata.generator.story import write_story
from evaluation.metadata.generator.topology import draw_pipeline
from evaluation.metadata.generator.world import COLUMN_KINDS, Column, Effect, World
from lineage.core.times import iso

ATTEMPTS = 500


@dataclass
class Truth:
    world: World
    faults: list[Fault] = field(default_factory=list)
    links: Links = field(default_factory=dict)
    column: Column | None = None
    # The effects of the planted faults or the decoy, without the unrelated anomalies.
    spread: list[Effect] = field(default_factory=list)
    unrelated: list[UnrelatedAnomaly] = field(default_factory=list)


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
    unrelated = tuple(Unrelated(emitter.urn(anomaly.node), anomaly.kind, anomaly.reason) for anomaly in truth.unrelated)
    story = list(write_story(world, truth.spread, truth.unrelated))
    if not truth.faults:
        story.insert(0, STORIES[recipe.variant])
    key = Key(recipe, _expected_verdict(recipe, truth), tuple(causes), unrelated, tuple(story))
    return Case(Scenario(question, emitter.records()), key)


def simulate(recipe: Recipe) -> Truth:
    """Draws pipelines until one has an answer that can be decided from what the catalog is told."""
    for attempt in range(ATTEMPTS):
        rng = Random(f"case {recipe.seed} {recipe.number} {attempt}")
        truth = Truth(draw_pipeline(rng, recipe))
        world = truth.world
        usable = _plant_faults(rng, recipe, truth) if recipe.kinds else set_decoy(rng, world, recipe.variant)
        if not usable:
            continue
        truth.spread = [effect for node in world.nodes for effect in node.effects]
        if recipe.type != "blind":
            noisy = choose_noisy(rng, world, recipe.noise)
            truth.unrelated = Noise(rng, world, truth.links, noisy, truth.column).scatter()
        return truth
    raise RuntimeError(f"No decidable pipeline came of {ATTEMPTS} draws for {recipe}.")


def _expected_verdict(recipe: Recipe, truth: Truth) -> Literal["cause_found", "healthy", "inconclusive"]:
    if truth.faults:
        return "cause_found"
    return "inconclusive" if recipe.type == "blind" else "healthy"


def _plant_faults(rng: Random, recipe: Recipe, truth: Truth) -> bool:
    """Plants the faults and spreads them. False if the catalog's records would not lead back to all of them."""
    world = truth.world
    shortest = 0 if recipe.type == "one_cause" else 1
    drawn = [draw_route(rng, world, shortest=shortest) for _ in recipe.kinds]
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
    truth.links = links
    symptoms = _choose_symptoms(rng, truth, routes)
    return {fault.node for fault in truth.faults} <= traced_assets(symptoms, links)


def _choose_symptoms(rng: Random, truth: Truth, routes: list[Route]) -> list[Effect]:
    """The symptoms that the question covers. With a single fault, it often names a column: this sets `truth.column`."""
    symptoms = symptoms_of(truth.world, truth.links)
    if len(routes) == 1 and rng.random() < 0.6:
        _, column = routes[0][0]
        if on_column := _effects_on_column(truth.world, column):
            truth.column = column
            return [symptom for symptom in symptoms if symptom in on_column]
    return symptoms


def _effects_on_column(world: World, column: Column) -> list[Effect]:
    """What someone who saw that column go wrong would be asking about, through any views."""
    effects = [effect for effect in world.asked.effects if effect.defect.column is column]
    for effect in effects:
        if not effect.node.observed:
            effects += effect.because
    visible = [effect for effect in effects if effect.visible and effect.kind in COLUMN_KINDS]
    return [] if world.asked.form == "dashboard" else visible
