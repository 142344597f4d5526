import json
from datetime import timedelta

import pytest

from incidents.policy import Policy, load_policy
from lineage.core.errors import InvalidInput
from tests.incidents.policy.policy_schema import PUBLISHED, json_schema

GOOD = """# Zürich
approvals:
  publish: &two
    approvers: 2
    expiry: 1h 30m
  close:
    <<: *two
    approvers: 3
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(text):
        (tmp_path / "headwater.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_policy()

    return write_and_load


def test_the_file_is_optional_unless_it_is_named(load, monkeypatch):
    assert load_policy() == load("# nothing yet\n") == load("signals:\n") == Policy()
    monkeypatch.setenv("HEADWATER_CONFIG", "absent.yaml")
    with pytest.raises(InvalidInput, match=r"absent\.yaml"):
        load_policy()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_however_it_was_saved(load, encoding):
    approvals = load(GOOD.replace("\n", "\r\n").encode(encoding)).approvals
    assert (approvals.publish.approvers, approvals.close.approvers) == (2, 3)
    assert approvals.close.expiry == timedelta(minutes=90)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            "approvals:\n  publish:\n    aprovers: 2",
            "line 3: unknown key 'aprovers' in approvals.publish. Did you mean 'approvers'",
        ),
        ("Signals: {}", "line 1: unknown key 'Signals'. Did you mean 'signals'"),
        ("approvals:\n  publish:\n    approvers: 0", "line 3: approvals.publish.approvers is '0'"),
        ("approvals:\n  publish:\n    role: admin", "line 3: approvals.publish.role is 'admin'; it must be one of"),
        (
            "approvals:\n  publish:\n    expiry: 24",
            "line 3: approvals.publish.expiry is '24'; it must be a length of time",
        ),
        ("limits: {}\nlimits: {}", "line 2: 'limits' is set twice"),
        ("limits:\n\tassets_per_walk: 1", "line 2: this is not valid YAML"),
        ("- limits", "must hold `key: value` lines"),
        ("limits: " + "[" * 500 + "]" * 500, "limit of 100"),
        ("limits: &a {<<: *a}", "must hold"),
        ("# Zürich".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_mistake_is_named_with_its_line(load, text, says):
    with pytest.raises(InvalidInput) as caught:
        load(text)
    assert says in str(caught.value)


def test_aliases_cannot_blow_it_up(load):
    levels = "".join(f"    d{n}: &d{n} {{<<: [{', '.join([f'*d{n - 1}'] * 9)}]}}\n" for n in range(1, 30))
    with pytest.raises(InvalidInput, match="aliases"):
        load(f"approvals:\n  domains:\n    d0: &d0 {{publish: {{}}}}\n{levels}")


def test_the_published_schema_is_current():
    assert json.loads(PUBLISHED.read_text()) == json.loads(json.dumps(json_schema()))
