"""Every GraphQL document that we send, or print for people to send, against DataHub's own schema."""

import inspect
import itertools
import re
import shlex

import graphql
import pytest

from lineage.core import reproduce
from lineage.gateways.datahub import queries
from tests.fixtures.catalog import sdl_dir
from tests.fixtures.environment import ROOT

SENT = {name: text for name, text in vars(queries).items() if name.isupper() and not name.startswith("_")}
SAMPLES = {int: [0], str: ["urn"], reproduce.Figure: list(reproduce.FIGURES)}


def printed():
    for name, show in inspect.getmembers(reproduce, inspect.isfunction):
        samples = [SAMPLES.get(parameter.annotation, ()) for parameter in inspect.signature(show).parameters.values()]
        for arguments in itertools.product(*samples) if name.startswith("show_") else ():
            if (words := shlex.split(show(*arguments)))[:2] == ["datahub", "graphql"]:
                yield f"{name}-{arguments[-1]}", words[-1]


DOCUMENTS = SENT | dict(printed())


@pytest.fixture(scope="module")
def schema():
    if sdl_dir() is None:
        pytest.skip("DATAHUB_SDL_DIR is not set, so DataHub's GraphQL schema is not available")
    text = "\n".join(path.read_text() for path in sorted(sdl_dir().glob("*.graphql")))
    return graphql.build_schema(text, assume_valid=True)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_document_is_valid(schema, name):
    assert graphql.validate(schema, graphql.parse(DOCUMENTS[name])) == []


def test_a_misspelt_field_would_be_noticed(schema):
    assert graphql.validate(schema, graphql.parse(queries.SIGNALS.replace("rowCount", "rowcount")))


def test_documents_are_written_nowhere_else():
    sources = [path for package in ("lineage", "incidents", "headwater") for path in (ROOT / package).rglob("*.py")]
    holders = [
        path.name for path in sources if re.search(r"\b(query|mutation) [A-Z]\w* ?[({]|\.\.\. on ", path.read_text())
    ]
    assert sorted(holders) == ["queries.py", "reproduce.py"]
