"""Files, and unified diffs of them that `git apply` accepts."""

import hashlib
import re
from collections.abc import Iterator
from difflib import unified_diff

import msgspec

BOM = "\ufeff"


class File(msgspec.Struct, frozen=True):
    """As it is committed: `text` keeps its byte-order mark and line endings. `commit` is the last to change it.

    A file that does not exist yet has no `blob`, and the head of the branch for its `commit`.
    """

    path: str
    blob: str
    mode: str
    text: str
    commit: str = ""


class Edit(msgspec.Struct, frozen=True):
    file: File
    text: str

    @property
    def blob(self) -> str:
        content = self.text.encode()
        algorithm = "sha256" if len(self.file.blob or self.file.commit) == 64 else "sha1"
        return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()

    @property
    def diff(self) -> str:
        old, new = (_quoted(f"{side}/{self.file.path}") for side in "ab")
        # Without the tab, a name would end at its first space.
        end = "\t" if " " in old else ""
        header = f"diff --git {old} {new}\nindex {self.file.blob}..{self.blob} {self.file.mode}\n"
        if not self.file.blob:
            header = (
                f"diff --git {old} {new}\nnew file mode {self.file.mode}\nindex {'0' * len(self.blob)}..{self.blob}\n"
            )
            return header + "".join(_with_final_newlines(unified_diff([], lines(self.text), "/dev/null", new + end)))
        return header + "".join(
            _with_final_newlines(unified_diff(lines(self.file.text), lines(self.text), old + end, new + end))
        )


def lines(text: str) -> list[str]:
    """As git counts them: `str.splitlines` would also break at a form feed or a lone carriage return."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def line_ending(text: str) -> str:
    """The one that most of its lines have."""
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _with_final_newlines(diff: Iterator[str]) -> Iterator[str]:
    for line in diff:
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(path: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"\\{ord(match[0]):03o}", path)
    return path if escaped == path else f'"{escaped}"'


def branch_name(name: str, base: str, edits: tuple[Edit, ...]) -> str:
    """The files' last commits count, so that a fault which comes back does not find the old pull request."""
    facts = [
        base,
        *((edit.file.path, edit.file.blob and edit.file.commit, edit.file.blob, edit.blob) for edit in edits),
    ]
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return f"headwater/fix-{slug}-{hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:12]}"
