import pytest
from click.testing import CliRunner

from headwater.cli import COMMANDS, headwater


# Django's own parser answers for `manage`.
@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"manage"}))
def test_every_listed_command_loads(name):
    shown = CliRunner().invoke(headwater, [name, "--help"])
    assert shown.exit_code == 0
    assert f"headwater {name}" in shown.output
