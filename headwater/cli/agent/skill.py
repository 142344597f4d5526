"""`headwater skill`: the Agent Skill that ships with Headwater."""

from pathlib import Path

import click

from headwater.agent import skill


@click.group()
def command() -> None:
    """The Agent Skill, which teaches an AI agent to trace a data incident."""


@command.command()
@click.option(
    "--dir",
    "skills",
    type=click.Path(file_okay=False, path_type=Path),
    default="~/.agents/skills",
    show_default=True,
    metavar="DIR",
    help="The folder in which your agent looks for skills, such as ~/.claude/skills.",
)
@click.option("--force", is_flag=True, help="Replace files that were edited, and keep a copy of each.")
def install(skills: Path, force: bool) -> None:
    """Install or update the skill, as DIR/headwater. If it was edited there, nothing is changed."""
    done = skill.install(skills.expanduser(), force=force)
    for backup in done.backups:
        click.echo(f"Kept your edits in {backup}")
    click.echo(f"Installed the skill in {done.folder}" if done.written else f"{done.folder} is up to date.")
