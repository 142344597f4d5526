from tests.headwater.cli.conftest import pipeline  # noqa: F401
