"""How the engine queries the warehouse. It is given an `Ask` function, which answers live or from a snapshot."""

from collections import Counter
from collections.abc import Callable, Iterable

from lineage.core.inquiry import Answer, Cell
from lineage.core.snapshot import Gap

# Takes a key and a query. Snapshots store answers by key, so a key must always mean the same question.
Ask = Callable[[str, str], Answer]
Rows = tuple[tuple[Cell, ...], ...]


def replay_answers(answers: Iterable[Answer], *, is_of_these_rules: bool = True) -> Ask:
    """Answers from a snapshot. If another version of the rules recorded it, the SQL must match as well as the key."""
    recorded = {answer.key: answer for answer in answers}

    def ask(key: str, sql: str) -> Answer:
        answer = recorded.get(key)
        if answer and (is_of_these_rules or answer.sql == sql):
            return answer
        return Answer(key, sql, failure="The snapshot holds no answer to this.")

    return ask


class Asker:
    """Gives each query its key, and records those that failed."""

    def __init__(self, ask: Ask, subject: str) -> None:
        self._ask = ask
        self._subject = subject
        self._asked: Counter[str] = Counter()
        # What could not be examined. Each keeps the verdict from being `healthy`.
        self.gaps: list[Gap] = []
        # Its queries parse text on every source row, even rows that the models filter out. See parsed_columns.py.
        self.has_lifted = False
        self.was_refused = False

    def attempt(self, asset: str, what: str, sql: str) -> Answer:
        """Like `ask`, but the caller handles a failure."""
        key = f"{self._subject}: {what} of {asset}"
        self._asked[key] += 1
        answer = self._ask(key if self._asked[key] == 1 else f"{key} ({self._asked[key]})", sql)
        self.was_refused = self.was_refused or answer.refused
        return answer

    def ask(self, asset: str, what: str, sql: str) -> Answer | None:
        """On a failure, records a gap and returns None. `what` completes the sentence "Could not examine the"."""
        answer = self.attempt(asset, what, sql)
        if not answer.failure:
            return answer
        self.gaps.append(Gap(asset, f"Could not examine the {what}: {answer.failure}"))
        return None


def to_float(cell: Cell) -> float:
    return 0.0 if cell is None else float(cell)
