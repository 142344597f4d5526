"""From a cause in the catalog's records to its fix, over a real catalog, git repository and warehouse."""

import duckdb
import msgspec
import pytest

from evaluation.demo.calendar import Calendar, load_nightly
from evaluation.estate.records import Estate
from lineage.core.asset_rules import AssetRule, Check, Range
from lineage.core.times import DAY, HOUR, MINUTE
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.fixes.drafting import draft_fix
from lineage.gateways.repositories.policy import RepositoryPolicy
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.reports.fixes import pull_request_body
from lineage.signals.policy import DiagnosisPolicy
from tests.fixtures.desk import now
from tests.fixtures.repos import apply, commit, git

pytestmark = pytest.mark.slow

COLUMNS = {"id": "BIGINT", "email": "VARCHAR"}
FILE = "dbt/models/users.sql"
GOOD = "select\n    id,\n    email\nfrom {{ source('raw', 'people') }}\n"
BAD = GOOD.replace("    email", "    case when id % 5 > 1 then email end as email")


class World:
    """db.raw.people feeds the model db.main.users, whose project is in a subfolder of its repository."""

    def __init__(self, catalog, home):
        self.catalog = catalog
        self.home = home
        self.clone = home / "clone"
        self.estate = Estate(now())
        self.calendar = Calendar(now(), now())
        self.night = self.calendar.night
        self.rules = ()
        self.warehouses = [WarehousePolicy("duckdb", "duckdb:///db.duckdb")]
        self.repositories = [RepositoryPolicy("db", "clone/dbt")]
        self.raw = self.estate.table("db.raw.people", platform="duckdb")
        self.estate.schema(self.raw, COLUMNS, at=self.night - DAY)
        self.table, self.node = self.model("users")
        self.run(
            "CREATE SCHEMA raw; CREATE TABLE raw.people AS SELECT id, id || '@x' AS email FROM range(1000) AS r (id);"
            "CREATE TABLE users AS FROM raw.people"
        )

    def model(self, name):
        about = {"columns": COLUMNS, "properties": {"dbt_file_path": f"models/{name}.sql"}}
        return self.estate.dbt_model(f"db.main.{name}", [self.raw], platform="duckdb", **about)

    def run(self, sql):
        with duckdb.connect(self.home / "db.duckdb") as database:
            database.execute(sql)

    def nulls_jump(self):
        nights = self.calendar.nights(25)
        load_nightly(self.estate, self.table, nights, rows=1000, nulls={"email": 0.0}, jumps={"email": (0, 0.4)})
        self.run("UPDATE users SET email = NULL WHERE id % 5 < 2")
        return self

    def history(self, first, *later):
        """The later versions are committed in the hours before the last night."""
        commit(self.clone, {FILE: first, "dbt/dbt_project.yml": "vars: {db: {step: 5}}"}, at=self.night - 30 * DAY)
        for hours, text in enumerate(later, -8):
            commit(self.clone, {FILE: text}, f"Tidy <b>up</b> for @team, fixes #{-hours}", self.night + hours * HOUR)
        return self

    def seen(self, urn, aspect, old, new):
        for value, at in ((old, self.night - DAY + HOUR), (new, self.night + 30 * MINUTE)):
            self.estate.add(urn, aspect, value, at=at)

    def view_changed(self, old, new):
        views = ({"materialized": True, "viewLanguage": "SQL", "viewLogic": sql} for sql in (old, new))
        self.seen(self.node, "viewProperties", *views)
        return self

    def fix(self, *, investigated=False, column=None):
        """Unless `investigated`, the diagnosis has no SQL to follow, so its cause comes from the catalog's records."""
        self.catalog.load_records(self.estate.records)
        self.estate.records.clear()
        settings = {"warehouses": self.warehouses, "repositories": self.repositories, "base": self.home}
        with Catalog(CatalogSettings(self.catalog.url)) as catalog:
            investigator = Investigator(catalog, DiagnosisPolicy(assets=self.rules), **settings)
            without_sql = Investigator(catalog, investigator.policy, **settings | {"repositories": ()})
            diagnosing = investigator if investigated else without_sql
            snapshot, self.diagnosis = diagnosing.diagnose(self.table, at=now(), column=column)
            return draft_fix(investigator, snapshot, self.diagnosis).fix

    def applied(self, fix, file=FILE):
        apply(self.clone, fix.diff)
        return (self.clone / file).read_text()


@pytest.fixture
def world(catalog, tmp_path):
    return World(catalog, tmp_path)


