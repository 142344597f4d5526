"""`headwater demo-change`: alters the demo's raw table, for the deploy gate to notice."""

from pathlib import Path
from urllib.parse import urlsplit

import click
import duckdb
from datahub.configuration.common import OperationalError

from evaluation.demo import streaming
from evaluation.demo.playbacks import CHANGES, RAW
from evaluation.estate.emitting import emit
from headwater.cli.home import home_option
from headwater.local.environment import forget_real_systems
from headwater.local.errors import SetupError
from headwater.local.home import Home
from headwater.local.ports import LOOPBACK
from lineage.core.times import now
from lineage.core.urns import name_of

EFFECTS = {
    "drop-column": "churn_risk reads that column, and upgrade_propensity does not.",
    "shift-mean": "Both churn_risk and upgrade_propensity read that column.",
    streaming.RESTORE: "Every change is undone.",
}


@click.command()
@click.argument("change", type=click.Choice(list(EFFECTS)))
@home_option
def command(change: str, home: Path | None) -> None:
    """Change the running demo's table of playbacks, and ingest it again as the person who did so.

    Changes add up, and last until `restore`. Only the home's own warehouse and sandbox catalog are written to.
    """
    folder = Home(home) if home else Home.default("demo")
    url = _sandbox_of(folder)
    forget_real_systems()
    try:
        with streaming.changing(folder.path, change, now()) as estate:
            emit(estate.records, url, actor=streaming.AUTHOR)
    except duckdb.Error as error:
        raise SetupError(f"Cannot change {folder.path / streaming.WAREHOUSE}: {error}") from None
    except OperationalError as error:
        raise SetupError(f"The demo's catalog did not take the change, so run this again: {error.message}") from None
    done = f"ran: {CHANGES[change]}" if change in CHANGES else f"reloaded {RAW}"
    click.echo(f"{name_of(streaming.AUTHOR)} {done}\n{EFFECTS[change]} The catalog has the new schema and profiles.")


def _sandbox_of(home: Home) -> str:
    """The address comes from the demo that holds the home's lock, never from the environment."""
    keys = home.keys()
    if keys and keys.kind != "demo":
        raise SetupError(f"{home.path} belongs to `headwater {keys.kind}`. This command changes only a demo.")
    if not keys or not (url := home.running_settings().get("DATAHUB_GMS_URL")):
        raise SetupError(f"No demo is running in {home.path}. Start `headwater demo`, or name its folder with --home.")
    if urlsplit(url).hostname != LOOPBACK:
        raise SetupError(f"{home.path} names a catalog that is not its sandbox. Restart `headwater demo`.")
    return url
