"""Tags, by PATCH, so that other people's survive. Each function takes effects that differ only in their targets."""

from collections.abc import Mapping, Sequence

from approvals.handlers import BatchHandler, Skip
from approvals.models import Effect
from approvals.policy import Kind
from incidents.core.effects.context import SendContext
from incidents.integrations.datahub.effects.handlers import datahub_batch_handler
from incidents.integrations.datahub.effects.writer import ABSENT, Writer, pointer
from incidents.integrations.datahub.plans.contents import AddTag, RemoveTag
from incidents.integrations.datahub.plans.read_back import read_tags, tags_added, tags_removed
from incidents.recalls.services.tag_claims import why_keep, why_not_add

# Keyed by tag alone, DataHub would merge the entries of a tag that several sources have attached.
KEYS = {"tags": ["tag", "attribution\u241fsource"]}


def add_tag_handler(context: SendContext) -> BatchHandler:
    return datahub_batch_handler(context, add_tags, tags_added)


def remove_tag_handler(context: SendContext) -> BatchHandler:
    return datahub_batch_handler(context, remove_tags, tags_removed)


def add_tags(writer: Writer, effects: Sequence[Effect]) -> list[Skip | None]:
    content = AddTag.of(effects[0])
    plan = effects[0].plan
    assets = [effect.target for effect in effects]
    skips = {} if effects[0].fallback else why_not_add(plan, assets, content.tag)
    tags = read_tags(writer.catalog, (asset for asset in assets if asset not in skips))
    untagged = []
    for asset, current_tags in tags.items():
        if current_tags is None:
            if plan.kind == Kind.PUBLISH:
                writer.require_present(asset)
            # Writing to a missing asset would create it. It is skipped, because it must not stop a recall.
            skips[asset] = "DataHub does not have this asset."
        elif content.tag not in current_tags:
            untagged.append(asset)
    if untagged:
        _define_if_missing(writer, content)
        operation = {"op": "add", "path": pointer("tags", content.tag), "value": {"": {"tag": content.tag}}}
        _patch(writer, untagged, operation)
    return _outcomes(assets, skips)


def remove_tags(writer: Writer, effects: Sequence[Effect]) -> list[Skip | None]:
    tag = RemoveTag.of(effects[0]).tag
    assets = [effect.target for effect in effects]
    skips = why_keep(effects[0].plan, assets, tag)
    tags = read_tags(writer.catalog, (asset for asset in assets if asset not in skips))
    # A patch that removes what is not there is an error.
    _patch(
        writer,
        [asset for asset, shown in tags.items() if tag in (shown or ())],
        {"op": "remove", "path": pointer("tags", tag)},
    )
    return _outcomes(assets, skips)


def _define_if_missing(writer: Writer, content: AddTag) -> None:
    if content.tag not in writer.known_tags and writer.read(content.tag, "tagProperties")[1] == ABSENT:
        writer.put(content.tag, "tagProperties", {"name": content.name, "description": content.description}, ABSENT)
    writer.known_tags.add(content.tag)


def _patch(writer: Writer, assets: Sequence[str], operation: Mapping[str, object]) -> None:
    writer.patch(assets, "globalTags", {"arrayPrimaryKeys": KEYS, "patch": [operation]})


def _outcomes(assets: Sequence[str], skips: Mapping[str, str]) -> list[Skip | None]:
    return [Skip(skips[asset]) if asset in skips else None for asset in assets]
