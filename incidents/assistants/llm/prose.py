"""A diagnosis's prose: templates first, each replaced by a model's text if that passes the screen."""

from msgspec.structs import replace

from incidents.assistants.llm.asking import ask_for
from incidents.assistants.llm.endpoint import Model, NoAnswer
from incidents.assistants.llm.facts import MOST_CAUSES, diagnosis_facts, owner_facts
from incidents.assistants.llm.investigator import Investigation
from incidents.assistants.llm.result import Assisted, Narration, OwnerAction
from incidents.assistants.llm.screening import Screen
from incidents.assistants.llm.templates import from_templates
from lineage.core.snapshot import Snapshot
from lineage.core.urns import name_of
from lineage.diagnosis.result import Diagnosis
from lineage.impact.result import Impact

NARRATE = (
    "Retell this diagnosis to a colleague in two to four plain sentences: what went wrong, in which asset, since when, "
    "and what it reached. Name the assets."
)
DRAFT_ACTIONS = (
    "For each key of `owners`, tell that owner in one or two plain sentences what to do about their own assets until "
    "the cause is repaired, and afterwards. Name their assets."
)


def write_prose(model: Model, snapshot: Snapshot, diagnosis: Diagnosis, impact: Impact | None) -> Assisted:
    screen = Screen(snapshot)
    facts = diagnosis_facts(snapshot, diagnosis, impact)
    made = from_templates(model.name, model.policy, diagnosis, impact)
    remarks = []
    causes = [one.asset for one in diagnosis.causes[:MOST_CAUSES]]
    if made.narration:
        try:
            text = ask_for(model, ["narration"], NARRATE, facts)["narration"]
            made = replace(made, narration=Narration(screen.prose(text, causes or [diagnosis.asset]), "model"))
        except NoAnswer as why:
            remarks.append(f"The narration is a template's. {why}")
    if impact and made.actions:
        drafted, dropped = _draft_actions(model, screen, facts, impact)
        made = replace(made, actions=tuple(drafted.get(one.owner, one) for one in made.actions))
        remarks += dropped
    if model.policy.investigator and causes:
        investigation = Investigation(model, snapshot)
        try:
            text = investigation.run(facts, diagnosis)
            made = replace(made, context=screen.prose(text, [*causes, *investigation.read]))
        except NoAnswer as why:
            remarks.append(f"The investigator added nothing. {why}")
        made = replace(made, calls=tuple(investigation.calls))
    return replace(made, remarks=tuple(remarks))


def _draft_actions(
    model: Model, screen: Screen, facts: dict[str, object], impact: Impact
) -> tuple[dict[str, OwnerAction], list[str]]:
    """In one request. The model answers by key, so it cannot address anybody else."""
    owners = list(impact.by_owner().items())
    most = model.policy.owners
    keyed = {f"owner_{number}": group for number, group in enumerate(owners[:most], 1)}
    given = {"causes": facts["causes"], "owners": {key: owner_facts(*group) for key, group in keyed.items()}}
    try:
        answer = ask_for(model, list(keyed), DRAFT_ACTIONS, given)
    except NoAnswer as why:
        return {}, [f"The actions are a template's. {why}"]
    drafted = {}
    remarks = []
    for key, (owner, consumers) in keyed.items():
        try:
            drafted[owner] = OwnerAction(owner, screen.prose(answer[key], (one.asset for one in consumers)), "model")
        except NoAnswer as why:
            remarks.append(f"The action for {name_of(owner) or 'assets with no owner'} is a template's. {why}")
    if len(owners) > most:
        remarks.append(f"The model was asked about the first {most} owners only (assistants.owners).")
    return drafted, remarks