def test_of_two_commits_the_trial_finds_the_one_to_revert_and_without_it_neither_is_guessed(world):
    def also(text):
        return text + "order by email\n"

    fix = world.nulls_jump().history(GOOD, BAD, also(BAD)).fix()
    assert fix.outcome == "cures"
    assert world.applied(fix) == also(GOOD)

    body = pull_request_body(fix, world.diagnosis.causes[0], "http://desk/1")
    assert not any(raw in body for raw in ("<b>", "@team", "#8"))
    long = pull_request_body(msgspec.structs.replace(fix, trials=fix.trials * 500), world.diagnosis.causes[0], "x")
    assert len(long) < 65_536
    assert long.count("```") % 2 == 0

    world.warehouses = []
    assert "nothing tells them apart" in world.fix().summary


def test_a_merge_counts_from_when_it_landed_and_a_moved_file_is_followed(world):
    world.nulls_jump().history(GOOD)
    git(world.clone, "switch", "-c", "topic")
    commit(world.clone, {FILE: BAD}, at=world.night - 20 * DAY)
    git(world.clone, "switch", "main")
    git(world.clone, "merge", "--no-ff", "topic", "-m", "Merge topic", at=world.night - HOUR)
    git(world.clone, "mv", "dbt/models", "dbt/moved")
    commit(world.clone, {}, at=world.night + 2 * HOUR)
    fix = world.fix()
    assert "Merge topic" in fix.summary
    assert world.applied(fix, "dbt/moved/users.sql") == GOOD


def test_view_history_is_enough_where_git_has_none(world):
    world.warehouses = []
    fix = world.nulls_jump().history(BAD).view_changed(GOOD, BAD).fix()
    assert fix.outcome == "untried"
    assert fix.evidence[0].source == "viewProperties"
    assert world.applied(fix) == GOOD
    assert fix.trials[0].note.startswith("Not tried, because no warehouse")


def test_query_history_reverts_a_plain_sql_file(world):
    queries = {"urn:li:query:old": "email", "urn:li:query:new": "CASE WHEN id % 5 > 1 THEN email END AS email"}
    for urn, value in queries.items():
        statement = {"value": f"CREATE TABLE db.main.users AS SELECT id, {value} FROM raw.people", "language": "SQL"}
        stamps = {name: {"time": 0, "actor": "urn:li:corpuser:etl"} for name in ("created", "lastModified")}
        world.estate.add(urn, "queryProperties", {"statement": statement, "source": "SYSTEM", **stamps})
    world.table = world.estate.table("db.users", platform="duckdb", columns=COLUMNS)
    edges = ({"upstreams": [{"dataset": world.raw, "type": "TRANSFORMED", "query": urn}]} for urn in queries)
    world.seen(world.table, "upstreamLineage", *edges)
    world.repositories = [RepositoryPolicy("jobs", "clone", files={"db.users": FILE})]

    def script(model):
        return "create table users as\n" + model.replace("{{ source('raw', 'people') }}", "raw.people;")

    fix = world.nulls_jump().history(script(BAD)).fix(column="email")
    assert fix.outcome == "cures"
    assert world.applied(fix) == script(GOOD)


@pytest.mark.parametrize(
    ("versions", "outcome", "said"),
    [
        ((BAD.replace("> 1", "> 0"), BAD), "not_cured", "still fails"),
        ((BAD + "where id % 5 > 1\n", BAD), "not_cured", "leaving out the rows"),
        ((GOOD.replace("email", "gone as email"), BAD), "not_cured", "does not accept"),
        ((GOOD.replace("email", "coalesce(email, '?') as email"), BAD), "test_only", "would hide the nulls"),
        ((GOOD, GOOD.replace("email", "lower(email) as email")), "test_only", "passes the check on today's inputs"),
        ((BAD, "-- a comment\n" + BAD), "test_only", "nothing to revert"),
        ((GOOD + "{{ macro() }}", BAD + "{{ macro() }}"), "untried", "'macro' is undefined"),
        ((GOOD + "cross join raw.salaries", BAD), "untried", "not one of its inputs"),
        ((GOOD, BAD.replace("5", "{{ var('step') }}")), "cures", ""),
    ],
)
def test_what_a_draft_is_worth_is_said(world, versions, outcome, said):
    fix = world.nulls_jump().history(*versions).fix()
    assert fix.outcome == outcome
    assert (fix.method == "add_test") == (outcome == "test_only")
    assert said in (fix.trials[0].note if fix.trials else fix.summary)


def test_a_trial_keeps_to_the_budget_and_runs_no_unknown_function_from_the_catalog(world):
    world.nulls_jump().history(GOOD, BAD)
    world.warehouses = [WarehousePolicy("duckdb", "duckdb:///db.duckdb", daily_probes=1)]
    assert "budget of 1 probes" in world.fix().trials[0].note
    git(world.clone, "checkout", "--orphan", "squashed")
    commit(world.clone, {}, at=world.night - 30 * DAY)
    assert "calls act" in world.view_changed(GOOD.replace("email", "act(email) as email"), BAD).fix().trials[0].note


