"""Whether what the catalog is told leads back to the planted faults on the strictest reading of the causal rules."""

from evaluation.metadata.generator.faults import Fault
from evaluation.metadata.generator.reach import kind_explains, reach
from evaluation.metadata.generator.world import COLUMN_KINDS, SIGNAL_OF, Defect, Effect, Node, World

Links = dict[Effect, list[Effect]]


def visible_links(world: World, faults: list[Fault]) -> Links | None:
    """Each visible effect with the visible ones that led to it. None if the case would not have one right answer."""
    causes = {fault.node for fault in faults}
    effects = [effect for node in world.nodes for effect in node.effects]
    if len(causes) < len(faults) or any(effect.ended and effect.node not in causes for effect in effects):
        return None
    links = {effect: _explainers(effect) for effect in effects if effect.visible}
    for effect, explainers in links.items():
        rivals = _rivals(effect) if len(faults) > 1 else []
        if effect.node in causes:
            if any(one.entered_at != {effect.node} for one in (effect, *rivals)):
                return None
            continue
        # An explanation of the effect's own kind hides another fault's of a different kind.
        alike = {rival.entered_at for rival in rivals if rival.kind == effect.kind}
        explainers[:] = [one for one in explainers if one.kind == effect.kind or alike <= {one.entered_at}]
        if not explainers:
            return None
    return links


def symptoms_of(world: World, links: Links) -> list[Effect]:
    return [effect for node in world.stand_ins() for effect in node.effects if effect in links and not effect.ended]


def leads_to(symptoms: list[Effect], links: Links) -> set[Node]:
    met = dict.fromkeys(symptoms)
    pending = list(met)
    for effect in pending:
        pending += [one for one in links[effect] if one not in met]
        met.update(dict.fromkeys(links[effect]))
    return {effect.node for effect in met}


def _explainers(effect: Effect) -> list[Effect]:
    found: dict[Effect, None] = {}
    pending = list(effect.because)
    for cause in pending:
        shown = (
            [cause] if cause.visible else [one for one in cause.node.effects if one.is_check and cause in one.because]
        )
        if shown := [one for one in shown if one is not effect]:
            found.update((one, None) for one in shown if kind_explains(one.defect, effect.defect))
            continue
        passable = cause.node is effect.node or not _looks_good(cause.node, effect.defect)
        pending += [one for one in cause.because if one not in pending and (passable or one.node is cause.node)]
    return list(found)


def _looks_good(node: Node, symptom: Defect) -> bool:
    """An asset that hides a defect may still have a signal that reads as fine, and would stop the walk."""
    if symptom.kind in COLUMN_KINDS:
        return "profiles" in node.signals or bool(node.checks)
    if SIGNAL_OF.get(symptom.kind) in ("operations", "profiles"):
        return SIGNAL_OF[symptom.kind] in node.signals
    return "profiles" in node.signals


def _rivals(effect: Effect) -> list[Effect]:
    """Effects upstream that might be taken for this one's explanation."""
    return [
        other
        for node, arrival in reach(effect, set()).items()
        for other in node.effects
        if node is not effect.node and other.visible and not arrival.fits(other.defect, effect.defect)
    ]
