"""The demo's policy file, put together from each scenario's part."""

import hashlib
import textwrap
from pathlib import Path
from typing import Any

import yaml

from evaluation.demo import low_revenue, null_rate, revenue, stale_data
from evaluation.demo.paths import new_default_policy_file

HEADER = "# The demo's policy. A change applies without a restart. Paths start from this folder.\n"
SECTIONS = {
    "warehouses": "What probes read, and never write.",
    "assets": "Checks that probes run. A recall runs them again, as proof.",
    "repositories": "Where dbt models are kept, for their authors and for fixes.",
}


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def default_policy() -> str:
    warehouses, _, watches = stale_data.POLICY.partition("watches:")
    parts = {
        "low-revenue": low_revenue.POLICY,
        "null-rate": null_rate.POLICY,
        "stale-data": yaml.safe_load(warehouses),
        "revenue": revenue.POLICY,
    }
    blocks = [HEADER]
    for section, about in SECTIONS.items():
        entries = [f"# {name}\n{_dump(part[section])}" for name, part in parts.items() if part.get(section)]
        if entries:
            blocks.append(f"# {about}\n{section}:\n{textwrap.indent(''.join(entries), '  ')}")
    blocks.append(f"# All that an approved recovery may run, in this order.\n{_dump({'recovery': revenue.RECOVERY})}")
    blocks.append(f"# What is examined without an alert.\nwatches:{watches}")
    return "\n".join(blocks)


def offer_policy(home: Path, last_offered: str) -> str:
    """Writes the default policy. If the user has edited the file, a changed default is written beside it.

    Takes the digest of the default that was offered last time, and returns the digest of this one.
    """
    path = home / "headwater.yaml"
    default = default_policy().encode()
    if not path.exists() or _digest(path.read_bytes()) == last_offered:
        _write(path, default)
    elif _digest(default) not in (last_offered, _digest(path.read_bytes())):
        _write(new_default_policy_file(home), default)
    return _digest(default)


def _write(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(path)


def _dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, default_flow_style=None, sort_keys=False, width=116)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
