from importlib.util import find_spec

from tests.fixtures.environment import isolate

isolate()

pytest_plugins = [
    name
    for name in (f"tests.fixtures.{part}" for part in ("services", "stack", "catalog", "people"))
    if find_spec(name)
]
