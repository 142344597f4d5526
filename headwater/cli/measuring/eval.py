"""`headwater eval`: graded scenarios. Needs nothing."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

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
from evaluation.metadata.grading.report import DEFAULT_CASES, DEFAULT_SEED, MAX_SEED, Report, describe, summarise
from evaluation.metadata.grading.runner import grade, run_cases, run_each, run_metadata_case
from evaluation.pipelines import report as pipeline_report
from evaluation.pipelines.recipes import FAULT_KINDS, GROUPS, SOUND_KINDS, recipe_for
from evaluation.pipelines.runner import build_and_grade, run_pipeline_case
from evaluation.recalls.report import RecallReport, summarise_recalls
from evaluation.recalls.runner import run_recall
from evaluation.scores import Miss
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


@dataclass(frozen=True, kw_only=True)
class Options:
    cases: int | None
    seed: int
    jobs: int
    only: tuple[int, ...]
    pipelines: bool
    kinds: tuple[str, ...]
    keep: Path | None
    metadata: bool
    gate: bool
    recalls: bool
    as_json: bool
    # Of --export.
    folder: Path | None
    save: bool
    home: Path | None

    @property
    def wants_pipelines(self) -> bool:
        return self.pipelines or bool(self.kinds or self.keep)

    def check(self) -> None:
        """Raises UsageError for options that do not go together."""
        suites = sum([self.wants_pipelines, self.metadata, self.gate])
        writes = self.save or self.folder
        conflicts = [
            (self.only and self.cases, "Give --cases or --only, not both."),
            (
                self.save and any([self.only, self.folder]),
                "--save stores a whole run, so it goes with neither --only nor --export.",
            ),
            (self.gate and writes, "--gate goes with neither --save nor --export."),
            (suites > 1, "Give one of --pipelines (which --kind and --keep imply), --metadata and --gate."),
            (self.save and suites, "--save stores a whole run, so it goes with neither --pipelines nor --metadata."),
            (
                self.wants_pipelines and self.folder,
                "--export writes the metadata-only cases. For the files of the others, use --keep.",
            ),
            (
                self.recalls and any([suites, writes]),
                "--recalls goes only with --cases, --only, --seed, --jobs and --json.",
            ),
        ]
        for applies, message in conflicts:
            if applies:
                raise click.UsageError(message)

    def case_numbers(self) -> list[int]:
        last = self.cases or DEFAULT_CASES
        numbers = list(dict.fromkeys(self.only or range(1, last + 1)))
        if self.kinds:
            numbers = [number for number in numbers if recipe_for(self.seed, number).is_among(self.kinds)]
        if not numbers:
            raise click.UsageError(f"None of these cases is of that kind. The first {DEFAULT_CASES} have every kind.")
        return numbers


@click.command()
@click.option("--cases", type=NUMBER, metavar="N", help=f"Run cases 1 to N. Default: {DEFAULT_CASES}, a few minutes.")
@click.option("--seed", type=click.IntRange(0, MAX_SEED), default=DEFAULT_SEED, metavar="N", help="Another set.")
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
def command(**given: Any) -> int:
    """Plant faults in dbt projects that really run, and grade the diagnoses. Then on metadata, the gate and recalls.

    Exits 0 if every target is met, 1 if one is missed, 2 if there were too few cases to measure one.
    With --only: 0 if each case is answered rightly, else 1.
    """
    options = Options(**given)
    options.check()
    numbers = options.case_numbers()
    if options.recalls:
        recalls = _run(partial(run_recall, options.seed), numbers, options)
        return _show(summarise_recalls(options.seed, recalls), as_json=options.as_json)
    if options.folder:
        return _export(numbers, options.folder, options)
    if options.only:
        return max([_replay(number, options) for number in numbers])
    if options.wants_pipelines or options.gate or options.metadata:
        return _show(_run_one_suite(numbers, options), as_json=options.as_json)
    return _run_all_suites(numbers, options)


def _run(run_case: Callable[[int], T], numbers: list[int], options: Options) -> list[T]:
    return list(_with_progress(run_each(run_case, numbers, options.jobs), len(numbers)))


def _run_one_suite(numbers: list[int], options: Options) -> AnyReport:
    seed = options.seed
    if options.wants_pipelines:
        built = _run(partial(run_pipeline_case, seed, keep=options.keep), numbers, options)
        return pipeline_report.summarise_pipelines(seed, built)
    if options.gate:
        return gate_report.summarise_gate(seed, _run(partial(gate_runner.run_gate_case, seed), numbers, options))
    return summarise(seed, _run(partial(run_metadata_case, seed), numbers, options))


def _run_all_suites(numbers: list[int], options: Options) -> int:
    # The database is opened first, so that a long run is not lost for want of one.
    with database(options.home) if options.save else contextlib.nullcontext():
        outcomes = list(_with_progress(run_cases(options.seed, numbers, options.jobs), len(numbers)))
        code = _show(summarise(options.seed, outcomes), as_json=options.as_json)
        if options.save:
            # Models can be imported only once Django is set up.
            from evaluation.runs.services import save_run

            click.echo(f"Saved as run {save_run(options.seed, outcomes).pk}.", err=True)
    return code


def _export(numbers: list[int], folder: Path, options: Options) -> int:
    export(_with_progress((generate(options.seed, number) for number in numbers), len(numbers)), folder)
    if options.as_json:
        print_json({"folder": str(folder), "cases": len(numbers), "questions": QUESTIONS, "keys": KEYS})
    else:
        click.echo(f"Wrote {len(numbers):,} to {folder}. Ask what {QUESTIONS} lists; {KEYS} has the answers.")
    return FINE


def _replay(number: int, options: Options) -> int:
    if options.wants_pipelines:
        return _replay_pipeline(options.seed, number, options.keep, as_json=options.as_json)
    if options.gate:
        return _replay_gate(options.seed, number, as_json=options.as_json)
    return _replay_metadata(options.seed, number, as_json=options.as_json)


def _with_progress(items: Iterable[T], total: int) -> Iterator[T]:
    started = time.monotonic()
    reported_at = started
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - reported_at >= 5 or done == total:
            click.echo(f"{done:,} of {total:,} cases, {now - started:.0f} s", err=True)
            reported_at = now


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
    targets: list[tuple[str, ...]] = [(target.name, target.measured, RESULTS[target.met]) for target in report.targets]
    for grid in (*shown, Grid("Targets", ("Target", "Measured", "Result"), targets)):
        if grid.rows:
            _print_grid(console, grid.title, grid.headings, grid.rows)
    console.print(headline(report), style="bold")
    return EXIT_CODES[report.met]


def _grids_of(report: AnyReport) -> list[Grid]:
    replay = f"--seed {report.seed} --only N"
    if isinstance(report, pipeline_report.PipelineReport):
        return [
            *pipeline_grids(report),
            _misses_grid(f"Wrong answers (replay with --pipelines {replay})", report.wrong),
        ]
    if isinstance(report, RecallReport):
        return [*recall_grids(report), _misses_grid(f"Wrong recalls (replay with --recalls {replay})", report.wrong)]
    if isinstance(report, Report):
        return [*grids(report), _misses_grid(f"Wrong metadata-only answers (replay with {replay})", report.wrong)]
    return [*gate_grids(report), _misses_grid(f"Wrong gate answers (replay with --gate {replay})", report.wrong)]


def _misses_grid(title: str, misses: Iterable[Miss]) -> Grid:
    rows: list[tuple[str, ...]] = [(str(miss.number), miss.case, miss.planted, miss.found) for miss in misses]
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
    described = pipeline_report.describe(outcome)
    key = outcome.key
    lines = [f"Asked: {msgspec.json.encode(outcome.question).decode()}", f"Planted: {described.planted}"]
    if key.causes:
        lines.append(f"It moved {key.column} by {key.move:.0%}.")
        lines += [f"Harmless: {story}" for story in key.harmless]
    if key.undecidable:
        lines.append(f"The evidence cannot decide: {key.undecidable}.")
    console = _console()
    console.print(f"Case {number} ({described.case}): {'right' if outcome.is_right else 'WRONG'}", style="bold")
    console.print("\n".join([*lines, f"Found: {described.found}", ""]), soft_wrap=True)
    if diagnosis:
        print_diagnosis(console, diagnosis)
    return FINE if outcome.is_right else PROBLEM_FOUND


def _replay_metadata(seed: int, number: int, *, as_json: bool) -> int:
    case = generate(seed, number)
    outcome, diagnosis = grade(case)
    right = outcome.is_right("headwater")
    question = case.scenario.question
    described = describe(outcome)
    if as_json:
        asked = {"asset": question.asset, "column": question.column, "at": iso(question.at)}
        found = {"answers": outcome.answers, "diagnosis": diagnosis}
        print_json(msgspec.to_builtins({"number": number, "right": right, **asked, "key": case.key, **found}))
    else:
        console = _console()
        console.print(f"Case {number} ({described.case}): {'right' if right else 'WRONG'}", style="bold")
        column = f", column {question.column}" if question.column else ""
        lines = [f"Asked: {question.asset}{column}, at {iso(question.at)}", f"Planted: {described.planted}"]
        lines += [f"Found: {described.found}", "What happened:", *(f"  {line}" for line in case.key.story), ""]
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
        for described, check, result in zip(gate_report.describe(outcome), outcome.checks, results, strict=True):
            console.print(
                f"Gate case {number} ({described.case}): {'right' if check.is_right else 'WRONG'}", style="bold"
            )
            lines = [f"Checked: {result.model}", f"Planted: {described.planted}", f"Found: {result.summary}"]
            lines += [f"  {finding.action} {finding.kind}: {finding.summary}" for finding in result.findings]
            console.print("\n".join([*lines, ""]), soft_wrap=True)
    return FINE if right else PROBLEM_FOUND