def test_a_declared_check_is_run_before_and_after(world):
    world.rules = (AssetRule("users", checks=(Check(column="id", range=Range(max=999)),)),)
    world.run("UPDATE users SET id = id * 100")
    (trial,) = world.history(GOOD, GOOD.replace("id,", "id * 100 as id,")).fix().trials
    assert trial.verdict == "cures"
    assert trial.before.observed == "990"
    assert trial.after.observed == "0"
    (trial,) = world.fix(investigated=True).trials
    assert trial.verdict == "cures"
    assert trial.before.observed == "990"
    assert trial.after.observed == "0"


def test_a_failed_build_gets_a_diff_only_if_its_sql_is_what_fails(world):
    world.estate.run(world.node, world.night - DAY)
    world.estate.run(world.node, world.night, "FAILURE", error="Binder Error")
    assert "orchestration failure" in world.history(GOOD).fix().summary
    harmless = GOOD.replace("    id,\n", "")
    commit(world.clone, {FILE: harmless}, at=world.night - 2 * HOUR)
    assert "passes the check" in world.fix().summary
    commit(world.clone, {FILE: harmless.replace("email", "emial")}, at=world.night - HOUR)
    fix = world.fix()
    assert fix.outcome == "cures"
    assert fix.trials[0].before.observed == "fails"
    assert world.applied(fix) == harmless
    assert "as emial" not in (world.fix(investigated=True).diff or "")


def test_a_bystander_is_not_reverted_when_the_likelier_change_cannot_be(world):
    world.warehouses = []
    world.nulls_jump().history(GOOD, BAD, BAD + "where id >= 0\n")
    commit(world.clone, {FILE: BAD.replace("> 1", "> 2") + "where id >= 0\n"})
    fix = world.fix()
    assert fix.diff is None
    assert "could lose another edit" in fix.summary


def test_stale_data_gets_no_diff_even_after_a_commit(world):
    load_nightly(world.estate, world.table, world.calendar.nights(25, until=-1), rows=1000)
    fix = world.history(GOOD, BAD).fix()
    assert fix.diff is None
    assert "is stale" in fix.summary


def test_what_is_missing_is_named(world):
    world.nulls_jump()
    assert "a repository could not be read" in world.fix().summary
    commit(world.clone, {"dbt/other.sql": GOOD})
    assert f"has no file {FILE}" in world.fix().summary
    commit(world.clone, {FILE: GOOD.encode("utf-16")})
    assert "not UTF-8" in world.fix().summary
    world.repositories = [RepositoryPolicy("db", "clone/dbt", files={"users": "../../db.duckdb"})]
    assert "has no file" in world.fix().summary
    world.repositories = []
    assert "no repository in the policy file" in world.fix().summary


def renamed(world, columns):
    world.estate.schema(world.raw, columns, at=world.night - HOUR)
    world.estate.run(world.node, world.night - DAY)
    world.estate.run(world.node, world.night, "FAILURE", error="Binder Error")
    world.run("ALTER TABLE raw.people RENAME email TO address")
    return world.history(GOOD)


def test_each_reader_follows_a_renamed_column(world):
    renamed(world, {"id": "BIGINT", "address": "VARCHAR"})
    readers = {"leads": GOOD.replace("email", "lower(email) as email"), "ids": GOOD.replace("email", "1")}
    commit(world.clone, {f"dbt/models/{name}.sql": sql for name, sql in readers.items()})
    for name in (*readers, "elsewhere"):
        world.model(name)
    fix = world.fix()
    assert fix.method == "follow_rename"
    assert fix.outcome == "cures"
    assert len(fix.files) == 2
    assert [(trial.before.observed, trial.after.observed) for trial in fix.trials] == [("fails", "runs")] * 2
    assert world.applied(fix) == GOOD.replace("email", "address as email")
    assert "lower(address) as email" in (world.clone / "dbt/models/leads.sql").read_text()
    assert ["no file dbt/models/elsewhere.sql" in remark.reason for remark in fix.left_out] == [True]


def test_an_ambiguous_rename_is_not_followed(world):
    fix = renamed(world, {"id": "BIGINT", "address": "VARCHAR", "phone": "VARCHAR"}).fix()
    assert fix.diff is None
    assert "ambiguous" in fix.summary
    assert "address, phone came" in fix.summary


@pytest.mark.parametrize(
    "entry",
    [
        {"github": "a/b/c"},
        {"github": "a/.."},
        {"github": "a/b", "remote": "r"},
        {"remote": "h.example:r"},
        {"base": "-x"},
    ],
)
def test_a_bad_entry_is_refused(entry):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"project": "p", "path": ".", **entry}, RepositoryPolicy)
