"""`headwater gate`: the ML deploy gate, for CI and for people. It needs only the server."""

import os
import re
from collections.abc import Iterable, Sequence

import click
import msgspec
from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from headwater.cli import COULD_NOT_TELL, FINE
from headwater.cli.gate.checks import Outcome, check_models, names_asked
from headwater.cli.gate.jobs import AnyBaseline, AnyResult, Exemption, Jobs, Plan
from headwater.cli.gate.pull_request import MAX_COMMENT_CHARACTERS, keep_comment
from headwater.cli.output import json_option, print_failure, print_json, progress
from headwater.cli.server import Refused, Server
from lineage.core.errors import InvalidInput, LineageError
from lineage.core.times import DAY, HOUR, WEEK, iso, now, parse_time
from lineage.core.urns import name_of
from lineage.reports.gate import plan_url
from lineage.reports.gate_markdown import checks_markdown
from lineage.reports.gate_terminal import awaiting, baseline_lines, check_lines
from lineage.reports.terminal import line, one_line

UNITS = {"h": HOUR, "d": DAY, "w": WEEK}

timeout_option = click.option(
    "--timeout", type=click.IntRange(1, 86_400), default=600, metavar="SECONDS", help="For all of it. Default: 600."
)


@click.group()
def command() -> None:
    """Compare what ML models read with their approved baselines, at HEADWATER_URL with HEADWATER_TOKEN."""


@command.command()
@click.argument("models", metavar="MODEL...", nargs=-1)
@click.option("--all", "watched", is_flag=True, help="Also check every watched model.")
@click.option("--fail-on-warn", is_flag=True, help="Exit 1 on a warning too.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--comment", is_flag=True, help="Keep the report in one pull-request comment, with GITHUB_TOKEN.")
@click.option("--comment-key", metavar="NAME", help="Which comment that is. Default: one for each set of MODELs.")
@timeout_option
@json_option
def check(
    *,
    models: tuple[str, ...],
    watched: bool,
    fail_on_warn: bool,
    markdown: bool,
    comment: bool,
    comment_key: str | None,
    timeout: int,
    as_json: bool,
) -> int:
    """Ask whether each MODEL may ship.

    Exits 0 if all are clear or only warned of, 1 if one is blocked, and 2 if that cannot be told of one.
    """
    if not models and not watched:
        raise click.UsageError("Name a MODEL, or pass --all.")
    if markdown and as_json:
        raise click.UsageError("Choose one of --markdown and --json.")
    if comment_key is not None and not comment:
        raise click.UsageError("--comment-key needs --comment.")
    asked = names_asked(models, watched=watched)
    with progress(", ".join(asked)):
        checked = check_models(models, watched=watched, timeout=timeout)
        outcomes = [replace(outcome, fail_on_warn=fail_on_warn) for outcome in checked]
    _print_outcomes(outcomes, markdown=markdown, as_json=as_json)
    if comment:
        _comment(outcomes, comment_key, asked)
    return max(outcome.exit_code for outcome in outcomes)


def _print_outcomes(outcomes: Sequence[Outcome], *, markdown: bool, as_json: bool) -> None:
    if markdown:
        click.echo(checks_markdown(outcomes))
    for outcome in outcomes:
        if as_json:
            print_json(outcome.as_json())
        elif outcome.failed:
            click.echo(one_line(f"Error: {outcome.given}: {outcome.result.summary}"), err=True)
        elif not markdown:
            _print([*check_lines(outcome), line()])


@command.command()
@click.argument("model")
@timeout_option
@json_option
def baseline(model: str, timeout: int, as_json: bool) -> int:
    """Propose what MODEL reads now as its baseline. Exits 0 if it is proposed or unchanged, else 2."""
    try:
        jobs = Jobs(timeout)
        with progress(model):
            job = jobs.finish("baselines", jobs.start("baselines", model))
        result = job.read(AnyBaseline)
    except LineageError as error:
        print_failure(model, error, as_json=as_json)
        return COULD_NOT_TELL
    url = f"{jobs.server.url}/gate/baselines/{job.id}/"
    if as_json:
        print_json({**(job.result or {}), "given": model, "baseline": job.id, "url": url, "plan": job.plan_id})
    else:
        _print(baseline_lines(result, jobs.server.url, url, job.plan_id))
    return FINE


