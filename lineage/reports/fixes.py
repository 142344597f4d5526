"""A fix as Markdown, for the body of its pull request."""

from lineage.core.evidence import Evidence
from lineage.core.urns import name_of
from lineage.diagnosis.result import Cause
from lineage.fixes.result import Fix, Trial
from lineage.reports.markdown import block, code, text

# GitHub refuses more than 65,536 characters.
LONGEST_BODY = 60_000
LONGEST_TEXT = 1000
LONGEST_COMMAND = 4000
CUT = "More is on the incident's page."


def pull_request_body(fix: Fix, cause: Cause, link: str) -> str:
    """Whole sections are left out to fit, so that no code fence is left open."""
    sections = [
        _text(fix.summary),
        f"## What went wrong\n\n{cause.kind.label.capitalize()} in {code(name_of(cause.asset)[:LONGEST_TEXT])}, "
        f"first seen at {cause.onset}.",
        *map(_evidence, dict.fromkeys((*cause.evidence[:3], *fix.evidence))),
        *([_text(cause.finding.summary)] if cause.finding else []),
        *([f"Its effect: {_text(cause.effect.summary)}"] if cause.effect else []),
        *(["## Before and after"] if fix.trials else []),
        *map(_trial, fix.trials),
        *([f"## The test\n\n{_text(fix.test.summary)}\n\n{block(fix.test.code)}"] if fix.test else []),
        *([f"## For the source's owner\n\n{block(fix.owner_note.text)}"] if fix.owner_note else []),
        "## Next",
        *(f"- {_text(step)}" for step in fix.next_steps),
        *(f"- {code(name_of(one.asset)[:LONGEST_TEXT])}: {_text(one.reason)}" for one in fix.left_out),
    ]
    author = "Drafted by Headwater from recorded history, without a language model."
    if fix.model:
        author = f"Written by the language model {code(fix.model[:LONGEST_TEXT])}, and tried by Headwater."
    ending = f"{author} [Open the incident]({link})"
    room = LONGEST_BODY - len(ending) - len(CUT)
    kept = []
    for section in sections:
        if (room := room - len(section) - 2) < 0:
            kept.append(CUT)
            break
        kept.append(section)
    return "\n\n".join((*kept, ending))


def _trial(trial: Trial) -> str:
    verdict = _text(trial.note) or "The symptom shows with the current SQL, and is gone with the draft."
    measured = (_evidence(item) for item in (trial.before, trial.after) if item)
    return "\n\n".join((f"{code(name_of(trial.asset)[:LONGEST_TEXT])}: {verdict}", *measured))


def _evidence(item: Evidence) -> str:
    observed, expected = (code(value[:LONGEST_TEXT]) for value in (item.observed, item.expected))
    said = f"{_text(item.summary)}. Observed {observed}, expected {expected}."
    if len(item.reproduce) > LONGEST_COMMAND:
        return said
    return f"{said}\n\n<details><summary>Check it yourself</summary>\n\n{block(item.reproduce)}\n\n</details>"


def _text(value: str) -> str:
    """GitHub finds mentions and issue numbers after it has read the escapes, so a word joiner breaks them up."""
    return text(value[:LONGEST_TEXT]).replace("@", "@\u2060").replace("#", "#\u2060")
