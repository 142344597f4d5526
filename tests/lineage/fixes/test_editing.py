"""The engine's edits of text: undoing a change, following a rename, and the diff of either."""

# ruff: noqa: RUF001, RUF003

import pytest

from evaluation.estate.records import dataset_urn
from lineage.core.snapshot import Asset
from lineage.fixes.diffs import Edit, File
from lineage.fixes.hidden_nulls import hides_nulls
from lineage.fixes.merging import AlreadyUndone, undo
from lineage.fixes.renames import follow_renames
from lineage.fixes.result import NoDraft
from tests.fixtures.repos import apply, commit, git

GOOD = "select\n    id,\n    lower(email) as email\nfrom {{ ref('users') }}\n"
BAD = GOOD.replace("lower(email)", "nullif(email, alias)")
USERS = Asset(dataset_urn("shop.raw.users"), dbt_id="source.shop.raw.users")


@pytest.mark.parametrize(
    "later",
    [
        lambda text: text,
        lambda text: "-- a note\n" + text + "where id > 0\n",
        lambda text: text.replace("as email", "as email,  -- for mailings\n    country"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: "\ufeff" + text.replace("as email", "as email,\n    country").replace("\n", "\r\n"),
    ],
)
def test_undoing_a_change_keeps_later_edits_and_the_files_own_bytes(later):
    assert undo(later(BAD), GOOD.strip(), BAD.strip()) == later(GOOD)


@pytest.mark.parametrize(
    ("old", "new", "current", "expected"),
    [
        ("a,b FROM db.t", "a,b/100 FROM db.t", "a,\n  b / 100\nfrom {{ t }}", "a,\n  b\nfrom {{ t }}"),
        ('"A" FROM T WHERE X AND Y', '"A" FROM T WHERE X', "a from t\nwhere x\n", "a from t\nwhere x AND Y\n"),
        ("trim(a) as a from t", "a from t", "a\nfrom t", "trim(a) as a\nfrom t"),
        ("a as b from t", "cast(a as int) as b from t", "cast(a as int) as b\nfrom t", "a as b\nfrom t"),
    ],
)
def test_a_change_carries_over_from_the_warehouses_spelling(old, new, current, expected):
    assert undo(f"select {current}", f"SELECT {old}", f"SELECT {new}") == f"select {expected}"


def test_a_change_that_was_edited_or_undone_since_is_not_undone():
    with pytest.raises(NoDraft, match="could lose another edit"):
        undo(BAD.replace("alias", "nickname"), GOOD, BAD)
    with pytest.raises(AlreadyUndone):
        undo(GOOD + "-- repaired\n", GOOD, BAD)


@pytest.mark.parametrize("name", ["models/a b.sql", 'mödels/"q".sql'])
@pytest.mark.parametrize("text", ["\ufeffselect\r\n  old\r\nfrom t", "-- a\x0cb\rc\nselect old\n"])
def test_git_applies_the_diff(tmp_path, name, text):
    commit(clone := tmp_path / "clone", {name: text})
    edit = Edit(File(name, git(clone, "rev-parse", f"HEAD:{name}"), "100644", text), text.replace("old", "new"))
    apply(clone, edit.diff)
    assert (clone / name).read_bytes().decode() == edit.text
    assert git(clone, "hash-object", name) == edit.blob


# «» marks the references to the renamed column, and ‹› those that are also output columns.
@pytest.mark.parametrize(
    "marked",
    [
        "select id, ‹mail›, 'mail' as kind -- mail\nfrom USERS where «mail» like '%@%' order by mail",
        "\ufeff{{ config(unique_key='mail') }}\r\nselect lower(«mail») as mail\r\nfrom USERS group by «mail»",
        "with s as (select * from USERS), r as (select ‹mail› from s) select mail from r",
        "select u.‹mail›, o.mail as other from USERS u join {{ ref('orders') }} o on o.mail = u.«mail»",
        "select mail from {{ ref('orders') }} o where exists (select 1 from shop.raw.users u where u.«mail» = o.mail)",
        "select ‹mail› from USERS {% if var('x') %} where «mail» > '' {% else %} where «mail» < 'z' {% endif %}",
        "select ‹mail› from raw.users union all select mail from other.users",
        "create table x as select ‹mail›, row_number() over (order by «mail») as n from users",
        "select mail from {{ source('crm', 'users') }}",
    ],
)
def test_only_true_references_follow_a_rename(marked):
    marked = marked.replace("USERS", "{{ source('raw', 'users') }}")
    current = marked.translate(dict.fromkeys(map(ord, "«»‹›")))
    expected = marked.replace("«mail»", "email").replace("‹mail›", "email as mail")
    assert follow_renames(current, USERS, {"mail": "email"}, "duckdb") == expected


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ('SELECT "MAIL" FROM users', 'SELECT "EMAIL" AS "MAIL" FROM users'),
        ("select * from users", "select * rename (email as mail) from users"),
        ("select mail from users u, t", "select u.email as mail from users u, t"),
    ],
)
def test_a_rename_keeps_the_outputs_names(current, expected):
    assert follow_renames(current, USERS, {"mail": "email"}, "snowflake") == expected


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("select * from users", "through a"),
        ("select id from users join t using (mail)", "joins by column name"),
        ("select {{ clean('mail') }} from users", "inside Jinja"),
        ("select mail::text from users", "without naming it"),
        ("select mail from users where (", "cannot be parsed"),
    ],
)
def test_a_rename_is_not_guessed(sql, why):
    with pytest.raises(NoDraft, match=why):
        follow_renames(sql, USERS, {"mail": "email"}, "postgres")


@pytest.mark.parametrize(
    ("candidate", "hides"),
    [
        ("select coalesce(email, '') as email from t", True),
        ("select IFNULL(email, 'x') email from t", True),
        ("with a as (select nvl(raw, 'x') as m from t) select m as email from a", True),
        ("select case when email is null then 'x' else email end as email from t", True),
        ("select case when email like '%@%' then email else 'unknown' end as email from t", True),
        ("select email from t where email is not null", True),
        ("select email from t where not email is null", True),
        ("select {{ fill('coalesce', 'email') }} as email from t", True),
        ("select coalesce(email, '') ((", True),
        ("select email, coalesce(country, '?') as country from t where id is not null", False),
        ("select case when ok then email else null end as email from t -- coalesce(email, '')", False),
    ],
)
def test_nulls_are_never_hidden(candidate, hides):
    assert bool(hides_nulls("select email from t", candidate, "email", "snowflake")) == hides
    assert hides_nulls(candidate, candidate, "email", "snowflake") is None
