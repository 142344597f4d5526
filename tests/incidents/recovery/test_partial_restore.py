"""A restore replaces the bad rows, and keeps the good ones that were written since its snapshot."""

import msgspec
import pytest
from msgspec.structs import replace

from incidents.policy import load_policy
from incidents.policy.snapshots import snapshot_store
from incidents.recovery.effects import restore as adapter
from incidents.recovery.plans.damage import Damage
from lineage.core.times import DAY, HOUR, parse_time
from tests.incidents.recovery.conftest import card, table

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

SECOND = parse_time("2026-03-02")
ON_THE_SECOND = {"days": ("2026-03-02",), "loaded_by": SECOND + 9 * DAY}
AMOUNTS = Damage(columns=("amount",), **ON_THE_SECOND)


class Orders:
    """Order 10 is of 1 March, and 20 and 21 of the 2nd. The snapshot was taken after the 2nd was loaded."""

    def __init__(self, site, warehouse, worker, key="id"):
        self.site = site
        self.sql = warehouse.sql
        self.worker = worker
        self.asset = table("orders", warehouse.platform)
        site.allow({"name": "restore", "assets": ["*"], "restore": {"url": warehouse.write_url}})
        self.sql(f"CREATE TABLE orders ({key} int, amount int, status text, ordered_at timestamptz)")
        self.load(10)
        self.early = site.snapshot("orders", at=SECOND - HOUR)
        self.load(20, 21)
        self.good = site.snapshot("orders", at=SECOND + DAY + HOUR)

    def load(self, *numbers, amount=5):
        for number in numbers:
            self.sql(f"INSERT INTO orders VALUES ({number}, {amount}, 'new', '2026-03-0{number // 10} 23:30+00')")

    def plan(self, damage, before=SECOND):
        return self.site.recovery(self.asset, before=before, damage=damage)

    def approved(self, damage, before=SECOND):
        found = self.plan(damage, before)
        assert found.changes, found.notes
        return self.worker.approved(changes=found.changes)

    def restore(self, damage, before=SECOND):
        effect = self.worker.run(self.approved(damage, before))
        assert (effect.state, effect.error) == ("applied", "")
        return effect

    @property
    def rows(self):
        return sorted(row[:3] for row in self.sql("SELECT orders.* FROM orders WHERE ordered_at IS NOT NULL"))


@pytest.fixture
def orders(site, warehouse, worker):
    return Orders(site, warehouse, worker)


def new(*numbers):
    return [(number, 5, "new") for number in numbers]


