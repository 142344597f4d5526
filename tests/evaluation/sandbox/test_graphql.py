"""The two ways of executing GraphQL, held against each other and against DataHub's schema."""

import graphql
import msgspec
import pytest

from evaluation.sandbox import Sandbox, SandboxError
from evaluation.sandbox.gql.engine import load_schema
from evaluation.sandbox.gql.kinds import KINDS, POSSIBLE_TYPES
from evaluation.sandbox.gql.schema import TYPES
from tests.evaluation.sandbox.builders import NOW, ask, dataset, incident_info, post, present, record, schema
from tests.evaluation.sandbox.test_signals import assertion, operation, run, usage

ORDERS = dataset("orders")
ARGUMENTS = {
    "lineage": "(input: {direction: UPSTREAM, count: 3})",
    "relationships": "(input: {types: [], direction: INCOMING, count: 3})",
    "relatedDocuments": "(input: {})",
    "usageStats": "(range: ALL)",
}


@pytest.fixture(params=["without the schema", "with the schema"])
def either(request):
    with Sandbox(sdl_dir=request.getfixturevalue("sdl") if request.param == "with the schema" else None) as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    "document",
    [
        "{ me { corpUser { usernme } } }",
        '{ entity(urn: "urn:li:tag:x") { exists } }',
        '{ entity(urn: "urn:li:tag:x") { ... on MLModelDeployment { urn } } }',
        '{ tag(urn: "urn:li:tag:x") { ... on Dataset { urn } } }',
        "{ listUsers(input: {}) { total } }",
        "{ me }",
        "query($unused: String) { me { __typename } }",
        "query($urn: String!) { entityExists(urn: $urn) }",
        "{ me { ...Loop } } fragment Loop on AuthenticatedUser { ...Loop }",
        "query A { __typename } query B { __typename }",
        "subscription { me { __typename } }",
        "{ me {",
        "{ me { corpUser " + "{ properties { manager " * 25 + "{ urn }" + "} }" * 26,
        "{ me { corpUser { " + " ".join(f"a{number}: urn" for number in range(2000)) + "} } }",
        "{ a " * 5000,
    ],
    ids=lambda document: document[:50],
)
def test_an_invalid_or_unserved_document_gets_errors_and_no_data(either, document):
    answer = post(either, document)
    assert answer["errors"][0]["message"]
    assert "data" not in answer


def test_an_argument_that_is_misspelt_or_not_served_is_an_error(either):
    for wrong in ("directon: UPSTREAM", "direction: SIDEWAYS", "direction: UPSTREAM, startTimeMillis: 1"):
        assert "errors" in post(either, f'{{ dataset(urn: "{ORDERS}") {{ lineage(input: {{{wrong}}}) {{ total }} }} }}')


def test_aliases_fragments_directives_and_defaults(either):
    document = """query Named($urn: String! = "urn:li:tag:x", $brief: Boolean!) {
        one: entity(urn: $urn) { __typename ...Label type @skip(if: $brief) ... @include(if: $brief) { urn } }
        many: entities(urns: "urn:li:tag:y") { ... on Dataset { origin } ...Label } }
        fragment Label on Tag { label: name }"""
    assert post(either, document, brief=True)["data"] == {
        "one": {"__typename": "Tag", "label": "x", "urn": "urn:li:tag:x"},
        "many": [{"label": "y"}],
    }
    assert [(request.operation, request.is_write) for request in either.requests] == [("Named", False)]


def test_a_null_in_a_required_field_spreads_to_the_nearest_optional_one(either):
    either.load_records([record("urn:li:incident:x", "incidentInfo", incident_info(ORDERS))])
    search = '{ searchAcrossEntities(input: {query: "*", types: [INCIDENT]}) { searchResults { entity { urn } } } }'
    answer = post(either, search)
    assert answer["data"] == {"searchAcrossEntities": None}
    assert answer["errors"][0]["path"] == ["searchAcrossEntities", "searchResults", 0, "entity"]


def test_a_folder_without_a_schema_is_refused(tmp_path):
    with pytest.raises(SandboxError, match=r"no \.graphql files"):
        Sandbox(sdl_dir=tmp_path)


