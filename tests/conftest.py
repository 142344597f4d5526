from tests.fixtures.environment import isolate

isolate()

pytest_plugins = [
    "tests.fixtures.services",
    "tests.fixtures.stack",
    "tests.fixtures.catalog",
    "tests.fixtures.people",
    "tests.fixtures.desk",
    "tests.fixtures.pagerduty",
]
