import pytest

pytest.register_assert_rewrite("tests.lineage.investigation.proofs")