def unknown_arguments(shape, real):
    while not isinstance(shape, msgspec.inspect.StructType):
        inner = getattr(shape, "item_type", None) or next(iter(getattr(shape, "types", ())), None)
        if inner is None:
            return
        shape = inner
    for field in shape.fields:
        if field.encode_name not in real:
            yield field.encode_name
        else:
            named = graphql.get_named_type(real[field.encode_name].type)
            yield from unknown_arguments(field.type, getattr(named, "fields", {}))


def test_every_field_and_argument_served_is_in_datahubs_schema_with_the_same_type(sdl):
    real = load_schema(sdl)
    wrong = []
    for type_name, served in TYPES.items():
        assert type_name in real.type_map
        for name, field in served.items():
            if (theirs := real.type_map[type_name].fields.get(name)) is None:
                wrong.append(f"{type_name}.{name}")
                continue
            named = graphql.get_named_type(theirs.type)
            if field.type_name != (None if graphql.is_leaf_type(named) else named.name):
                wrong.append(f"{type_name}.{name}: {theirs.type}")
            if "!" in (field.type or "") and field.type != str(theirs.type):
                wrong.append(f"{type_name}.{name}: {theirs.type}")
            extra = unknown_arguments(msgspec.inspect.type_info(field.arguments), theirs.args)
            wrong += [f"{type_name}.{name}({argument})" for argument in extra]
    assert wrong == []
    for name, members in POSSIBLE_TYPES.items():
        assert members == {member.name for member in real.get_possible_types(real.type_map[name])} & set(TYPES)
    assert {enum for _, enum in KINDS.values()} <= set(real.type_map["EntityType"].values)


def everything(type_name, is_root=False):
    """A selection of every served field, down to the URNs of other entities."""
    if type_name == "Entity" or (type_name in POSSIBLE_TYPES["Entity"] and not is_root):
        return "{ __typename urn }"
    parts = [f"... on {member} {everything(member)}" for member in sorted(POSSIBLE_TYPES.get(type_name, ()))]
    for name, field in TYPES[type_name].items():
        arguments = "(direction: OUTGOING)" if (type_name, name) == ("Dataset", "runs") else ARGUMENTS.get(name, "")
        parts.append(f"{name}{arguments * is_root} {everything(field.type_name) if field.type_name else ''}")
    return f"{{ __typename {' '.join(parts)} }}"


def test_both_ways_give_the_same_answer_for_every_field(sdl, test_data, clock):
    model = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
    feature = "urn:li:mlFeature:(shop,spend)"
    records = [
        *assertion("checked", "FAILURE"),
        *run("nightly", NOW, "STARTED"),
        *present("urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,churn,PROD)"),
        operation(1, 1),
        usage(NOW, 3),
        schema(ORDERS, "id"),
        record(ORDERS, "datasetProfile", {"timestampMillis": 1, "fieldProfiles": [{"fieldPath": "id", "min": "1"}]}),
        record("urn:li:incident:x", "incidentInfo", incident_info(ORDERS)),
        record(feature, "mlFeatureProperties", {"sources": [ORDERS]}),
        record(model, "mlModelProperties", {"mlFeatures": [feature], "version": {"versionTag": "3"}}),
    ]
    compared = 0
    with Sandbox(clock=clock) as loose, Sandbox(sdl_dir=sdl, clock=clock) as strict:
        for sandbox in (loose, strict):
            sandbox.load(test_data / "showcase-ecommerce", test_data / "jaffle-shop/broken.json")
            sandbox.load_records(records)
        for name, enum in KINDS.values():
            selection = everything(name, is_root=True)
            hits = f"searchResults {{ entity {{ ... on {name} {selection} }} }}"
            document = f'{{ searchAcrossEntities(input: {{query: "*", types: [{enum}], count: 100}}) {{ {hits} }} }}'
            if name == "Incident":
                document = f'{{ dataset(urn: "{ORDERS}") {{ incidents {{ incidents {selection} }} }} }}'
            answer = ask(strict, document)
            assert ask(loose, document) == answer, name
            compared += len(answer.get("searchResults", ()))
    assert compared > 300
