"""Checks that a case has one right answer: the catalog's records must lead back to the planted faults.

It applies the causal rules as strictly as they can be read.
"""

from evaluation.metadata.generator.explanations import kind_explains, walk_upstream
from evaluation.metadata.generator.faults import Fault
from evaluation.metadata.generator.world import COLUMN_KINDS, SIGNAL_OF, Defect, Effect, Node, World

Links = dict[Effect, list[Effect]]


def visible_links(world: World, faults: list[Fault]) -> Links | None:
    """Each visible effect with the visible effects that explain it. None if the case has no single right answer."""
    causes = {fault.node for fault in faults}
    effects = [effect for node in world.nodes for effect in node.effects]
    if len(causes) < len(faults) or any(effect.ended and effect.node not in causes for effect in effects):
        return None
    return _link_effects([effect for effect in effects if effect.visible], causes)


def _link_effects(effects: list[Effect], causes: set[Node]) -> Links | None:
    links: Links = {}
    for effect in effects:
        explainers = _explainers(effect)
        rivals = _rivals(effect) if len(causes) > 1 else []
        if effect.node in causes:
            # One planted fault must not look like the result of another.
            if any(other.entered_at != {effect.node} for other in (effect, *rivals)):
                return None
        else:
            explainers = _without_hidden(effect, explainers, rivals)
            if not explainers:
                return None
        links[effect] = explainers
    return links


def _without_hidden(effect: Effect, explainers: list[Effect], rivals: list[Effect]) -> list[Effect]:
    """An explanation of the effect's own kind hides one of a different kind that comes from another fault."""
    same_kind_origins = {rival.entered_at for rival in rivals if rival.kind == effect.kind}
    return [
        explainer
        for explainer in explainers
        if explainer.kind == effect.kind or same_kind_origins <= {explainer.entered_at}
    ]


def symptoms_of(world: World, links: Links) -> list[Effect]:
    return [
        effect for node in world.nearest_observed() for effect in node.effects if effect in links and not effect.ended
    ]


def traced_assets(symptoms: list[Effect], links: Links) -> set[Node]:
    """The assets that are reached by following the links upstream from the symptoms."""
    visited = dict.fromkeys(symptoms)
    pending = list(visited)
    for effect in pending:
        pending += [explainer for explainer in links[effect] if explainer not in visited]
        visited.update(dict.fromkeys(links[effect]))
    return {effect.node for effect in visited}


def _explainers(effect: Effect) -> list[Effect]:
    """The nearest visible effects behind this one. The search passes through invisible ones."""
    explainers = []
    pending = list(effect.because)
    for cause in pending:
        if signs := [sign for sign in _visible_signs(cause) if sign is not effect]:
            explainers += [sign for sign in signs if kind_explains(sign.defect, effect.defect)]
        else:
            pending += [earlier for earlier in _reachable_causes(cause, effect) if earlier not in pending]
    return list(dict.fromkeys(explainers))


def _visible_signs(effect: Effect) -> list[Effect]:
    """The effect itself if it is visible, else the checks that it made fail."""
    if effect.visible:
        return [effect]
    return [other for other in effect.node.effects if other.is_check and effect in other.because]


def _reachable_causes(hidden: Effect, symptom: Effect) -> list[Effect]:
    """A walk from the symptom does not go upstream of an asset that looks good."""
    if hidden.node is symptom.node or not _looks_good(hidden.node, symptom.defect):
        return hidden.because
    return [cause for cause in hidden.because if cause.node is hidden.node]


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
        for node, arrival in walk_upstream(effect, set()).items()
        for other in node.effects
        if node is not effect.node and other.visible and not arrival.mismatch(other.defect, effect.defect)
    ]
