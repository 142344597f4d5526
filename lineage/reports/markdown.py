"""A cause as Markdown, for DataHub's incidents and documents."""

import re

from lineage.core.evidence import Evidence
from lineage.core.urns import name_of
from lineage.diagnosis.result import Cause, Diagnosis

MOST_REJECTED = 10


def text(value: str) -> str:
    """Names and errors are other people's words, and must not become links, images or HTML."""
    plain = " ".join(value.split())
    return re.sub(r"[\\`*\[\]<>&|~#!@$]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.", r"\\\g<0>", plain)


def inert(value: str) -> str:
    """For GitHub, which finds mentions, issue numbers and emoji even after a backslash, but never in code."""
    words = re.findall(r"(?<!\S)`[^`\s][^`]*`(?=[\s.,]|$)[.,]*|\S+", value)
    return " ".join(map(_inert_word, words))


def _inert_word(word: str) -> str:
    if quoted := re.fullmatch(r"`([^`]+)`([.,]*)", word):
        return code(quoted[1]) + quoted[2]
    is_live = re.search(r"[@#$]|://|(?<!\d):\S+:|:\d+:(?!\d)|www\.|gh-\d", word, re.IGNORECASE)
    return code(word) if is_live else text(word)


def code(value: str) -> str:
    fence = _fence(value, 1)
    return f"{fence} {' '.join(value.split())} {fence}" if len(fence) > 1 else f"`{' '.join(value.split())}`"


def block(value: str, language: str = "") -> str:
    return f"{_fence(value, 3)}{language}\n{value}\n{_fence(value, 3)}"


def _fence(value: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", value))])


def cause_brief(diagnosis: Diagnosis, cause: Cause, link: str) -> str:
    reached = "" if cause.asset == diagnosis.asset else f" It reached {code(name_of(diagnosis.asset))}."
    return f"{text(cause.evidence[0].summary)}.{reached}\n\n[Open the incident in Headwater]({link})"


def cause_document(diagnosis: Diagnosis, cause: Cause, link: str) -> str:
    coverage = diagnosis.coverage
    facts = [
        f"- **Cause:** {cause.kind.label} in {code(name_of(cause.asset))} ({cause.confidence})",
        *([f"- **Column:** {code(cause.column)}"] if cause.column else []),
        f"- **First seen:** {cause.onset}" + (f", last good {cause.last_good}" if cause.last_good else ""),
        f"- **Owners:** {', '.join(code(name_of(owner)) for owner in cause.owners) or 'none in DataHub'}",
        f"- **Path:** {' → '.join(code(name_of(urn)) for urn in cause.path)}",
    ]
    if change := cause.change:
        by = f", by {code(name_of(change.author))}" if change.author else ""
        facts.append(f"- **Change:** {text(change.summary)} ({change.at}{by})")
    unrelated = [one for one in diagnosis.rejected if not one.on_path]
    ruled_out = [f"- {code(name_of(one.asset))}, {one.kind.label}: {text(one.reason)}" for one in unrelated]
    if len(ruled_out) > MOST_REJECTED:
        ruled_out[MOST_REJECTED:] = [f"- and {len(ruled_out) - MOST_REJECTED} more"]
    sections = [
        text(diagnosis.summary),
        "\n".join(facts),
        "## Evidence",
        *map(_evidence, cause.evidence),
        *(["## Ruled out", "\n".join(ruled_out)] if ruled_out else []),
        "## Coverage",
        f"Diagnosed as of {diagnosis.at}. {coverage.inspected} of {coverage.assets} assets had a signal"
        f"{'' if coverage.complete else ', and the walk was cut off'}. Snapshot {code(diagnosis.snapshot)}.",
        f"[Open the incident in Headwater]({link})",
    ]
    return "\n\n".join(sections)


def _evidence(item: Evidence) -> str:
    facts = f"{code(item.source)}, {code(item.field)}: observed {code(item.observed)}, expected {code(item.expected)}."
    return f"{text(item.summary)}. {facts}\n\n{block(item.reproduce)}"
