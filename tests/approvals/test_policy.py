from datetime import timedelta

import msgspec
import pytest

from approvals.policy import ApprovalsPolicy, Kind, Terms


def load(section):
    return msgspec.convert(section, ApprovalsPolicy)


def test_each_kind_needs_one_holder_of_its_role_within_a_day():
    roles = {
        "catalog-approver": ["publish", "contain", "close"],
        "code-approver": ["pull_request"],
        "recovery-approver": ["recover", "waiver"],
        "ml-approver": ["rollback", "baseline"],
    }
    expected = {kind: Terms({role: 1}, timedelta(hours=24)) for role, kinds in roles.items() for kind in kinds}
    assert {kind: load({}).terms(kind) for kind in Kind} == expected
    assert load({}).terms(Kind.WAIVER, ml=True).approvers == {"ml-approver": 1}


@pytest.mark.parametrize(
    ("domains", "approvers", "hours"),
    [
        ([], {"catalog-approver": 2}, 24),
        (["unlisted"], {"catalog-approver": 2}, 24),
        (["lab"], {"catalog-approver": 1}, 48),
        (["lab", ""], {"catalog-approver": 2}, 24),
        (["lab", "ml"], {"catalog-approver": 1, "ml-approver": 2}, 4),
    ],
)
def test_the_strictest_of_several_domains_wins(domains, approvers, hours):
    lab = {"approvers": 1, "expiry": "P2D"}
    ml = {"role": "ml-approver", "expiry": "PT4H"}
    policy = load({"publish": {"approvers": 2}, "domains": {"lab": {"publish": lab}, "ml": {"publish": ml}}})
    assert policy.terms(Kind.PUBLISH, domains) == Terms(approvers, timedelta(hours=hours))


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"role": "admin"}, "role"),
        ({"approvers": 0}, "approvers"),
        ({"expiry": "PT0S"}, "expiry"),
        ({"expiry": "P999999D"}, "expiry"),
        ({"auto_approve": True}, "unknown field"),
    ],
)
def test_a_rule_that_would_weaken_approval_is_invalid(rule, complaint):
    for section in ({"publish": rule}, {"domains": {"lab": {"publish": rule}}}):
        with pytest.raises(msgspec.ValidationError, match=complaint):
            load(section)


def test_every_key_is_described_in_the_json_schema():
    definitions = msgspec.json.schema(ApprovalsPolicy)["$defs"]
    assert set(definitions) == {"ApprovalsPolicy", "Rules", "Rule"}
    assert all(key["description"] for each in definitions.values() for key in each["properties"].values())
