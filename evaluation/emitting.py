"""Sending an estate to a catalog as ingestion would: through the SDK's classes and its REST emitter."""

import copy
from collections.abc import Iterable
from contextlib import closing

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.rest_emitter import DataHubRestEmitter, EmitMode

from evaluation.estate import Record


def emit(records: Iterable[Record], url: str, token: str = "") -> None:
    proposals = [MetadataChangeProposalWrapper.from_obj(copy.deepcopy(record)) for record in records]
    with closing(DataHubRestEmitter(url, token=token or None, openapi_ingestion=False)) as emitter:
        emitter.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)
