"""Baselines and exemptions. They change only our own records, and still only through an approved plan."""

from approvals.handlers import Handler
from incidents.core.effects.context import SendContext
from incidents.gate.services import baselines, exemptions


def accept_baseline_handler(context: SendContext) -> Handler:
    return Handler(send=baselines.accept, read_back=baselines.is_accepted)


def exempt_finding_handler(context: SendContext) -> Handler:
    return Handler(send=exemptions.exempt, read_back=exemptions.is_exempt)
