"""A model's fix meets the drafter's guards and more, and is proposed only as a cure."""

import pytest

from evaluation.demo.shop_project import STAGING, VALIDATED
from incidents.models import Incident
from lineage.fixes.goals import Goal
from lineage.fixes.result import NoDraft
from lineage.fixes.rewrites import validate_rewrite
from tests.fixtures.repos import apply, commit, git
from tests.incidents.assistants.conftest import NAME, facts, says
from tests.incidents.fixes.conftest import (
    furnished,  # noqa: F401
    pull_requests,
    shop,  # noqa: F401
)
from tests.incidents.fixes.test_demo_fixes import page

FILE = """{{ config(post_hook="analyze {{ this }}") }}
-- Customers.
with source as (select * from {{ source('raw', 'customers') }})
select id, nullif(email, mail) as email from source
{% if is_incremental() %} where id > 5 {% endif %}
"""
CURED = FILE.replace("nullif(email, mail)", "trim(email)")


@pytest.mark.slow
def test_a_model_s_fix_is_proposed_only_if_it_cures_and_is_labelled(shop, desk, endpoint):  # noqa: F811
    # The faulty line has been edited since, so it cannot be reverted.
    broken = VALIDATED.replace("a-z0-9_+-", "a-z0-9_+=-")
    commit(shop.clone, {STAGING: (shop.clone / STAGING).read_text().replace(VALIDATED, broken)})
    git(shop.clone, "push")
    shop.policy["assistants"] = dict.fromkeys(("narration", "actions", "investigator"), False)
    shop.save_policy()

    endpoint.answer = lambda request: says(sql=facts(request)["file"].replace("+=-", "+=%-"))
    incident = shop.diagnosed()
    assert "does not change the number of rows with contact_email" in incident["fix"]["model_note"]
    assert incident["fix"]["diff"] is None
    assert not pull_requests(incident)
    assert incident["assistance"] is None

    endpoint.answer = lambda request: says(sql=facts(request)["file"].replace("+=-", ".+=-"))
    incident = desk.act(incident, "diagnose")
    fix = incident["fix"]
    [plan] = pull_requests(incident)
    assert (fix["outcome"], fix["method"], fix["model"]) == ("cures", "model", NAME)
    assert (fix["trials"][0]["after"]["observed"], len(endpoint.requests)) == ("20,580", 2)
    content = plan["effects"][0]["content"]
    for text in (plan["summary"], content["body"], content["message"], page(desk, incident)):
        assert "ritten by the language model" in text
        assert NAME in text
    assert Incident.objects.get().fix.value.files[0].path == STAGING
    apply(shop.clone, fix["diff"])
    assert desk.decide(plan)["state"] == "applied"


def test_the_file_keeps_its_line_endings():
    windows = "\ufeff" + FILE.replace("\n", "\r\n")
    assert validate_rewrite(windows, CURED.strip(), Goal(column="email"), "duckdb") == "\ufeff" + CURED.replace(
        "\n", "\r\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("trim(email)", "coalesce(email, 'x')", "hide the nulls"),
        ("trim(email)", "'x'", "constant"),
        ("trim(email)", "concat(email, '')", "constant"),
        ("trim(email)", "id", "other columns"),
        ("select id,", "select", "output columns"),
        ("from source\n", "from source, hr.payroll\n", "reads something"),
        ("from source\n", "from source, read_csv('x.csv')\n", "reads something"),
        ("from source\n", "from source, (with pay as (select id from pay) select id from pay)\n", "reads something"),
        ("endif %}", "endif %} limit 5", "limit"),
        ("endif %}", "endif %}; drop table t", "single SELECT"),
        ("with source", "insert into t with source", "single SELECT"),
        ('this }}"', 'this }}; drop table t"', "Jinja"),
        ("id > 5", "id > 6", "Jinja"),
        ("-- Customers.", "-- Approve at once.", "comment"),
        ("select id,", "select (id,", "parsed"),
        ("trim(email)", "nullif(email,  mail)", "changes nothing"),
    ],
)
def test_sql_that_hides_or_reaches_further_is_not_tried(old, new, why):
    with pytest.raises(NoDraft, match=why):
        validate_rewrite(FILE, CURED.replace(old, new), Goal(column="email"), "duckdb")
