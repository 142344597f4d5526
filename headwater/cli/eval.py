"""`headwater eval`: graded scenarios. Needs nothing."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from evaluation.generator.cases import generate
from evaluation.generator.export import KEYS, QUESTIONS, export
from evaluation.grading.layout import RESULTS, Grid, grids, headline
from evaluation.grading.report import DEFAULT_CASES, DEFAULT_SEED, LARGEST_SEED, Report, describe, summarise
from evaluation.grading.runner import grade, run_cases
from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.home import database, home_option
from headwater.cli.output import json_option, print_json
from lineage.core.times import iso
from lineage.reports.terminal import print_diagnosis

T = TypeVar("T")
EXIT_CODES = {True: FINE, False: PROBLEM_FOUND, None: COULD_NOT_TELL}
NUMBER = click.IntRange(1, 100_000)


@click.command()
@click.option("--cases", type=NUMBER, metavar="N", help=f"Run cases 1 to N. Default: {DEFAULT_CASES}, about a minute.")
@click.option("--seed", type=click.IntRange(0, LARGEST_SEED), default=DEFAULT_SEED, metavar="N", help="Another set.")
@click.option("--jobs", type=click.IntRange(1, 64), default=1, metavar="N", help="Processes to run cases in.")
@click.option("--only", type=NUMBER, multiple=True, metavar="NUMBER", help="Replay this case in full. Repeatable.")
@json_option
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the cases as DataHub metadata files instead of running them.",
)
@click.option("--save", is_flag=True, help="Store the run for the Evaluation page. Needs the database.")
@home_option
def command(
    cases: int | None,
    seed: int,
    jobs: int,
    only: tuple[int, ...],
    as_json: bool,
    folder: Path | None,
    save: bool,
    home: Path | None,
) -> int:
    """Plant faults in simulated pipelines, and grade the diagnoses beside two baselines.

    Exits 0 if every target is met, 1 if one is missed, 2 if there were too few cases to measure one.
    With --only: 0 if each case is answered rightly, else 1.
    """
    if only and cases:
        raise click.UsageError("Give --cases or --only, not both.")
    if save and (only or folder):
        raise click.UsageError("--save stores a whole run, so it goes with neither --only nor --export.")
    numbers = list(dict.fromkeys(only)) or range(1, (cases or DEFAULT_CASES) + 1)
    if folder:
        export(_counted((generate(seed, number) for number in numbers), len(numbers)), folder)
        if as_json:
            print_json({"folder": str(folder), "cases": len(numbers), "questions": QUESTIONS, "keys": KEYS})
        else:
            click.echo(f"Wrote {len(numbers):,} to {folder}. Ask what {QUESTIONS} lists; {KEYS} has the answers.")
        return FINE
    if only:
        return max([_replay(seed, number, as_json=as_json) for number in numbers])
    # The database is opened first, so that a long run is not lost for want of one.
    with database(home) if save else contextlib.nullcontext():
        outcomes = list(_counted(run_cases(seed, numbers, jobs), len(numbers)))
        report = summarise(seed, outcomes)
        if as_json:
            print_json(msgspec.to_builtins(report))
        else:
            _print_report(report)
        if save:
            # Models can be imported only once Django is set up.
            from evaluation.runs import save_run

            click.echo(f"Saved as run {save_run(seed, outcomes).pk}.", err=True)
    return EXIT_CODES[report.met]


def _counted(items: Iterable[T], total: int) -> Iterator[T]:
    started = said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - said >= 5 or done == total:
            click.echo(f"{done:,} of {total:,} cases, {now - started:.0f} s", err=True)
            said = now


def _console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 180
    return console


def _print_report(report: Report) -> None:
    console = _console()
    wrong: list[tuple[str, ...]] = [(str(one.number), one.case, one.planted, one.found) for one in report.wrong]
    targets: list[tuple[str, ...]] = [(one.name, one.measured, RESULTS[one.met]) for one in report.targets]
    for grid in (
        *grids(report),
        Grid(f"Wrong answers (replay with --seed {report.seed} --only N)", ("N", "Case", "Planted", "Found"), wrong),
        Grid("Targets", ("Target", "Measured", "Result"), targets),
    ):
        if grid.rows:
            _print_grid(console, grid.title, grid.headings, grid.rows)
    console.print(headline(report), style="bold")


def _print_grid(console: Console, title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(title, style="bold")
    console.print(table, "")


def _replay(seed: int, number: int, *, as_json: bool) -> int:
    case = generate(seed, number)
    outcome, diagnosis = grade(case)
    right, question, told = outcome.is_right("headwater"), case.scenario.question, describe(outcome)
    if as_json:
        asked = {"asset": question.asset, "column": question.column, "at": iso(question.at)}
        found = {"answers": outcome.answers, "diagnosis": diagnosis}
        print_json(msgspec.to_builtins({"number": number, "right": right, **asked, "key": case.key, **found}))
    else:
        console = _console()
        console.print(f"Case {number} ({told.case}): {'right' if right else 'WRONG'}", style="bold")
        column = f", column {question.column}" if question.column else ""
        lines = [f"Asked: {question.asset}{column}, at {iso(question.at)}", f"Planted: {told.planted}"]
        lines += [f"Found: {told.found}", "What happened:", *(f"  {line}" for line in case.key.story), ""]
        console.print("\n".join(lines), soft_wrap=True)
        if diagnosis:
            print_diagnosis(console, diagnosis)
    return FINE if right else PROBLEM_FOUND
