"""What really happened in a case, in words, for whoever has to find out why it was answered wrongly."""

from collections.abc import Iterator

from evaluation.metadata.generator.noise import UnrelatedAnomaly
from evaluation.metadata.generator.world import Effect, Node, World
from lineage.core.times import format_time


def write_story(world: World, spread: list[Effect], unrelated: list[UnrelatedAnomaly]) -> Iterator[str]:
    for effect in sorted(spread, key=lambda effect: effect.began):
        causes = ", ".join(dict.fromkeys(f"{cause.node.name} {cause.kind}" for cause in effect.because))
        origin = f"from {causes}" if causes else "PLANTED"
        yield f"{_describe_effect(effect)}; {origin}"
    for anomaly in unrelated:
        own_effects = [effect for effect in anomaly.node.effects if effect not in spread]
        what = _describe_effect(own_effects[0]) if own_effects else f"{anomaly.node.name}: {anomaly.kind}"
        yield f"Unrelated ({anomaly.reason}): {what}"
    for node in dict.fromkeys([world.asked, *(effect.node for effect in spread)]):
        yield _describe_asset(node)


def _describe_effect(effect: Effect) -> str:
    defect = effect.defect
    details = [defect.how, defect.column.name if defect.column else "", f"{defect.size:.2f}" if defect.size else ""]
    what = " ".join(filter(None, [defect.kind, *details]))
    ended = f" until {format_time(effect.ended)}" if effect.ended else ""
    return (
        f"{effect.node.name}: "
        f"{what} since {format_time(effect.began)}{ended}{'' if effect.visible else ' (unrecorded)'}"
    )


def _describe_asset(node: Node) -> str:
    recorded = ", ".join(sorted(node.signals) + ["checks"] * bool(node.checks)) or "no telemetry"
    reads = ", ".join([parent.name for parent in node.parents] + [f"{parent.name} (cycle)" for parent in node.feedback])
    mapped = "" if node.has_column_lineage or not reads else ", without column lineage"
    form = " ".join(filter(None, (node.schedule, node.builder, node.form)))
    return f"{node.name}: {form}, rows {node.growth}; {recorded}; reads {reads or 'nothing'}{mapped}"
