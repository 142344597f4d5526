"""A fix as Markdown, for the body of its pull request."""

from collections.abc import Iterator

from lineage.core.evidence import Evidence
from lineage.core.urns import name_of
from lineage.diagnosis.result import Cause
from lineage.fixes.result import Fix, Trial
from lineage.reports.markdown import block, code, text

# GitHub refuses more than 65,536 characters.
MAX_BODY_LENGTH = 60_000
MAX_TEXT_LENGTH = 1000
MAX_COMMAND_LENGTH = 4000
TRUNCATION_NOTE = "More is on the incident's page."


def pull_request_body(fix: Fix, cause: Cause, link: str) -> str:
    """Whole sections are left out to fit, so that no code fence is left open."""
    author = "Drafted by Headwater from recorded history, without a language model."
    if fix.model:
        author = f"Written by the language model {code(fix.model[:MAX_TEXT_LENGTH])}, and tried by Headwater."
    ending = f"{author} [Open the incident]({link})"
    room = MAX_BODY_LENGTH - len(ending) - len(TRUNCATION_NOTE)
    kept = []
    for section in _sections(fix, cause):
        room -= len(section) + len("\n\n")
        if room < 0:
            kept.append(TRUNCATION_NOTE)
            break
        kept.append(section)
    return "\n\n".join((*kept, ending))


def _sections(fix: Fix, cause: Cause) -> Iterator[str]:
    yield _text(fix.summary)
    yield f"## What went wrong\n\n{cause.kind.label.capitalize()} in {_name(cause.asset)}, first seen at {cause.onset}."
    yield from map(_evidence, dict.fromkeys((*cause.evidence[:3], *fix.evidence)))
    if cause.finding:
        yield _text(cause.finding.summary)
    if cause.effect:
        yield f"Its effect: {_text(cause.effect.summary)}"
    if fix.trials:
        yield "## Before and after"
        yield from map(_trial, fix.trials)
    if fix.test:
        yield f"## The test\n\n{_text(fix.test.summary)}\n\n{block(fix.test.code)}"
    if fix.owner_note:
        yield f"## For the source's owner\n\n{block(fix.owner_note.text)}"
    yield "## Next"
    for step in fix.next_steps:
        yield f"- {_text(step)}"
    for left_out in fix.left_out:
        yield f"- {_name(left_out.asset)}: {_text(left_out.reason)}"


def _trial(trial: Trial) -> str:
    verdict = _text(trial.note) or "The symptom shows with the current SQL, and is gone with the draft."
    measured = (_evidence(item) for item in (trial.before, trial.after) if item)
    return "\n\n".join((f"{_name(trial.asset)}: {verdict}", *measured))


def _evidence(item: Evidence) -> str:
    observed = code(item.observed[:MAX_TEXT_LENGTH])
    expected = code(item.expected[:MAX_TEXT_LENGTH])
    claim = f"{_text(item.summary)}. Observed {observed}, expected {expected}."
    if len(item.reproduce) > MAX_COMMAND_LENGTH:
        return claim
    return f"{claim}\n\n<details><summary>Check it yourself</summary>\n\n{block(item.reproduce)}\n\n</details>"


def _text(value: str) -> str:
    """GitHub finds mentions and issue numbers after it has read the escapes, so a word joiner breaks them up."""
    return text(value[:MAX_TEXT_LENGTH]).replace("@", "@\u2060").replace("#", "#\u2060")


def _name(urn: str) -> str:
    return code(name_of(urn)[:MAX_TEXT_LENGTH])
