import subprocess
import sys


def test_help_loads_neither_django_nor_datahubs_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "headwater", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "diagnose" in done.stdout
    assert "click" in loaded
    assert not loaded & {"django", "datahub", "celery"}
