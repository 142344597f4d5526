"""The edits of one table's SQL: those that were recorded, those in git, and the two lists as one."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from lineage.core.authors import is_person
from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.definitions import Edit
from lineage.core.snapshot import Asset
from lineage.core.times import spoken
from lineage.core.urns import name_of
from lineage.fixes.compiled import meaning
from lineage.fixes.merging import words
from lineage.fixes.templates import Unrenderable
from lineage.gateways.definitions.compiling import Compiler, dialect_for
from lineage.gateways.definitions.periods import Period
from lineage.gateways.repositories.commits import ProjectHistory, State


class Step(msgspec.Struct, frozen=True):
    """An edit, with the templates before and after it where there are any."""

    edit: Edit
    old: str
    new: str


def recorded_steps(asset: Asset, periods: Sequence[Period], ingestion_accounts: Sequence[str]) -> list[Step]:
    """Oldest first."""
    dialect = dialect_for(asset)
    steps = []
    for older, newer in pairwise(periods):
        if older.sql and newer.sql and meaning(older.sql, dialect) == meaning(newer.sql, dialect):
            continue
        actor = newer.versions[0].actor
        edit = Edit(
            earlier_sql=older.sql,
            after=min(older.last_seen, newer.first_seen),
            at=newer.first_seen,
            origin=older.newest.origin,
            reproduce=older.newest.reproduce,
            author=name_of(actor) if is_person(actor, ingestion_accounts) else "",
            problem=older.problem,
        )
        steps.append(Step(edit, older.template, newer.template))
    return steps


def deployed_state(states: Sequence[State], current: Period) -> int:
    """The place of the state that the recorded SQL was compiled from. The later ones were not seen to be built."""
    in_time = [place for place, state in enumerate(states) if not state.commit or state.commit.at <= current.last_seen]
    recorded = words(current.template)
    matching = [place for place, state in enumerate(states) if recorded and words(state.template) == recorded]
    if both := set(in_time) & set(matching):
        return max(both)
    return matching[0] if matching else in_time[-1]


class GitSteps:
    def __init__(
        self, asset: Asset, history: ProjectHistory, compiler: Compiler, ingestion_accounts: Sequence[str]
    ) -> None:
        self.asset = asset
        self.history = history
        self.compiler = compiler
        self.ingestion_accounts = ingestion_accounts

    def built(self, states: Sequence[State], sql: str) -> list[Step]:
        """Oldest first. `sql` is the last state, compiled."""
        steps = []
        known = states[-1]
        for older, newer in reversed(list(pairwise(states))):
            if not self._differ(older, newer):
                continue
            try:
                sql = self.compiler.compile_like(self.asset, sql, known.source, older.source)
            except Unrenderable as why:
                steps.append(self._step(older, newer, "", f"the SQL from before it cannot be compiled: {why}"))
            else:
                known = older
                steps.append(self._step(older, newer, sql, ""))
        return steps[::-1]

    def unseen(self, states: Sequence[State], last_seen: int) -> list[Step]:
        """The commits since the SQL was last recorded. A build may have used them, so they cannot be passed over."""
        problem = (
            f"it is newer than the last record of the SQL, from {spoken(last_seen)}, so it is not known whether it "
            "has been built. Ingest dbt's artifacts into DataHub, or upload them with `headwater send dbt`"
        )
        return [
            self._step(older, newer, "", problem)
            for older, newer in pairwise(states)
            if newer.commit and newer.commit.at > last_seen and self._differ(older, newer)
        ]

    def _differ(self, older: State, newer: State) -> bool:
        is_given_the_same = older.project.used_by(older.template) == newer.project.used_by(newer.template)
        if is_given_the_same and words(older.template) == words(newer.template):
            return False
        with suppress(Unrenderable):
            old, new = (self.compiler.compile_partly(self.asset, *state.source) for state in (older, newer))
            return meaning(old, dialect_for(self.asset)) != meaning(new, dialect_for(self.asset))
        return True

    def _step(self, older: State, newer: State, earlier_sql: str, problem: str) -> Step:
        commit = newer.commit
        assert commit is not None, "Only the oldest state has no commit."
        author = self.history.author(newer)
        name, _, address = author.removesuffix(">").partition(" <")
        is_human = "[bot]" not in name and all(
            is_person(one, self.ingestion_accounts) for one in (name, address or name)
        )
        edit = Edit(
            earlier_sql=earlier_sql,
            after=commit.at,
            at=commit.at,
            origin="git",
            reproduce=newer.reproduce,
            commit=commit.id,
            subject=commit.subject,
            author=author if is_human else "",
            problem=problem,
        )
        return Step(edit, older.template, newer.template)


def combined(recorded: Sequence[Step], committed: Sequence[Step]) -> list[Step]:
    """Each change once, oldest first. Commits are finer than a record, which holds all since the last ingestion."""
    steps: list[Step] = []
    waiting = list(committed)
    for record in recorded:
        start, end = _commits_behind(record, waiting)
        commits = waiting[start:end]
        steps += waiting[:start]
        waiting = waiting[end:]
        if len(commits) == 1:
            steps.append(_with_commit(record, commits[0]))
        elif commits and (all(step.edit.earlier_sql for step in commits[1:]) or not record.edit.earlier_sql):
            steps += [_with_commit(record, commits[0]), *(_seen_with(record, step) for step in commits[1:])]
        else:
            steps.append(record)
    return [*steps, *waiting]


def _commits_behind(record: Step, commits: Sequence[Step]) -> tuple[int, int]:
    """As a slice: by their templates where those tell, and otherwise by their times."""
    made = [step for step in commits if step.edit.at <= record.edit.at]
    old = words(record.old)
    new = words(record.new)
    if old != new:
        # The latest that fit, as a file may have gone back and forth.
        for end in range(len(made), 0, -1):
            starts = [start for start in range(end) if words(made[start].old) == old]
            if starts and words(made[end - 1].new) == new:
                return starts[-1], end
        return len(made), len(made)
    start = sum(step.edit.at <= record.edit.after for step in made)
    if start == len(made):
        start = sum(step.edit.at <= record.edit.after - DEPLOYED_WITHIN for step in made)
    return start, len(made)


def _seen_with(record: Step, commit: Step) -> Step:
    return replace(commit, edit=replace(commit.edit, at=record.edit.at))


def _with_commit(record: Step, commit: Step) -> Step:
    """What dbt itself compiled is better than what was rendered here."""
    step = _seen_with(record, commit)
    if not record.edit.earlier_sql:
        return step
    edit = replace(step.edit, earlier_sql=record.edit.earlier_sql, origin=record.edit.origin, problem="")
    return replace(step, edit=edit)
