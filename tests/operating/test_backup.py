from tests.fixtures.stack import headwater


def test_a_backup_is_private_and_restores_only_whole_into_an_empty_home(demo, tmp_path):
    file, home, keys = tmp_path / "monday.dump", tmp_path / "new", demo.home / "keys.json"
    taken = demo.run("backup", file)
    assert taken.returncode == 0 and file.stat().st_mode & 0o777 == 0o600, taken.stderr
    assert "never overwritten" in demo.run("backup", file).stderr

    def restore(source, *options):
        return headwater("restore", source, "--home", home, *options)

    assert "is not a backup" in restore(keys).stderr and "--keys" in restore(file).stderr
    (cut := tmp_path / "cut.dump").write_bytes(file.read_bytes()[:-2000])
    assert "pg_restore failed" in restore(cut, "--keys", keys).stderr
    done = restore(file, "--keys", keys, "--head", taken.stdout.strip())
    assert done.returncode == 0 and "intact" in done.stdout, done.stderr
    again = restore(file)
    assert again.returncode == 2 and "not empty" in again.stderr
