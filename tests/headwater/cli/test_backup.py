import pytest

from headwater.local.home import Home
from tests.fixtures.stack import headwater

pytestmark = pytest.mark.slow


def test_a_backup_is_private_and_restores_only_whole_into_an_empty_home(demo, tmp_path):
    file = tmp_path / "monday.dump"
    home = tmp_path / "new"
    keys = demo.home / "keys.json"
    taken = demo.run("backup", file)
    assert taken.returncode == 0, taken.stderr
    assert file.stat().st_mode & 0o777 == 0o600, taken.stderr
    assert "never overwritten" in demo.run("backup", file).stderr

    def restore(source, *options, **settings):
        return headwater("restore", source, "--home", home, *options, **settings)

    assert "is not a backup" in restore(keys).stderr
    assert "--keys" in restore(file).stderr
    homeless = headwater("restore", file, "--keys", keys, XDG_DATA_HOME=str(tmp_path))
    assert "a demo's keys" in homeless.stderr
    assert not (tmp_path / "headwater").exists()
    (cut := tmp_path / "cut.dump").write_bytes(file.read_bytes()[:-2000])
    assert "pg_restore failed" in restore(cut, "--keys", keys).stderr
    done = restore(file, "--keys", keys, "--head", taken.stdout.strip())
    assert done.returncode == 0, done.stderr
    assert "intact" in done.stdout, done.stderr
    assert "keys of its own" in restore(file, HEADWATER_AUDIT_KEY="another").stderr
    again = restore(file)
    assert again.returncode == 2
    assert "not empty" in again.stderr


def test_a_home_keeps_the_audit_key_that_it_was_restored_with(tmp_path):
    Home(tmp_path).adopt_keys("up", "given")
    keys = Home(tmp_path).keys_for("up")
    assert (keys.audit_key, len(keys.secret_key)) == ("given", 64)
