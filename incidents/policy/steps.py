"""`recovery.steps`: the only things that a `recover` plan can run."""

import hashlib
import re
from datetime import timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lineage.core.asset_rules import AssetRule
from lineage.core.limits import Section
from lineage.core.snapshot import Asset

VARIABLE = re.compile(r"\$\{(\w+)\}")
# A password in a URL, or an option that is named like one.
URL_SECRET = re.compile(r"://[^/:@]*:([^/]+)@|[?&][^=&]*(?:pass|pwd|secret|token)[^=&]*=([^&]+)", re.IGNORECASE)
ADAPTERS = ("restore", "dbt", "airflow", "command", "sql")

Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
Environment = Annotated[
    tuple[Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], ...],
    Meta(description="The names of the environment variables that it gets. It gets no others, not even PATH."),
]
WriteUrl = Annotated[
    str, Meta(min_length=1, description="In SQLAlchemy's form, with a login that can write. Secrets go in `${VAR}`.")
]


def _require_variables(**secrets: str) -> None:
    """Plans show a step's definition, so it must hold no secret."""
    for key, value in secrets.items():
        if value and not VARIABLE.fullmatch(value):
            raise ValueError(f"write the {key} as ${{VARIABLE}}, and set that variable for the recovery worker")


def _check_url(url: str) -> None:
    for match in URL_SECRET.finditer(url):
        _require_variables(password=match[1] or match[2])


# A step's digest is in stored plans, so a key that is added must be left out of it while it has its default.
class RestoreStep(Section, frozen=True, omit_defaults=True):
    """Puts back the rows of a snapshot. DuckDB or Postgres."""

    url: WriteUrl
    replace: Annotated[
        Literal["bad_rows", "table"], Meta(description="`table` also discards the good rows written since.")
    ] = "bad_rows"
    key: Annotated[
        tuple[Text, ...], Meta(description="The columns that identify a row. Default: the primary key, or an id.")
    ] = ()

    def __post_init__(self) -> None:
        _check_url(self.url)


class DbtStep(Section, frozen=True):
    """Runs `dbt build`."""

    project_dir: Annotated[Text, Meta(description="Holds dbt_project.yml. dbt runs in it.")]
    profiles_dir: Annotated[str, Meta(description="Holds profiles.yml. Default: the project's folder.")] = ""
    target: Annotated[str, Meta(description="Default: the profile's.")] = ""
    select: Annotated[tuple[Text, ...], Meta(description="Default: the held models that the step matches.")] = ()
    full_refresh: Annotated[bool, Meta(description="Pass --full-refresh.")] = False
    executable: Annotated[str, Meta(description="Default: the dbt that is installed with Headwater.")] = ""
    env: Environment = ()

    def __post_init__(self) -> None:
        if any(word.startswith("-") for selector in self.select for word in selector.split()):
            raise ValueError("select takes selectors, not options")


class AirflowStep(Section, frozen=True):
    """Triggers a DAG run and waits for it."""

    url: Annotated[Text, Meta(description="Airflow's address, without /api.")]
    dag: Text
    version: Annotated[int, Meta(ge=2, le=3, description="Airflow's major version.")] = 3
    conf: Annotated[dict[str, str], Meta(description="The run's configuration, as it is written here.")] = {}
    username: str = ""
    password: Annotated[str, Meta(description="As `${VAR}`.")] = ""
    token: Annotated[str, Meta(description="A bearer token in place of the login, as `${VAR}`.")] = ""
    poll_every: Annotated[timedelta, Meta(description="How often the run's state is read.")] = timedelta(seconds=5)

    def __post_init__(self) -> None:
        if not re.match(r"https?://[^/@]+(/|$)|\$\{", self.url):
            raise ValueError("url must start with http:// or https://, and hold no login")
        if bool(self.username) != bool(self.password) or bool(self.token) == bool(self.username):
            raise ValueError("give either username and password, or token")
        _require_variables(password=self.password, token=self.token)


class CommandStep(Section, frozen=True):
    """Runs a program, without a shell."""

    arguments: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^[^\x00]*$")], ...],
        Meta(min_length=1, description="The program, then its arguments. Nothing in them is expanded."),
    ]
    directory: Annotated[str, Meta(description="Where it runs. Default: the policy file's folder.")] = ""
    env: Environment = ()


class SqlStep(Section, frozen=True, omit_defaults=True):
    """Runs fixed statements, in one transaction."""

    url: WriteUrl
    statements: Annotated[tuple[Text, ...], Meta(min_length=1, description="Sent as they are written here.")]
    private_key_file: Annotated[str, Meta(description="Snowflake: the PEM file for key-pair login.")] = ""
    private_key_passphrase: Annotated[str, Meta(description="Snowflake: that key's passphrase, as `${VAR}`.")] = ""

    def __post_init__(self) -> None:
        _check_url(self.url)
        _require_variables(private_key_passphrase=self.private_key_passphrase)
        if self.private_key_passphrase and not self.private_key_file:
            raise ValueError("private_key_passphrase needs private_key_file")


class Step(Section, frozen=True, omit_defaults=True):
    """Exactly one of `restore`, `dbt`, `airflow`, `command` and `sql`."""

    name: Annotated[str, Meta(pattern=r"^\S(.*\S)?$", max_length=100)]
    assets: Annotated[
        tuple[Text, ...], Meta(min_length=1, description="What it repairs: URNs, dbt ids or table names, with `*`.")
    ]
    timeout: Annotated[timedelta | None, Meta(description="Default: limits.step_timeout.")] = None
    full_refresh: Annotated[
        bool, Meta(description="For airflow, command and sql: it remakes its assets wholly from their parents.")
    ] = False
    backfill: Annotated[
        bool, Meta(description="For dbt, airflow, command and sql: it is given the contaminated days to rebuild.")
    ] = False
    restore: RestoreStep | None = None
    dbt: DbtStep | None = None
    airflow: AirflowStep | None = None
    command: CommandStep | None = None
    sql: SqlStep | None = None

    def __post_init__(self) -> None:
        if sum(getattr(self, adapter) is not None for adapter in ADAPTERS) != 1:
            raise ValueError("a step has exactly one of restore, dbt, airflow, command and sql")
        self._check_rebuild_options()

    def _check_rebuild_options(self) -> None:
        if self.full_refresh and (self.restore or self.dbt):
            raise ValueError("full_refresh goes under dbt" if self.dbt else "a restore is never a full refresh")
        if self.backfill and self.restore:
            raise ValueError("a restore finds the bad days itself, so it takes no backfill")
        if self.backfill and (self.full_refresh or (self.dbt and self.dbt.full_refresh)):
            raise ValueError("a step is either a backfill or a full refresh")

    def matches(self, asset: Asset) -> bool:
        return any(AssetRule(pattern).matches(asset) for pattern in self.assets)

    @property
    def digest(self) -> str:
        """Changes with any part of the definition."""
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()

    @property
    def variables(self) -> frozenset[str]:
        """The environment variables that it reads or passes on."""
        if process := self.dbt or self.command:
            return frozenset(process.env)
        texts = [adapter.url for adapter in (self.restore, self.sql, self.airflow) if adapter]
        if self.airflow:
            texts += [self.airflow.username, self.airflow.password, self.airflow.token]
        if self.sql:
            texts += [self.sql.private_key_file, self.sql.private_key_passphrase]
        return frozenset(VARIABLE.findall(" ".join(texts)))