@command.command()
@click.argument("model")
@click.argument("findings", metavar="FINDING_ID...", nargs=-1, required=True)
@click.option("--until", required=True, metavar="WHEN", help="A date or time in ISO 8601, or 12h, 30d or 2w from now.")
@click.option("--reason", required=True, help="Why the model is safe to ship all the same.")
@timeout_option
@json_option
def exempt(*, model: str, findings: tuple[str, ...], until: str, reason: str, timeout: int, as_json: bool) -> int:
    """Check MODEL, then ask that these findings stop counting for a time. Exits 0 if it was asked, else 2."""
    ids = list(dict.fromkeys(findings))
    try:
        until = _parse_expiry(until)
        if not reason.strip():
            raise InvalidInput("--reason is empty. The approver needs to know why.")
        jobs = Jobs(timeout)
        with progress(model):
            job = jobs.finish("checks", jobs.start("checks", model))
        result = job.read(AnyResult)
        if result.error and not result.findings:
            raise Refused(result.error.code, result.error.message)
        plan = jobs.server.post(f"gate/checks/{job.id}/exempt/", Plan, findings=ids, until=until, reason=reason).id
    except LineageError as error:
        print_failure(model, error, as_json=as_json)
        return COULD_NOT_TELL
    if as_json:
        asked = {"model": result.model, "given": model, "check": job.id, "findings": ids, "until": until}
        print_json({**asked, "plan": plan, "url": plan_url(jobs.server.url, plan)})
    else:
        headline = line(("PROPOSED  ", "bold"), one_line(f"An exemption for {name_of(result.model)} until {until}:"))
        exempted = [finding for finding in result.findings if finding.id in ids]
        listed = [line(one_line(f"  {finding.id}  {finding.summary}")) for finding in exempted]
        _print([headline, *listed, awaiting(jobs.server.url, plan)])
    return FINE


@command.command()
@timeout_option
@json_option
def exemptions(timeout: int, as_json: bool) -> int:
    """List the exemptions that are in force, with their ids."""
    try:
        in_force = list(Jobs(timeout).exemptions())
    except LineageError as error:
        print_failure("exemptions", error, as_json=as_json)
        return COULD_NOT_TELL
    for exemption in in_force:
        if as_json:
            print_json(msgspec.to_builtins(exemption))
        else:
            about = f"{name_of(exemption.model)}, until {exemption.until}: {exemption.summary}"
            click.echo(one_line(f"{exemption.id}  {about}"))
    if not in_force and not as_json:
        click.echo("No exemption is in force.")
    return FINE


@command.command("end-exemption")
@click.argument("exemption_id", type=click.IntRange(1, 10**18 - 1))
@click.option("--reason", required=True, help="Why its finding should count again.")
@json_option
def end_exemption(exemption_id: int, reason: str, as_json: bool) -> int:
    """End an exemption now. It needs the ml-approver role. Exits 0 if it was ended, else 2."""
    try:
        ended = Server().post(f"gate/exemptions/{exemption_id}/end/", Exemption, reason=reason)
    except LineageError as error:
        print_failure(str(exemption_id), error, as_json=as_json)
        return COULD_NOT_TELL
    if as_json:
        print_json(msgspec.to_builtins(ended))
    else:
        _print([line(("ENDED  ", "bold"), one_line(f"This counts again for {name_of(ended.model)}: {ended.summary}"))])
    return FINE


def _parse_expiry(given: str) -> str:
    length = re.fullmatch(r"([0-9]{1,5})([hdw])", given.strip().lower())
    try:
        at = now() + int(length[1]) * UNITS[length[2]] if length else parse_time(given)
    except InvalidInput:
        raise InvalidInput(
            f"--until is {given!r}. Give a date, such as 2027-03-01, or a length, such as 30d."
        ) from None
    if at <= now():
        raise InvalidInput(f"--until is {iso(at)}, which is not in the future.")
    return iso(at)


def _comment(outcomes: Sequence[Outcome], comment_key: str | None, asked: Sequence[str]) -> None:
    """A failure is only a warning: the exit code stays the verdict's."""
    key = [comment_key] if comment_key else [os.environ.get("HEADWATER_URL", ""), *sorted(set(asked))]
    try:
        message = f"The report is at {keep_comment(key, checks_markdown(outcomes, MAX_COMMENT_CHARACTERS))}"
    except LineageError as error:
        message = f"Warning: the comment was not written. {error}"
    click.echo(one_line(message), err=True)


def _print(lines: Iterable[Text]) -> None:
    Console(highlight=False, soft_wrap=True).print(*lines, sep="\n")
