import pytest

from lineage.gateways.backups.corruption import is_corrupted_form


@pytest.mark.parametrize(
    ("value", "saved", "expected"),
    [
        ("14280.00", "142.80", True),
        ("1.43", "142.80", True),
        ("0.30000000000000004", "30.0", True),
        ("-5", "5", True),
        ("50", "5", False),
        ("15", "1.5", False),
        ("0", "5", False),
        (None, "5", False),
        ("nan", "5", False),
        ("PAID ", "paid", True),
        ("settled", "paid", True),
        ("settled", "new", False),
        ("2026-03-03 04:30:00+00", "2026-03-02 23:30:00+00", True),
        ("2026-03-03 04:31:00+00", "2026-03-02 23:30:00+00", False),
        ("2036-03-02", "2026-03-02", True),
        ("2026-03-03", "2026-03-02", False),
    ],
)
def test_a_value_is_plainly_spoilt_only_if_it_follows_from_the_saved_one(value, saved, expected):
    assert is_corrupted_form(value, saved, {"settled": "paid"}) is expected
