"""The language model, for `headwater doctor`. It sends one short question, and nothing of the catalog."""

from collections.abc import Iterator

from incidents.assistants.llm.asking import ask_for
from incidents.assistants.llm.endpoint import Model, NoAnswer, Unreachable
from incidents.policy.assistants import AssistantsPolicy, has_model
from lineage.core.checkup import Checkup

NAME = "language model"


def examine(policy: AssistantsPolicy) -> Iterator[Checkup]:
    """Nothing, unless it is configured."""
    if not has_model():
        return
    if not (policy.writes_prose or policy.fixes):
        yield Checkup(NAME, "note", "the policy file turns every assistant off, so it is never asked")
        return
    model = Model(policy)
    try:
        ask_for(model, ["word"], "Repeat the word.", {"word": "ready"})
    except NoAnswer as error:
        advice = "Templates stand in until it answers. See docs/integrations/assistants.md."
        yield Checkup(NAME, "down" if isinstance(error, Unreachable) else "problem", str(error), advice)
    else:
        yield Checkup(NAME, "ok", f"{model.name} answers, in JSON")
