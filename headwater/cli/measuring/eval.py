"""`headwater eval`: graded scenarios. Needs nothing."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from evaluation.gate import cases as gate_cases
from evaluation.gate import report as gate_report
from evaluation.gate import runner as gate_runner
from evaluation.metadata.generator.cases import generate
from evaluation.metadata.generator.export import KEYS, QUESTIONS, export
from evaluation.metadata.grading.layout import RESULTS, Grid, gate_grids, grids, headline, pipeline_grids, recall_grids
from evaluation.metadata.grading.report import DEFAULT_CASES, DEFAULT_SEED, LARGEST_SEED, Report, describe, summarise
from evaluation.metadata.grading.runner import grade, run_cases, run_each, run_metadata_case
from evaluation.metadata.grading.scores import Miss
from evaluation.pipelines import report as pipeline_report
from evaluation.pipelines.recipes import FAULT_KINDS, GROUPS, SOUND_KINDS, recipe_for
from evaluation.pipelines.runner import build_and_grade, run_pipeline_case
from evaluation.recalls.report import RecallReport, summarise_recalls
from evaluation.recalls.runner import run_recall
from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.home import database, home_option
from headwater.cli.output import json_option, print_json
from lineage.core.times import iso
from lineage.reports.diagnosis import print_diagnosis

T = TypeVar("T")
AnyReport = Report | gate_report.GateReport | pipeline_report.PipelineReport | RecallReport
EXIT_CODES = {True: FINE, False: PROBLEM_FOUND, None: COULD_NOT_TELL}
NUMBER = click.IntRange(1, 100_000)
KINDS = click.Choice([*GROUPS, *FAULT_KINDS, *SOUND_KINDS])
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option("--cases", type=NUMBER, metavar="N", help=f"Run cases 1 to N. Default: {DEFAULT_CASES}, a few minutes.")
@click.option("--seed", type=click.IntRange(0, LARGEST_SEED), default=DEFAULT_SEED, metavar="N", help="Another set.")
@click.option("--jobs", type=click.IntRange(1, 64), default=1, metavar="N", help="Processes to run cases in.")
@click.option("--only", type=NUMBER, multiple=True, metavar="NUMBER", help="Replay this case in full. Repeatable.")
@click.option("--pipelines", is_flag=True, help="Run or replay only the cases on dbt projects that really run.")
@click.option(
    "--kind", "kinds", type=KINDS, multiple=True, metavar="KIND", help="Of those, only this kind. Repeatable."
)
@click.option("--keep", type=FOLDER, metavar="DIR", help="Keep those cases here, and use the ones that it holds.")
@click.option("--metadata", is_flag=True, help="Run or replay only the metadata-only cases. --only alone does too.")
@click.option("--gate", is_flag=True, help="Run or replay only the deploy gate's cases.")
@click.option("--recalls", is_flag=True, help="Run or replay only the recalls. A whole run has one for every 4 cases.")
@json_option
@click.option(
    "--export",
    "folder",
    type=FOLDER,
    metavar="DIR",
    help="Write the metadata-only cases as DataHub files instead of running them.",
)
@click.option("--save", is_flag=True, help="Store the run for the Evaluation page. Needs the database.")
@home_option
def command(
    cases: int | None,
    seed: int,
    jobs: int,
    only: tuple[int, ...],
    pipelines: bool,
    kinds: tuple[str, ...],
    keep: Path | None,
    metadata: bool,
    gate: bool,
    recalls: bool,
    as_json: bool,
    folder: Path | None,
    save: bool,
    home: Path | None,
) -> int:
    """Plant faults in dbt projects that really run, and grade the diagnoses. Then on metadata, the gate and recalls.

    Exits 0 if every target is met, 1 if one is missed, 2 if there were too few cases to measure one.
    With --only: 0 if each case is answered rightly, else 1.
    """
    if only and cases:
        raise click.UsageError("Give --cases or --only, not both.")
    if save and (only or folder):
        raise click.UsageError("--save stores a whole run, so it goes with neither --only nor --export.")
    if gate and (save or folder):
        raise click.UsageError("--gate goes with neither --save nor --export.")
    pipelines = pipelines or bool(kinds or keep)
    if pipelines + metadata + gate > 1:
        raise click.UsageError("Give one of --pipelines (which --kind and --keep imply), --metadata and --gate.")
    if save and (pipelines or metadata):
        raise click.UsageError("--save stores a whole run, so it goes with neither --pipelines nor --metadata.")
    if pipelines and folder:
        raise click.UsageError("--export writes the metadata-only cases. For the files of the others, use --keep.")
    numbers = list(dict.fromkeys(only)) or list(range(1, (cases or DEFAULT_CASES) + 1))
    if recalls and (pipelines or metadata or gate or save or folder):
        raise click.UsageError("--recalls goes only with --cases, --only, --seed, --jobs and --json.")
    if recalls:
        followed = _counted(run_each(partial(run_recall, seed), numbers, jobs), len(numbers))
        return _show(summarise_recalls(seed, list(followed)), as_json=as_json)
    if kinds:
        numbers = [number for number in numbers if recipe_for(seed, number).is_among(kinds)]
        if not numbers:
            raise click.UsageError(f"None of these cases is of that kind. The first {DEFAULT_CASES} have every kind.")
    if folder:
        export(_counted((generate(seed, number) for number in numbers), len(numbers)), folder)
        if as_json:
            print_json({"folder": str(folder), "cases": len(numbers), "questions": QUESTIONS, "keys": KEYS})
        else:
            click.echo(f"Wrote {len(numbers):,} to {folder}. Ask what {QUESTIONS} lists; {KEYS} has the answers.")
        return FINE
    if pipelines and only:
        return max([_replay_pipeline(seed, number, keep, as_json=as_json) for number in numbers])
    if pipelines:
        built = _counted(run_each(partial(run_pipeline_case, seed, keep=keep), numbers, jobs), len(numbers))
        return _show(pipeline_report.summarise_pipelines(seed, list(built)), as_json=as_json)
    if only:
        return max([(_replay_gate if gate else _replay)(seed, number, as_json=as_json) for number in numbers])
    if gate:
        gated = _counted(run_each(partial(gate_runner.run_gate_case, seed), numbers, jobs), len(numbers))
        return _show(gate_report.summarise_gate(seed, list(gated)), as_json=as_json)
    if metadata:
        graded = _counted(run_each(partial(run_metadata_case, seed), numbers, jobs), len(numbers))
        return _show(summarise(seed, list(graded)), as_json=as_json)
    # The database is opened first, so that a long run is not lost for want of one.
    with database(home) if save else contextlib.nullcontext():
        outcomes = list(_counted(run_cases(seed, numbers, jobs), len(numbers)))
        code = _show(summarise(seed, outcomes), as_json=as_json)
        if save:
            # Models can be imported only once Django is set up.
            from evaluation.runs.services import save_run

            click.echo(f"Saved as run {save_run(seed, outcomes).pk}.", err=True)
    return code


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


def _show(report: AnyReport, *, as_json: bool) -> int:
    if as_json:
        print_json(msgspec.to_builtins(report))
        return EXIT_CODES[report.met]
    console = _console()
    parts = [report.pipelines, report, report.gate, report.recalls] if isinstance(report, Report) else [report]
    shown = [grid for part in parts if part for grid in _grids_of(part)]
    targets: list[tuple[str, ...]] = [(one.name, one.measured, RESULTS[one.met]) for one in report.targets]
    for grid in (*shown, Grid("Targets", ("Target", "Measured", "Result"), targets)):
        if grid.rows:
            _print_grid(console, grid.title, grid.headings, grid.rows)
    console.print(headline(report), style="bold")
    return EXIT_CODES[report.met]


def _grids_of(report: AnyReport) -> list[Grid]:
    replay = f"--seed {report.seed} --only N"
    if isinstance(report, pipeline_report.PipelineReport):
        return [*pipeline_grids(report), _wrong(f"Wrong answers (replay with --pipelines {replay})", report.wrong)]
    if isinstance(report, RecallReport):
        return [*recall_grids(report), _wrong(f"Wrong recalls (replay with --recalls {replay})", report.wrong)]
    if isinstance(report, Report):
        return [*grids(report), _wrong(f"Wrong metadata-only answers (replay with {replay})", report.wrong)]
    return [*gate_grids(report), _wrong(f"Wrong gate answers (replay with --gate {replay})", report.wrong)]


def _wrong(title: str, misses: Iterable[Miss]) -> Grid:
    rows: list[tuple[str, ...]] = [(str(one.number), one.case, one.planted, one.found) for one in misses]
    return Grid(title, ("N", "Case", "Planted", "Found"), rows)


def _print_grid(console: Console, title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(title, style="bold")
    console.print(table, "")


def _replay_pipeline(seed: int, number: int, keep: Path | None, *, as_json: bool) -> int:
    outcome, diagnosis = build_and_grade(seed, number, keep)
    if as_json:
        about = {"number": number, "right": outcome.is_right, "diagnosis": diagnosis}
        print_json(msgspec.to_builtins({**msgspec.structs.asdict(outcome), **about}))
        return FINE if outcome.is_right else PROBLEM_FOUND
    told = pipeline_report.describe(outcome)
    key = outcome.key
    lines = [f"Asked: {msgspec.json.encode(outcome.question).decode()}", f"Planted: {told.planted}"]
    if key.causes:
        lines.append(f"It moved {key.column} by {key.move:.0%}.")
        lines += [f"Harmless: {story}" for story in key.harmless]
    if key.undecidable:
        lines.append(f"The evidence cannot decide: {key.undecidable}.")
    console = _console()
    console.print(f"Case {number} ({told.case}): {'right' if outcome.is_right else 'WRONG'}", style="bold")
    console.print("\n".join([*lines, f"Found: {told.found}", ""]), soft_wrap=True)
    if diagnosis:
        print_diagnosis(console, diagnosis)
    return FINE if outcome.is_right else PROBLEM_FOUND


def _replay(seed: int, number: int, *, as_json: bool) -> int:
    case = generate(seed, number)
    outcome, diagnosis = grade(case)
    right = outcome.is_right("headwater")
    question = case.scenario.question
    told = describe(outcome)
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


def _replay_gate(seed: int, number: int, *, as_json: bool) -> int:
    outcome, results = gate_runner.grade(gate_cases.generate(seed, number))
    right = all(check.is_right for check in outcome.checks)
    if as_json:
        print_json({**msgspec.to_builtins(outcome), "right": right, "results": msgspec.to_builtins(results)})
    else:
        console = _console()
        for told, check, result in zip(gate_report.describe(outcome), outcome.checks, results, strict=True):
            console.print(f"Gate case {number} ({told.case}): {'right' if check.is_right else 'WRONG'}", style="bold")
            lines = [f"Checked: {result.model}", f"Planted: {told.planted}", f"Found: {result.summary}"]
            lines += [f"  {one.action} {one.kind}: {one.summary}" for one in result.findings]
            console.print("\n".join([*lines, ""]), soft_wrap=True)
    return FINE if right else PROBLEM_FOUND
