"""A local clone, read at the head of its base branch. Its work tree is neither read nor changed."""

import posixpath
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lineage.core.evidence import Evidence
from lineage.core.times import format_time, iso
from lineage.fixes.diffs import File
from lineage.fixes.faults import DIAGNOSE_AGAIN
from lineage.fixes.result import NoDraft
from lineage.fixes.reverts import Revision
from lineage.gateways.repositories.git import GitFailure, entry_of, git, git_text, head_of
from lineage.gateways.repositories.ownership import clone_environment
from lineage.gateways.repositories.policy import RepositoryPolicy

MAX_FILE_BYTES = 200_000
MAX_COMMITS = 200
MAX_REVISIONS = 20


class Clone:
    """Raises GitFailure if the repository cannot be read, and NoDraft if a file cannot."""

    def __init__(self, policy: RepositoryPolicy, base: Path) -> None:
        self.policy = policy
        folder = policy.folder(base)
        self._env = clone_environment(folder)
        self.prefix = git_text(folder, "rev-parse", "--show-prefix", env=self._env)
        self.root = folder / git_text(folder, "rev-parse", "--show-cdup", env=self._env)
        self.branch = policy.base or self._default_branch()
        # A pull request is made against the remote's branch, of which the local one may be ahead or behind.
        heads = (head_of(self.root, f"refs/{place}/{self.branch}", self._env) for place in ("remotes/origin", "heads"))
        if (commit := next(filter(None, heads), None)) is None:
            raise GitFailure(f"The clone of {policy.project} has no branch {self.branch}.")
        self.commit = commit
        self._texts: dict[str, str] = {}

    def git_text(self, *arguments: str) -> str:
        return git_text(self.root, *arguments, env=self._env)

    def _default_branch(self) -> str:
        for ref, prefix in (("refs/remotes/origin/HEAD", "refs/remotes/origin/"), ("HEAD", "refs/heads/")):
            with suppress(GitFailure):
                return self.git_text("symbolic-ref", ref).removeprefix(prefix)
        raise GitFailure(f"The clone of {self.policy.project} is on no branch. Give the repository a `base`.")

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The project's plain files, by their paths from the repository's root."""
        return {path: blob for path, (mode, blob) in self._entries.items() if mode.startswith("100")}

    @cached_property
    def _entries(self) -> dict[str, tuple[str, str]]:
        listed = self.git_text("ls-tree", "-r", "-z", self.commit, "--", self.prefix or ".")
        entries = {}
        for entry in filter(None, listed.split("\0")):
            facts, _, path = entry.partition("\t")
            mode, _, blob = facts.split()
            entries[path] = (mode, blob)
        return entries

    def locate(self, name: str, *, anywhere: bool = False) -> str:
        """The path of a file whose `name` starts in the project's folder.

        A dbt model is named after its file, so with `anywhere` one that has moved since the last ingestion is found.
        """
        path = posixpath.normpath(posixpath.join(self.prefix, name))
        if anywhere and path not in self._entries:
            same_name = [other for other in self._entries if posixpath.basename(other) == posixpath.basename(name)]
            path = same_name[0] if len(same_name) == 1 else path
        if path not in self._entries:
            raise NoDraft(
                f"the branch {self.branch} of {self.policy.project} has no file {path}",
                "Fetch the clone, and check the repository's `path` and `base` in the policy file.",
                DIAGNOSE_AGAIN,
            )
        if path not in self.blobs or path.endswith(".py"):
            raise NoDraft(f"{path} is not a plain file of SQL", "Make the change by hand.")
        return path

    def read(self, name: str, *, anywhere: bool = False) -> File:
        return self.file(self.locate(name, anywhere=anywhere))

    def file(self, path: str) -> File:
        """The file at a path from the repository's root. If there is none, an empty file that a fix can create."""
        if path not in self._entries:
            return File(path, "", "100644", "", self.commit)
        mode, blob = self._entries[path]
        last = self.git_text("rev-list", "-1", self.commit, "--", path)
        return File(path, blob, mode, self.text(blob, path), last)

    def text_at(self, revision: str, path: str) -> str:
        entry = entry_of(self.root, revision, path, self._env)
        return self.text(entry[1], path) if entry else ""

    def search(self, text: str) -> list[str]:
        """The paths of the project's plain files that hold this text, in any letter case."""
        options = ("--files-with-matches", "-z", "--full-name", "--fixed-strings", "--ignore-case", "-e", text)
        output = git(self.root, "grep", *options, self.commit, "--", self.prefix or ".", env=self._env, fine=(0, 1))
        paths = (path.removeprefix(f"{self.commit}:") for path in output.decode(errors="replace").split("\0"))
        return [path for path in paths if path in self.blobs]

    def revisions(self, asset: str, file: File, *, since: int, until: int) -> Iterator[Revision]:
        """Newest first, through renames. A merge counts as one change, made when it reached the branch."""
        options = ("--first-parent", "-m", "--follow", "--raw", "--no-abbrev", "--no-show-signature", "--no-color")
        limits = (f"--max-count={MAX_COMMITS}", "--format=%x00%H %ct %s")
        log = self.git_text("log", *options, *limits, self.commit, "--", file.path)
        count = 0
        for entry in log.split("\0")[1:]:
            heading, _, raw = entry.partition("\n")
            commit, seconds, subject = heading.split(" ", 2)
            blobs = raw.split()[2:4]
            at = int(seconds) * 1000
            # The id of a file that did not exist is all zeros.
            if len(set(blobs)) < 2 or not all(blob.strip("0") for blob in blobs) or not since <= at <= until:
                continue
            count += 1
            if count > MAX_REVISIONS:
                return
            old, new = (self.text(blob, file.path) for blob in blobs)
            show = shlex.join(["git", "diff", f"{commit}^", commit, "--", f":/{file.path}"])
            summary = f"Commit {commit[:7]} changed {file.path} at {format_time(at)}: {subject[:200]}"
            evidence = Evidence(asset, "git", file.path, blobs[1][:12], blobs[0][:12], show, summary, iso(at))
            label = f"commit {commit[:7]} ({subject[:100]})"
            yield Revision(source="commit", old=old, new=new, after=at, at=at, label=label, evidence=evidence)

    def text(self, blob: str, path: str) -> str:
        if blob not in self._texts:
            self._texts[blob] = self._read_text(blob, path)
        return self._texts[blob]

    def _read_text(self, blob: str, path: str) -> str:
        if int(self.git_text("cat-file", "-s", blob)) > MAX_FILE_BYTES:
            raise NoDraft(f"{path} is larger than {MAX_FILE_BYTES:,} bytes", "Make the change by hand.")
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := git(self.root, "cat-file", "blob", blob, env=self._env).decode()):
                return text
        raise NoDraft(f"{path} is not UTF-8 text", "Make the change by hand.")