def test_a_bad_day_comes_from_the_last_snapshot_before_its_load_and_later_writes_stay(site, orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    site.snapshot("orders", at=SECOND + 2 * DAY)
    orders.sql("UPDATE orders SET amount = 6 WHERE id = 10; UPDATE orders SET status = 'paid' WHERE id = 21")
    orders.load(30)
    plan = orders.approved(AMOUNTS)
    orders.load(40)

    effect = orders.worker.run(plan)

    assert (effect.state, effect.content["snapshot"]) == ("applied", orders.good.id)
    assert orders.rows == [(10, 6, "new"), *new(20), (21, 5, "paid"), *new(30, 40)]
    assert "on 2026-03-02 (UTC, by <code>ordered_at</code>)" in card(effect)


def test_a_bad_load_that_no_snapshot_has_a_good_version_of_stays_and_is_left_to_reload(site, orders):
    orders.load(30, 31, amount=500)
    site.snapshot("orders", at=SECOND + 2 * DAY + HOUR)
    orders.load(40)
    found = orders.plan(replace(AMOUNTS, days=("2026-03-03",)), before=SECOND + DAY)
    assert found.changes == ()
    assert f"Snapshot {orders.good.id} can repair none of its rows. It leaves 2 rows that may be bad" in found.notes[0]
    assert found.notes[0].endswith("Load 2026-03-03 (UTC) again.")


def test_only_a_step_that_loads_the_table_again_lets_the_rebuilds_go_on(site, warehouse, orders):
    def step(name, table_name):
        return {"name": name, "assets": [table_name], "backfill": True, "command": {"arguments": ["true"]}}

    restore = {"name": "restore", "assets": ["orders"], "restore": {"url": warehouse.write_url}}
    site.allow(restore, step("too early", "sales"), step("reload", "orders"), step("rebuild", "sales"))
    orders.load(50, amount=500)
    damage = replace(AMOUNTS, days=("2026-03-05",))
    found = site.recovery(orders.asset, table("sales"), before=SECOND + 2 * DAY, damage=damage)
    planned = [(change.content.step, str(change.content.period.end)) for change in found.changes]
    assert planned == [("reload", "2026-03-06"), ("rebuild", "2026-03-06")]


def test_nulls_are_mended_where_the_snapshot_can_and_every_other_row_of_the_day_stays(orders):
    orders.load(22, 23, 24)
    orders.sql("UPDATE orders SET amount = NULL WHERE id IN (20, 22)")
    effect = orders.restore(replace(AMOUNTS, symptom="null"))
    assert orders.rows == [*new(10, 20, 21), (22, None, "new"), *new(23, 24)]
    assert "It leaves 1 row that may be bad" in card(effect)
    assert "Load 2026-03-02 (UTC) again" in card(effect)
    assert effect.run.rebuilds == []


def test_a_status_that_moved_on_stays_when_the_amount_of_its_row_is_put_back(orders):
    orders.sql("UPDATE orders SET amount = 500, status = 'paid' WHERE id = 20")
    effect = orders.restore(AMOUNTS)
    assert orders.rows == [*new(10), (20, 5, "paid"), *new(21)]
    assert (effect.content["left_to_reload"], len(effect.run.rebuilds)) == ("", 1)


def test_a_true_change_of_the_bad_column_is_not_undone(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20; UPDATE orders SET amount = 7 WHERE id = 21")
    orders.restore(AMOUNTS)
    assert orders.rows == [*new(10, 20), (21, 7, "new")]


def test_a_change_that_passes_the_declared_check_is_not_undone(site, orders):
    site.path.write_text(
        site.path.read_text() + "assets: [{match: orders, checks: [{column: amount, range: {min: 0}}]}]"
    )
    orders.sql("UPDATE orders SET amount = -5 WHERE id = 20; UPDATE orders SET amount = 7 WHERE id = 21")
    orders.restore(Damage(columns=("amount",)), before=SECOND + 2 * DAY)
    assert orders.rows == [*new(10, 20), (21, 7, "new")]


@pytest.mark.parametrize("seen", ["since the snapshot", "between snapshots"])
def test_a_column_that_moves_is_not_given_a_value_that_may_be_out_of_date(site, orders, seen):
    orders.sql("UPDATE orders SET status = 'paid' WHERE id = 21")
    if seen == "between snapshots":
        site.snapshot("orders", at=SECOND + 2 * DAY)
    orders.sql("UPDATE orders SET status = NULL WHERE id = 20")
    found = orders.plan(Damage(columns=("status",), symptom="null", **ON_THE_SECOND))
    assert found.changes == ()
    assert "Sound rows change in status too" in found.notes[0]


def test_a_renamed_category_goes_back_only_where_the_snapshot_has_its_old_name(orders):
    orders.sql("UPDATE orders SET status = 'paid' WHERE id = 10; UPDATE orders SET status = 'open' WHERE id = 20")
    orders.sql("UPDATE orders SET status = 'settled' WHERE id = 21")
    renames = {"open": "new", "settled": "paid"}
    orders.restore(Damage(columns=("status",), symptom="new_value", replaces=renames, **ON_THE_SECOND))
    assert orders.rows == [(10, 5, "paid"), *new(20), (21, 5, "settled")]


def test_with_no_column_known_to_be_bad_only_plainly_spoilt_values_go_back(orders):
    orders.sql("UPDATE orders SET amount = 500, status = 'paid' WHERE id = 20; DELETE FROM orders WHERE id = 10")
    orders.sql("UPDATE orders SET amount = 6 WHERE id = 21")
    orders.restore(Damage(), before=SECOND + 2 * DAY)
    assert orders.rows == [*new(10), (20, 5, "paid"), (21, 6, "new")]


def test_rows_that_the_team_has_repaired_do_not_get_their_bad_values_back(site, orders):
    orders.load(30, 31, amount=500)
    site.snapshot("orders", at=SECOND + 2 * DAY + HOUR)
    orders.sql("UPDATE orders SET amount = 5 WHERE id = 30")
    assert orders.plan(replace(AMOUNTS, days=("2026-03-03",)), before=SECOND + DAY).changes == ()


def test_a_spoilt_key_is_put_back_by_the_other_columns_of_its_row(orders):
    orders.sql("UPDATE orders SET id = 9010 WHERE id = 10")
    orders.load(30)
    orders.restore(Damage(columns=("id",), symptom="new_value"), before=SECOND + 2 * DAY)
    assert orders.rows == new(10, 20, 21, 30)


def test_every_fault_of_a_table_is_restored_each_from_its_own_snapshot(site, orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    orders.load(20, amount=500)
    orders.load(30, 31)
    later = site.snapshot("orders", at=SECOND + 2 * DAY + HOUR)
    orders.sql("DELETE FROM orders WHERE id = 30")
    lost = Damage(fault="missing", **{**ON_THE_SECOND, "days": ("2026-03-03",)})
    effect = orders.restore([AMOUNTS, lost, Damage(fault="duplicates", key=("id",), **ON_THE_SECOND)])
    assert orders.rows == new(10, 20, 21, 30, 31)
    assert later.id in card(effect)
    assert orders.good.id in card(effect)


def test_a_fault_with_no_snapshot_does_not_stop_the_repair_of_another(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    effect = orders.restore([AMOUNTS, Damage(columns=("status",))], before=SECOND - DAY)
    assert orders.rows == new(10, 20, 21)
    assert "Another of its faults cannot be restored. It has no snapshot" in effect.content["left_to_reload"]


def test_days_that_are_those_of_a_parent_table_do_not_limit_which_copies_go(orders):
    orders.load(20, 30, 30)
    query = "SELECT id FROM orders WHERE id IN (\n  SELECT order_id FROM baskets WHERE day = '2026-03-02')"
    orders.restore(Damage(fault="duplicates", key=("id",), rows_sql=query, **ON_THE_SECOND))
    assert orders.rows == new(10, 20, 21, 30)


def test_an_older_cause_of_the_recall_does_not_force_an_older_snapshot_on_this_one(orders):
    orders.sql("DELETE FROM orders WHERE id = 20")
    orders.restore(Damage(fault="missing", last_good=SECOND + 2 * DAY), before=SECOND - DAY)
    assert orders.rows == new(10, 20, 21)


def test_a_generated_column_follows_the_value_that_was_put_back(site, warehouse, worker):
    orders = Orders(site, warehouse, worker)
    stored = "STORED" if warehouse.platform == "postgres" else ""
    orders.sql(f"CREATE TABLE fees (id int, amount int, twice int GENERATED ALWAYS AS (amount * 2) {stored})")
    orders.sql("INSERT INTO fees (id, amount) VALUES (1, 5)")
    site.snapshot("fees", at=SECOND - HOUR)
    orders.sql("UPDATE fees SET amount = 500")
    orders.asset = table("fees", warehouse.platform)
    orders.restore(Damage(columns=("amount",)))
    assert orders.sql("SELECT * FROM fees") == [(1, 5, 10)]


def test_a_last_good_time_that_a_person_gave_is_not_second_guessed(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    found = orders.plan(replace(AMOUNTS, loaded_by=None))
    assert f"Snapshot {orders.early.id} can repair none of its rows" in found.notes[0]


def test_without_days_only_keys_whose_bad_column_changed_go_back(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20; UPDATE orders SET status = 'paid' WHERE id = 21")
    orders.sql("DELETE FROM orders WHERE id = 10")
    orders.load(22)
    orders.restore(Damage(columns=("AMOUNT",)), before=SECOND + 2 * DAY)
    assert orders.rows == [*new(20), (21, 5, "paid"), *new(22)]


def test_a_doubled_load_loses_only_its_surplus_copies(site, orders):
    orders.load(20, 21, 22, 22, 23, 30)
    site.snapshot("orders", at=SECOND + 2 * DAY)
    effect = orders.restore(Damage(fault="duplicates", key=("id",), **ON_THE_SECOND))
    assert (effect.content["snapshot"], orders.rows) == (orders.good.id, new(10, 20, 21, 22, 23, 30))


def test_copies_with_no_days_are_discarded_by_the_last_snapshot_without_them(site, orders):
    orders.load(10, 20)
    site.snapshot("orders", at=SECOND + 2 * DAY)
    effect = orders.restore(Damage(fault="duplicates", key=("id",), loaded_by=SECOND + 9 * DAY), before=SECOND - DAY)
    assert (effect.content["snapshot"], orders.rows) == (orders.good.id, new(10, 20, 21))


def test_copies_that_differ_are_not_chosen_between(orders):
    orders.load(22)
    orders.load(22, amount=6)
    found = orders.plan(Damage(fault="duplicates", key=("id",), **ON_THE_SECOND))
    assert found.changes == ()
    assert "It leaves 2 rows" in found.notes[0]


def test_a_newer_version_of_a_row_is_not_taken_for_a_copy(orders):
    orders.load(20, amount=6)
    orders.load(21)
    orders.restore(Damage(fault="duplicates", key=("id",), **ON_THE_SECOND))
    assert orders.rows == [*new(10, 20), (20, 6, "new"), *new(21)]


def test_a_copy_under_a_new_id_goes_only_if_the_snapshot_shows_the_original(site, orders):
    orders.sql("DELETE FROM orders WHERE id = 21")
    site.snapshot("orders", at=SECOND + 2 * DAY)
    orders.load(22)
    orders.load(23, 24, amount=6)
    orders.restore(Damage(fault="duplicates", key=("amount", "ordered_at"), **ON_THE_SECOND))
    assert orders.rows == [*new(10, 20), (23, 6, "new"), (24, 6, "new")]


def test_new_repeats_stay_in_a_table_whose_sound_rows_repeat(site, orders):
    orders.load(10)
    site.snapshot("orders", at=SECOND + 2 * DAY)
    orders.load(20, 22, 22)
    orders.restore(Damage(fault="duplicates", key=("id",), **ON_THE_SECOND))
    assert orders.rows == new(10, 10, 20, 21, 22, 22)


def test_missing_rows_come_back_and_nothing_is_discarded(site, orders):
    orders.sql("DELETE FROM orders WHERE id = 20")
    site.snapshot("orders", at=SECOND + 2 * DAY)
    orders.sql("UPDATE orders SET status = 'paid' WHERE id = 21")
    orders.load(22)
    orders.restore(Damage(fault="missing", **ON_THE_SECOND))
    assert orders.rows == [*new(10, 20), (21, 5, "paid"), *new(22)]


def test_rows_that_were_shifted_to_another_day_are_not_doubled(orders):
    orders.sql("UPDATE orders SET ordered_at = ordered_at + INTERVAL '5 hours' WHERE id = 20")
    orders.load(30)
    orders.restore(Damage(columns=("ordered_at",), **ON_THE_SECOND))
    assert orders.rows == new(10, 20, 21, 30)
    assert orders.sql("SELECT count(DISTINCT ordered_at) FROM orders WHERE id IN (20, 21)") == [(1,)]


def test_good_rows_of_a_bad_day_stay_if_they_are_outside_the_bad_segment(orders):
    orders.load(22, 23)
    orders.sql("UPDATE orders SET amount = 500, status = 'it''s\\web' WHERE id = 23")
    segment = {"status": "it's\\web"}
    orders.sql("UPDATE orders SET amount = 500, status = 'it''s\\web' WHERE id = 20")
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 21")
    effect = orders.restore(replace(AMOUNTS, segment=segment))
    assert orders.rows == [*new(10), (20, 5, "it's\\web"), (21, 500, "new"), *new(22), (23, 500, "it's\\web")]
    assert "It leaves 2 rows" in effect.content["left_to_reload"]


def test_without_a_key_rows_are_paired_by_their_other_columns(site, warehouse, worker):
    orders = Orders(site, warehouse, worker, key="weight")
    orders.sql("UPDATE orders SET amount = 500 WHERE weight = 20; UPDATE orders SET status = 'paid' WHERE weight = 21")
    orders.load(22, 30, 30)
    orders.restore(AMOUNTS)
    assert orders.rows == [*new(10, 20), (21, 5, "paid"), *new(22, 30, 30)]


def test_without_a_key_an_updated_row_is_not_brought_back_as_a_lost_one(site, warehouse, worker):
    orders = Orders(site, warehouse, worker, key="weight")
    orders.sql("DELETE FROM orders WHERE weight = 10; UPDATE orders SET status = 'paid' WHERE weight = 21")
    orders.restore(Damage(fault="missing"), before=SECOND + 2 * DAY)
    assert orders.rows == [*new(10, 20), (21, 5, "paid")]


def test_new_rows_that_cannot_be_told_apart_are_not_discarded(orders):
    orders.load(30, amount=500)
    orders.load(31)
    found = orders.plan(Damage(columns=("amount",)), before=SECOND + 2 * DAY)
    assert found.changes == ()
    assert "does not show which of its rows are bad" in found.notes[0]


def test_a_declared_check_finds_the_day_of_a_bad_load_and_all_of_that_load_is_left_to_reload(site, orders):
    rule = "assets: [{match: orders, checks: [{column: amount, sql: amount % 1000 < 100}]}]\n"
    site.path.write_text(site.path.read_text() + rule)
    orders.load(30, amount=500)
    orders.load(31, amount=50)
    orders.load(40)
    (note,) = orders.plan(Damage(columns=("amount",)), before=SECOND + 2 * DAY).notes
    assert "It leaves 2 rows" in note
    assert "Load 2026-03-03 (UTC) again" in note


def test_a_load_straight_after_the_commit_does_not_fail_the_restore(orders, monkeypatch):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    record = adapter._record
    monkeypatch.setattr(adapter, "_record", lambda *arguments: (orders.load(30), record(*arguments)))
    orders.restore(AMOUNTS)
    assert orders.rows == new(10, 20, 21, 30)


def test_a_row_deleted_after_approval_is_not_brought_back_unasked(orders):
    orders.sql("DELETE FROM orders WHERE id = 20")
    plan = orders.approved(Damage(fault="missing", **ON_THE_SECOND))
    orders.sql("DELETE FROM orders WHERE id = 21")
    assert "It would now bring back 2 rows, and the approval was for 1." in orders.worker.run(plan).error
    assert orders.rows == new(10)


def test_a_refusal_says_that_a_row_was_updated_when_the_count_is_the_same(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    plan = orders.approved(AMOUNTS)
    orders.sql("UPDATE orders SET status = 'paid' WHERE id = 20")
    assert "It would still discard 1 row, but at least one was updated since" in orders.worker.run(plan).error
    assert orders.rows == [*new(10), (20, 500, "paid"), *new(21)]


@pytest.mark.parametrize("loads", [2, 3])
def test_without_a_key_true_identical_rows_survive_a_day_that_was_loaded_again(site, warehouse, worker, loads):
    orders = Orders(site, warehouse, worker, key="weight")
    orders.load(*[30, 31, 32, 32] * loads)
    orders.load(40, 40)
    effect = orders.restore(Damage(fault="duplicates", days=("2026-03-03",)), before=SECOND + 2 * DAY)
    assert orders.rows == new(10, 20, 21, 30, 31, 32, 32, 40, 40)
    assert effect.content["left_to_reload"] == ""
    assert "identical rows may be true ones" in card(effect)


def test_without_a_key_a_day_that_was_doubled_in_part_loses_only_copies_of_saved_rows(site, warehouse, worker):
    orders = Orders(site, warehouse, worker, key="weight")
    orders.load(20, 22, 22, 23)
    effect = orders.restore(Damage(fault="duplicates", **ON_THE_SECOND))
    assert orders.rows == new(10, 20, 21, 22, 22, 23)
    assert "may all be true ones. Load 2026-03-02 (UTC) again." in effect.content["left_to_reload"]


def test_without_a_key_the_only_row_of_a_day_is_at_most_halved(site, warehouse, worker):
    orders = Orders(site, warehouse, worker, key="weight")
    orders.load(30, 30, 30, 30)
    orders.restore(Damage(fault="duplicates", days=("2026-03-03",)), before=SECOND + 2 * DAY)
    assert orders.rows == new(10, 20, 21, 30, 30)


@pytest.mark.parametrize("key", ["id", "weight"])
def test_the_rows_of_an_erased_customer_do_not_come_back_with_a_lost_day(site, warehouse, worker, key):
    orders = Orders(site, warehouse, worker, key=key)
    orders.load(11, 12, 22)
    orders.sql("ALTER TABLE orders ADD COLUMN customer_id int")
    orders.sql(f"UPDATE orders SET customer_id = {key} % 10")
    orders.sql(f"UPDATE orders SET customer_id = 0 WHERE {key} = 12")
    site.snapshot("orders", at=SECOND + 2 * DAY)
    # Customer 1 is erased. Customer 0 only has one order removed, and customer 2 has none on other days.
    orders.sql(f"DELETE FROM orders WHERE customer_id = 1 OR {key} = 12")
    orders.sql(f"DELETE FROM orders WHERE {key} >= 20")
    effect = orders.restore(Damage(fault="missing", **ON_THE_SECOND))
    assert orders.rows == new(10, 20, 22)
    left = effect.content["left_to_reload"]
    assert left.startswith(f"It does not bring back {'3 rows' if key == 'id' else '1 row'} that may have been deleted")
    assert "2026-03-01" not in left


def test_a_plan_stored_without_a_scope_replaces_the_whole_table_as_was_approved(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    (change,) = orders.plan(AMOUNTS).changes
    stored = msgspec.to_builtins(change.content)
    del stored["scope"], stored["brought_back_checksum"]
    effect = orders.worker.run(orders.worker.approved(changes=(replace(change, content=stored),)))
    assert (effect.state, orders.rows) == ("applied", new(10, 20, 21))
    assert "The whole table" in card(effect)


def test_a_plan_of_an_earlier_release_that_would_discard_good_rows_is_refused(orders):
    orders.sql("UPDATE orders SET amount = 500 WHERE id = 20")
    orders.load(22)
    (change,) = orders.plan(AMOUNTS).changes
    stored = msgspec.to_builtins(change.content)
    del stored["further"], stored["left_to_reload"]
    for added in ("symptom", "moving", "replaces", "new_ids", "has_row_ids"):
        del stored["scope"][added]
    stored.update(rows_discarded=2, discarded_checksum="0" * 64)
    effect = orders.worker.run(orders.worker.approved(changes=(replace(change, content=stored),)))
    assert effect.error.endswith("Plan again.")
    assert "Rows written since" in card(effect)
    assert orders.rows == [*new(10), (20, 500, "new"), *new(21, 22)]


def test_pruning_keeps_what_a_restore_within_the_retention_needs(site, duck, worker):
    orders = Orders(site, duck, worker)
    pinned = site.snapshot("orders", at=SECOND - DAY)
    recent = site.snapshot("orders", at=SECOND + 5 * DAY)
    store = snapshot_store(load_policy())
    assert store.prune(before=SECOND + 3 * DAY, keep={pinned.id}) == [orders.early.id]
    assert [path.stem for path in store.manifests()] == [pinned.id, orders.good.id, recent.id]
    assert not list(site.folder.rglob(f"{orders.early.id}*"))
