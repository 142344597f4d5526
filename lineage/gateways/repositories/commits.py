"""What a project's files were at each recent commit. One `git log` serves all of its models."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
import yaml

from lineage.core.snapshot import Asset
from lineage.fixes.rendering import Project, macros_in
from lineage.fixes.result import NoDraft
from lineage.gateways.repositories.clones import Clone

MAX_COMMITS = 500
PROJECT_FILE = "dbt_project.yml"


class Commit(msgspec.Struct, frozen=True):
    id: str
    at: int
    subject: str
    author: str
    is_merge: bool
    # By path, the file's blob before the commit. Empty if the commit added it.
    before: dict[str, str]


class State(msgspec.Struct, frozen=True):
    """A model's file, with the project's macros and variables, as `commit` left them. The oldest has no commit."""

    template: str
    project: Project
    commit: Commit | None = None
    # Those of the commit's files that bear on the model.
    paths: tuple[str, ...] = ()

    @property
    def source(self) -> tuple[str, Project]:
        return self.template, self.project

    @property
    def reproduce(self) -> str:
        commit = self.commit.id if self.commit else ""
        return shlex.join(["git", "diff", f"{commit}^", commit, "--", *(f":/{path}" for path in self.paths)])


class ProjectHistory:
    """The base branch since a time. A merge counts as one change, made when it landed. Raises GitFailure."""

    def __init__(self, clone: Clone, *, since: int) -> None:
        self.clone = clone
        self.commits = list(self._log(since))
        self.since = self.commits[-1].at if len(self.commits) == MAX_COMMITS else since
        self._macro_folders = tuple(
            posixpath.normpath(f"{clone.prefix}{folder}") + "/"
            for folder in _macro_paths(_parse_settings(self._text(clone.prefix + PROJECT_FILE, clone.blobs)))
        )
        # The project after each commit, newest first, and finally the project before them all.
        self._projects = list(self._read_projects())

    @property
    def project(self) -> Project:
        """As it is at the head of the branch."""
        return self._projects[0]

    @property
    def macro_files(self) -> list[str]:
        return [path for path in self.clone.blobs if self._is_shared(path) and path.endswith(".sql")]

    def project_with(self, texts: Mapping[str, str]) -> Project:
        """As it would be if these files had this text."""
        shared = {path: text for path, text in texts.items() if self._is_shared(path)}
        return self._make_project(self._shared_texts(self.clone.blobs) | shared) if shared else self.project

    def states(self, asset: Asset, file: str) -> tuple[list[State], int]:
        """Oldest first, with the time from which they are complete. Raises NoDraft if the file cannot be read."""
        is_model = asset.dbt_id.startswith("model.")
        path = self.clone.locate(file, anywhere=is_model)
        blob = self.clone.blobs[path]
        states: list[State] = []
        for position, commit in enumerate(self.commits):
            template = self.clone.text(blob, path)
            project = self._projects[position]
            own = self._own_paths(commit, path, is_model)
            shared = [] if project is self._projects[position + 1] else list(filter(self._is_shared, commit.before))
            if not own and not shared:
                continue
            state = State(template, project, commit, (*own, *shared))
            if own:
                # A move shows as one file deleted and another added.
                path = next((candidate for candidate in own if commit.before[candidate]), "")
                if not path:
                    return [State(template, project), *reversed(states)], commit.at
                blob = commit.before[path]
            states.append(state)
        return [State(self.clone.text(blob, path), self._projects[-1]), *reversed(states)], self.since

    def author(self, state: State) -> str:
        """The commit's author. For a merge, the author of the merged commits; empty if there are several."""
        if state.commit is None:
            return ""
        if not state.commit.is_merge:
            return state.commit.author
        merged = f"{state.commit.id}^..{state.commit.id}"
        options = ("--no-merges", "--no-show-signature", "--format=%an <%ae>")
        authors = set(self.clone.git_text("log", *options, merged, "--", *state.paths).splitlines())
        return authors.pop() if len(authors) == 1 else ""

    def _own_paths(self, commit: Commit, path: str, is_model: bool) -> list[str]:
        if path not in commit.before:
            return []
        if commit.before[path] or not is_model:
            return [path]
        # A dbt model is named after its file, wherever that is.
        return [other for other in commit.before if posixpath.basename(other) == posixpath.basename(path)]

    def _log(self, since: int) -> Iterator[Commit]:
        options = ("--first-parent", "-m", "--root", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-color")
        limits = (f"--max-count={MAX_COMMITS}", f"--max-age={max(since, 0) // 1000}", "--no-show-signature")
        layout = "--format=%H%x00%ct%x00%P%x00%an <%ae>%x00%s"
        folder = self.clone.prefix or "."
        log = self.clone.git_text("log", *options, *limits, layout, self.clone.commit, "--", folder)
        fields = iter(log.split("\0"))
        before: dict[str, str] = {}
        for field in fields:
            if field.lstrip("\n").startswith(":"):
                # The id of a file that did not exist is all zeros.
                blob = field.split()[2]
                before[next(fields)] = blob if blob.strip("0") else ""
            elif field.strip():
                seconds, parents, author, subject = (next(fields) for _ in range(4))
                before = {}
                yield Commit(field.strip(), int(seconds) * 1000, subject[:200], author[:200], " " in parents, before)

    def _is_shared(self, path: str) -> bool:
        """Whether the file affects all models: `dbt_project.yml`, or a file of macros."""
        return path == self.clone.prefix + PROJECT_FILE or (
            path.startswith(self._macro_folders) and path.endswith(".sql")
        )

    def _read_projects(self) -> Iterator[Project]:
        texts = self._shared_texts(self.clone.blobs)
        project = self._make_project(texts)
        yield project
        for commit in self.commits:
            if changed := self._shared_texts(commit.before):
                texts |= changed
                earlier = self._make_project(texts)
                # An unchanged project stays the same object, because `states` compares by identity.
                if earlier != project:
                    project = earlier
            yield project

    def _shared_texts(self, blobs: Mapping[str, str]) -> dict[str, str]:
        """The text of each of these files that all models share."""
        return {path: self._text(path, blobs) for path in blobs if self._is_shared(path)}

    def _text(self, path: str, blobs: Mapping[str, str]) -> str:
        # A model that needs a file which cannot be read is not rendered, and says so.
        with suppress(NoDraft):
            return self.clone.text(blobs[path], path) if blobs.get(path) else ""
        return ""

    def _make_project(self, texts: Mapping[str, str]) -> Project:
        macros: dict[str, str] = {}
        for path, text in sorted(texts.items()):
            if path.endswith(".sql"):
                macros |= macros_in(text)
        name = self.clone.policy.project
        given = _parse_settings(texts.get(self.clone.prefix + PROJECT_FILE, "")).get("vars")
        variables = given if isinstance(given, dict) else {}
        project_variables = variables.get(name)
        return Project(
            name, {**variables, **(project_variables if isinstance(project_variables, dict) else {})}, macros
        )


def _parse_settings(text: str) -> dict[str, object]:
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        settings = yaml.safe_load(text)
        return settings if isinstance(settings, dict) else {}
    return {}


def _macro_paths(settings: Mapping[str, object]) -> list[str]:
    listed = settings.get("macro-paths")
    return [str(folder) for folder in listed] if isinstance(listed, list) else ["macros"]
