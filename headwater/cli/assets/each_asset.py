"""What the read-only commands on assets share: resolving each, reporting its failure, and the highest exit code."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
import msgspec
from rich.console import Console

from headwater.cli import COULD_NOT_TELL
from headwater.cli.output import print_failure, print_json, progress, report
from headwater.project.embedded import catalog_for_reading
from incidents.policy import load_policy
from incidents.policy.investigator import investigator
from lineage.core.errors import LineageError
from lineage.core.times import now
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory
from lineage.reports.terminal import printable

Result = TypeVar("Result")

assets_argument = click.argument("assets", metavar="ASSET...", nargs=-1, required=True)


def for_each_asset(
    assets: Sequence[str],
    examine: Callable[[Investigator, str, int, Progress], Result],
    *,
    show: Callable[[Console, Result], None],
    exit_code: Callable[[Result], int],
    as_json: bool,
) -> int:
    """`examine` is given the URN and the current time, which is the same for all."""
    current_time = now()
    memory = Memory()
    codes = []
    with catalog_for_reading(report):
        for given in assets:
            try:
                with progress(given) as on_progress:
                    note, result = examine_named(given, examine, memory, current_time, on_progress)
            except LineageError as error:
                print_failure(given, error, as_json=as_json)
                codes.append(COULD_NOT_TELL)
                continue
            print_result(given, note, result, show, as_json=as_json)
            codes.append(exit_code(result))
    return max(codes)


def examine_named(
    given: str,
    examine: Callable[[Investigator, str, int, Progress], Result],
    memory: Memory,
    at: int,
    on_progress: Progress,
) -> tuple[str, Result]:
    """Returns a note on how the name was resolved, which may be empty, and the result."""
    with investigator(load_policy(), memory) as reader:
        resolved = resolve(reader.catalog, given)
        return resolved.note, examine(reader, resolved.urn, at, on_progress)


def result_json(given: str, note: str, result: object) -> dict[str, Any]:
    return {**msgspec.to_builtins(result), "given": given, "resolved_as": note}


def print_result(
    given: str, note: str, result: Result, show: Callable[[Console, Result], None], *, as_json: bool
) -> None:
    if note:
        click.echo(printable(note), err=True)
    if as_json:
        print_json(result_json(given, note, result))
    else:
        show(Console(highlight=False), result)
