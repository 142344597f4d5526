"""`headwater send dbt`: upload a run's artifacts. It needs only the server, and loads no Django."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from headwater.cli import COULD_NOT_TELL, FINE
from headwater.cli.output import json_option, print_failure, print_json
from headwater.cli.server import TIMEOUT_SECONDS, Failure, Refused, Server, ServerUnavailable
from incidents.alerts.intake.large_json import PIECE, TooLarge, artifact_limit, checked, decode, pack
from incidents.integrations.dbt.intake.artifacts import Manifest, Results, Upload
from incidents.integrations.dbt.intake.validation import Review, review
from lineage.core.errors import InvalidInput, LineageError
from lineage.reports.terminal import printable
from outbound import transport

# A large upload gets more time, as if the network were this slow.
MIN_BYTES_PER_SECOND = 50_000
SHAPES: dict[str, Any] = {"manifest": Manifest, "run_results": Results, "sources": Results}


class Receipt(msgspec.Struct):
    id: int
    state: str
    error: str = ""


class Hooks(Server):
    def upload(self, path: str, body: bytes) -> Receipt:
        try:
            response = transport.request(
                "POST",
                f"{self.url}/hooks/{path}",
                data=body,
                headers={**self._headers(), "Content-Encoding": "gzip"},
                timeout=TIMEOUT_SECONDS + len(body) / MIN_BYTES_PER_SECOND,
            )
        except transport.RequestFailed as error:
            raise ServerUnavailable(
                f"Headwater at {self.url} {error}. Check HEADWATER_URL; sending again is harmless."
            ) from None
        try:
            if response.status_code == 202:
                return msgspec.json.decode(response.content, type=Receipt)
            raise self._refusal(response.status_code, msgspec.json.decode(response.content, type=Failure).error)
        except (msgspec.DecodeError, UnicodeError):
            if response.status_code == 413:
                raise TooLarge(f"A proxy in front of {self.url} refuses a body of {len(body):,} bytes.") from None
            raise ServerUnavailable(
                f"{self.url} answered HTTP {response.status_code}, not as Headwater's /hooks/{path} does. "
                "Check HEADWATER_URL, the server's version, and any proxy in front of it."
            ) from None


@click.group()
def command() -> None:
    """Send a tool's results to the server at HEADWATER_URL, with HEADWATER_TOKEN."""


@command.command()
@click.argument("target_dir")
@click.option("--url", default="", help="A link to the run's log. Default: the job of GitHub, GitLab or Jenkins.")
@json_option
def dbt(target_dir: str, url: str, as_json: bool) -> int:
    """Upload manifest.json, run_results.json and sources.json from TARGET_DIR. Failures become alerts.

    Exits 0 once the server has stored them, whatever the run's outcome, and 2 if anything could not be sent.
    """
    try:
        if url and not url.lower().startswith(("http://", "https://")):
            raise InvalidInput("--url must start with http:// or https://.")
        texts = _read(Path(target_dir))
        found = review(Upload(**{name: decode(text, SHAPES[name], f"{name}.json") for name, text in texts.items()}))
        sent = {name: texts[name] for name in ("manifest", *found.usable)}
        link = msgspec.json.encode((url or _job_url()).encode(errors="replace").decode())
        server = Hooks()
        receipt = server.upload("dbt/", pack(_joined({**sent, "url": link}), artifact_limit()).body)
        if receipt.state == "failed":
            raise Refused("invalid", f"The server has these files already, and could not read them: {receipt.error}")
    except LineageError as error:
        print_failure(target_dir, error, as_json=as_json)
        return COULD_NOT_TELL
    files = [f"{name}.json" for name in sent]
    repeat = receipt.state != "new"
    if as_json:
        facts = {
            "delivery": receipt.id,
            "repeat": repeat,
            "files": files,
            "results": found.counts,
            "notes": found.notes,
        }
        failure = {"error": {"code": InvalidInput.code, "message": " ".join(found.problems)}} if found.problems else {}
        print_json({"asset": target_dir, **facts, **failure})
    else:
        again = " It had them already, so nothing changes." if repeat else ""
        click.echo(f"Sent {', '.join(files)} to {server.url} as delivery {receipt.id}.{again}")
        _describe(found)
    return COULD_NOT_TELL if found.problems else FINE


def _read(folder: Path) -> dict[str, bytes]:
    limit = artifact_limit()
    try:
        if not folder.is_dir():
            what = "is a file" if folder.exists() else "does not exist"
            raise InvalidInput(f"{folder} {what}. Name dbt's target folder, which holds manifest.json.")
        # In any letter case, as on Windows. dbt's own spelling sorts last, and so wins.
        files = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_file()}
        paths = {name: files[f"{name}.json"] for name in SHAPES if f"{name}.json" in files}
        if "manifest" not in paths:
            inner = folder / "target"
            hint = f"Did you mean {inner}?" if inner.is_dir() else "Name the target folder of a dbt run."
            raise InvalidInput(f"{folder} has no manifest.json. {hint}")
        if sum(path.stat().st_size for path in paths.values()) > limit.most:
            raise TooLarge(f"The artifacts in {folder} have more bytes than {limit}.")
        return {name: b"".join(checked(_pieces(path), path.name, limit)) for name, path in paths.items()}
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or folder}: {error.strerror}.") from None


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(PIECE), b"")


def _joined(members: dict[str, bytes]) -> Iterator[bytes]:
    for position, (name, text) in enumerate(members.items()):
        yield f'{"," if position else "{"}"{name}":'.encode()
        yield text
    yield b"}"


def _job_url() -> str:
    server, repository, run = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    if server and repository and run:
        return f"{server}/{repository}/actions/runs/{run}"
    return os.environ.get("CI_JOB_URL") or os.environ.get("BUILD_URL", "")


def _describe(found: Review) -> None:
    for name, counts in found.counts.items():
        told = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
        click.echo(f"  {name}: {told or 'no results'}")
    for label, lines in (("Note", found.notes), ("Error", found.problems)):
        for line in lines:
            click.echo(f"{label}: {printable(line)}", err=True)
