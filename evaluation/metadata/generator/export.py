"""Writes cases as files that others can load into a DataHub, with the answers kept apart."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from evaluation.metadata.generator.key import Case
from lineage.core.errors import InvalidInput
from lineage.core.times import iso

# Neither DataHub's file source nor `catalog serve` reads this extension from a folder.
QUESTIONS = "questions.txt"
KEYS = "keys.txt"


def export(cases: Iterable[Case], folder: Path) -> None:
    """One metadata file a case, and a JSON line for each in the questions and in the keys."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty. Export into a new folder.")
        with (folder / QUESTIONS).open("wb") as questions, (folder / KEYS).open("wb") as keys:
            for case in cases:
                question = case.scenario.question
                name = f"case-{case.key.recipe.number:04}.json"
                (folder / name).write_bytes(msgspec.json.encode(case.scenario.records))
                question_line = {
                    "file": name,
                    "asset": question.asset,
                    "column": question.column,
                    "at": iso(question.at),
                }
                questions.write(msgspec.json.encode(question_line) + b"\n")
                keys.write(msgspec.json.encode({"file": name, **msgspec.to_builtins(case.key)}) + b"\n")
    except OSError as error:
        raise InvalidInput(f"Cannot export to {folder}: {error.strerror}.") from error
