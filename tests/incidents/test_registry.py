"""Every effect, kind of plan, event and alert source is declared in full, and is listed in the registry."""

import ast
import re
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

import incidents
from approvals.handlers import BatchHandler, Handler
from approvals.models import EffectState, PlanState, Verdict
from approvals.policy import ApprovalsPolicy, Kind
from incidents.core.effects.context import SendContext
from incidents.core.effects.execution import build_handlers
from incidents.core.views.event_words import describe_entry, placeholders
from incidents.events import declare
from incidents.models import Delivery, RecallState, State
from incidents.registry import ALERT_SOURCES, EFFECTS, EVENTS, PLAN_KINDS

ROOT = Path(incidents.__file__).parent
ACTION = re.compile(r"[a-z]+\.[a-z_]+")


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module of `incidents`, by its dotted name."""
    files = [file for file in ROOT.rglob("*.py") if "migrations" not in file.parts]
    return {
        ".".join(file.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(file.read_text()) for file in files
    }


def calls_in(tree: ast.AST, names: set[str]) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in names:
            yield node


def assigned_with(modules, constructor):
    """The value of every `NAME = constructor(...)` at the top of a module."""
    for module, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(node.value).startswith(f"{constructor}("):
                yield getattr(import_module(module), node.targets[0].id)


def test_every_type_of_effect_is_listed_once(modules):
    declared = []
    for tree in modules.values():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Content") for base in node.bases):
                declared += [node.name for line in node.body if ast.unparse(line).startswith("type = ")]
    assert sorted(declared) == sorted(content.__name__ for content in EFFECTS)
    assert len({content.type for content in EFFECTS}) == len(EFFECTS)


@pytest.mark.parametrize("content", EFFECTS)
def test_an_effect_has_wording(content):
    assert content.wording.planned
    assert content.wording.done
    assert content.wording.detail in ("", *content.__struct_fields__)


def test_every_effect_has_a_handler():
    with closing(SendContext()) as context:
        handlers = build_handlers(context)
    for content in EFFECTS:
        assert isinstance(handlers[content.type], Handler | BatchHandler)


@pytest.mark.parametrize("content", EFFECTS)
def test_a_handler_is_in_a_module_that_only_the_executor_may_import(content):
    # import-linter protects modules named `effects`, and cannot see a dotted path.
    assert "effects" in content.handler.split(".")[:-1]


def test_only_the_executor_follows_the_path_to_a_handler(modules):
    readers = set()
    for module, tree in modules.items():
        if any(isinstance(node, ast.Attribute) and node.attr == "handler" for node in ast.walk(tree)):
            readers.add(module)
    assert readers == {"incidents.core.effects.execution"}


def test_every_kind_of_plan_is_listed_once(modules):
    assert set(assigned_with(modules, "PlanKind")) == set(PLAN_KINDS)
    assert len({(declared.subject_prefix, declared.kind) for declared in PLAN_KINDS}) == len(PLAN_KINDS)


@pytest.mark.parametrize("kind", Kind)
def test_a_kind_of_plan_has_a_declaration_and_a_default_approver(kind):
    assert kind in [declared.kind for declared in PLAN_KINDS]
    assert ApprovalsPolicy().terms(kind).approvers


@pytest.mark.parametrize("declared", PLAN_KINDS, ids=lambda declared: f"{declared.subject_prefix}-{declared.kind}")
def test_a_subject_prefix_is_that_of_its_owners_key(declared):
    assert declared.owner_table(pk=7).key == f"{declared.subject_prefix}:7"


def test_every_alert_source_is_listed_once(modules):
    assert set(assigned_with(modules, "AlertSource")) == set(ALERT_SOURCES)
    assert len({source.name for source in ALERT_SOURCES}) == len(ALERT_SOURCES)


@pytest.mark.parametrize("source", ALERT_SOURCES, ids=lambda source: source.name)
def test_an_alert_sources_name_fits_in_a_delivery(source):
    assert len(source.name) <= Delivery._meta.get_field("source").max_length


def test_the_registry_imports_the_events_of_every_feature(modules):
    imported = {node.names[0].name for node in modules["incidents.registry"].body if isinstance(node, ast.Import)}
    for module, tree in modules.items():
        if "from incidents.events import" in ast.unparse(tree):
            assert module in imported


def recording_functions(modules):
    """`audit.record`, and every function that hands its `action` on to it, directly or not."""
    candidates = []
    for tree in modules.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and "action" in [a.arg for a in node.args.args + node.args.kwonlyargs]:
                candidates.append(node)
    names = {"record"}
    while more := {function.name for function in candidates if any(calls_in(function, names))} - names:
        names |= more
    return names


def test_code_records_only_declared_events(modules):
    """An action that is written out in the call, and not taken from an `events` module, may have no wording."""
    recorders = recording_functions(modules)
    written_out = []
    for module, tree in modules.items():
        for call in calls_in(tree, recorders):
            texts = [str(node.value) for node in ast.walk(call) if isinstance(node, ast.Constant)]
            written_out += [f"{module}: {text}" for text in texts if ACTION.fullmatch(text)]
    assert written_out == []


@pytest.mark.parametrize(
    ("noun", "words"),
    [
        # An incident is opened, resolved and merged under the name of the act, and not of the state.
        ("incident", set(State) - {State.OPEN, State.RESOLVED, State.MERGED}),
        ("recall", set(RecallState) - {RecallState.DETECTED}),
        ("plan", set(PlanState) - {PlanState.PENDING}),
        ("plan", set(Verdict)),
        ("effect", set(EffectState) - {EffectState.PENDING}),
    ],
)
def test_events_that_are_named_after_a_state_are_declared(noun, words):
    assert {f"{noun}.{word}" for word in words} <= set(EVENTS)


def test_every_events_wording_can_be_filled_in():
    for action, event in EVENTS.items():
        values = placeholders(action, {}, 1, 1)
        assert event.text.format(**values)
        if event.variant:
            assert event.variant.text.format(**values)


def test_an_event_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="declared twice"):
        declare("incident.open", "Opened")


def test_an_action_of_another_release_is_shown_by_its_name():
    words = describe_entry("bell.ring_twice", {"reason": "Noon"}, None, None)
    assert words == ("Bell: ring twice", "neutral", "Noon")
