"""A waiver's effects. They change only our own records, and still only through an approved plan."""

from approvals.handlers import BatchHandler, Handler
from incidents.core.effects.context import SendContext
from incidents.integrations.datahub.plans.read_back import MAX_BATCH_SIZE
from incidents.recalls.services import applied_waivers, partial_maps


def release_hold_handler(context: SendContext) -> BatchHandler:
    return BatchHandler(send=applied_waivers.waive, read_back=applied_waivers.are_released, size=MAX_BATCH_SIZE)


def accept_partial_map_handler(context: SendContext) -> Handler:
    return Handler(send=partial_maps.accept, read_back=partial_maps.is_accepted)


def withdraw_recall_handler(context: SendContext) -> Handler:
    return Handler(send=applied_waivers.withdraw, read_back=applied_waivers.is_withdrawn)
