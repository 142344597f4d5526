"""The rubric, and what to fix first."""

import random

from msgspec.structs import replace

from evaluation.estate.records import dataset_urn
from lineage.core.observations import Held
from lineage.core.snapshot import Asset, Edge, Governance, Trouble, make_snapshot
from lineage.trust.engine import grade
from lineage.trust.policy import TrustPolicy

ROOT = dataset_urn("root")


def chain(*faults, root="", edges=()):
    """A parent for each word. Its letters: `u` unowned, `s` sensitive, `d` undescribed, `i` incident, `h` held."""
    words = {ROOT: root} | {dataset_urn(f"t{number}"): word for number, word in enumerate(faults)}
    snapshot = make_snapshot(
        root=ROOT,
        at=0,
        assets=[Asset(urn, owners=() if "u" in word else ("urn:li:corpuser:ana",)) for urn, word in words.items()],
        edges=[*(Edge(urn, ROOT) for urn in words if urn != ROOT), *edges],
    )
    governance = tuple(
        Governance(
            urn,
            described="d" not in word,
            sensitive=(("", "PII"),) * ("s" in word),
            troubles=(Trouble("urn:li:incident:1", "Late", 0),) * ("i" in word),
        )
        for urn, word in words.items()
    )
    holds = tuple(Held(urn, 7, 0) for urn, word in words.items() if "h" in word)
    return grade(replace(snapshot, governance=governance, holds=holds), TrustPolicy())


def penalties(trust):
    return {one.check: one.penalty for one in trust.findings}


def test_deductions_are_capped_rounded_down_and_floored():
    worst = chain(*["usdi"] * 12, root="s")
    expected = {"sensitive_unowned": 40, "ownership": 20, "documentation": 15, "unhealthy": 25, "no_steward": 10}
    assert (worst.score, worst.grade, penalties(worst)) == (0, "F", expected)
    assert len(worst.findings[0].evidence) == 12
    assert penalties(chain("ud", "", "")) == {"ownership": 6, "documentation": 5}


def test_each_letter_starts_at_its_threshold():
    lines = chain("u", ""), chain("d", root="s"), chain(*["us"] * 5), chain(*["us"] * 10)
    assert [(one.score, one.grade) for one in lines] == [(90, "A"), (75, "B"), (60, "C"), (40, "D")]
    below = chain("ud", *["u"] * 4, *[""] * 5), chain("us", "u", "u", "u", "u", "ud")
    below += chain("usd", *["us"] * 4, *["u"] * 4), chain("usd", *["us"] * 9)
    assert [(one.score, one.grade) for one in below] == [(89, "B"), (74, "C"), (59, "D"), (39, "F")]


def test_an_unhealthy_asset_costs_once_and_caps_the_letter_but_not_the_score():
    trust = chain("", root="ih")
    assert (trust.score, trust.grade, trust.capped, trust.unverified) == (92, "D", True, False)
    assert [item.source for item in trust.findings[0].evidence] == ["incidentInfo", "holds"]


def test_an_asset_is_not_its_own_lineage():
    alone = chain(edges=[Edge(ROOT, ROOT)])
    assert (alone.score, alone.upstream, alone.unverified) == (80, 0, True)
    assert chain("", root="u", edges=[Edge(ROOT, dataset_urn("t0"))]).score == 100


def test_a_better_letter_comes_before_more_points():
    first, second = chain("ui", "u").fix_first
    assert (first.gain, first.grade, second.gain, second.grade) == (8, "B", 20, "A")


def test_a_gain_counts_the_floor_and_the_rounding():
    assert chain(*["usdi"] * 12, root="s").fix_first[0].gain == 50
    [owners] = chain(*["u"] * 50, *[""] * 50).fix_first
    assert (owners.gain, owners.needed, len(owners.assets)) == (10, 46, 50)
    assert "any 46 of 50 upstream assets" in owners.action


def test_doing_what_it_says_gives_the_score_that_it_says():
    chance = random.Random(1)
    for _ in range(150):
        odds = {letter: chance.random() ** 2 for letter in "usdi"}
        words = ["".join(one for one in odds if chance.random() < odds[one]) for _ in range(chance.randint(1, 30))]
        for fix in chain(*words).fix_first[:1]:
            letter = {"Give": "u", "Describe": "d", "Clear": "i"}[fix.action.split()[0]]

            def after(count, words=words, fix=fix, letter=letter):
                mended = fix.assets[:count]
                trust = chain(
                    *(w.replace(letter, "") if dataset_urn(f"t{n}") in mended else w for n, w in enumerate(words))
                )
                return trust.score, trust.grade

            assert after(fix.needed) == (fix.score, fix.grade) != after(fix.needed - 1)
            if fix.for_next_letter:
                assert after(fix.for_next_letter)[1] < after(fix.for_next_letter - 1)[1] == after(0)[1]
