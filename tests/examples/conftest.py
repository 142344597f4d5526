from tests.cli.conftest import pipeline  # noqa: F401
