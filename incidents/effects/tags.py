"""Tags, by PATCH, so that other people's survive."""

from approvals.handlers import Skip
from approvals.models import Effect
from incidents.effects.writer import ABSENT, Writer
from incidents.plans.checks import has_tag
from incidents.plans.effects import AddTag, RemoveTag
from incidents.services.publishing import other_claim

# Keyed by tag alone, DataHub would merge the entries of a tag that several sources have attached.
KEYS = {"tags": ["tag", "attribution\u241fsource"]}


def add_tag(writer: Writer, effect: Effect) -> None:
    content = AddTag.of(effect)
    writer.require_present(effect.target)
    if writer.read(content.tag, "tagProperties")[1] == ABSENT:
        writer.put(content.tag, "tagProperties", {"name": content.name, "description": content.description}, ABSENT)
    if not has_tag(writer.catalog, effect.target, content.tag):
        _patch(writer, effect.target, {"op": "add", "path": _path(content.tag), "value": {"": {"tag": content.tag}}})


def remove_tag(writer: Writer, effect: Effect) -> Skip | None:
    tag = RemoveTag.of(effect).tag
    if other := other_claim(effect.plan, effect.target, tag):
        return Skip(f"Incident {other.pk} still needs the tag on this asset.")
    # A patch that removes what is not there is an error.
    if has_tag(writer.catalog, effect.target, tag):
        _patch(writer, effect.target, {"op": "remove", "path": _path(tag)})
    return None


def _path(tag: str) -> str:
    return "/tags/" + tag.replace("~", "~0").replace("/", "~1")


def _patch(writer: Writer, asset: str, operation: dict[str, object]) -> None:
    writer.patch(asset, "globalTags", {"arrayPrimaryKeys": KEYS, "patch": [operation]})
