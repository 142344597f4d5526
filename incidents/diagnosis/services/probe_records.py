"""The history of probes. One that repeats the last one's figures adds only its time to that row."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, F, Func, Value
from django.db.models.functions import Cast
from msgspec.structs import replace

from approvals.canonical import storable
from incidents.models import ProbeRecord
from lineage.core.probes import Probe
from lineage.core.times import DAY, moment

# How long after its own time a row takes repeats. Rows are looked up and expire by that time alone.
REPEATS_SPAN = 31 * DAY


def probes_of(assets: Collection[str], *, since: int, until: int) -> list[Probe]:
    rows = ProbeRecord.objects.filter(asset__in=assets, at__range=(moment(since - REPEATS_SPAN), moment(until)))
    probes = []
    for result, repeated_at in rows.values_list("result", "repeated_at"):
        first = msgspec.convert(result, Probe)
        probes += [replace(first, at=at) for at in (first.at, *repeated_at) if since <= at <= until]
    return probes


def keep(probes: Sequence[Probe]) -> None:
    new = []
    for probe in probes:
        span = (moment(probe.at - REPEATS_SPAN), moment(probe.at))
        last = ProbeRecord.objects.filter(asset=probe.asset, at__range=span).order_by("at").last()
        if last and _figures(msgspec.convert(last.result, Probe)) == _figures(probe):
            # In SQL, since another worker may be adding to the same row.
            appended = Func(
                F("repeated_at"),
                Cast(Value(probe.at), BigIntegerField()),
                function="array_append",
                output_field=ArrayField(BigIntegerField()),
            )
            ProbeRecord.objects.filter(pk=last.pk).update(repeated_at=appended)
        else:
            new.append(ProbeRecord(asset=probe.asset, at=moment(probe.at), result=storable(probe)))
    ProbeRecord.objects.bulk_create(new)


def forget(*, before: datetime) -> None:
    ProbeRecord.objects.filter(at__lt=before - timedelta(milliseconds=REPEATS_SPAN)).delete()


def _figures(probe: Probe) -> Probe:
    """Its SQL may quote the time, and is not part of the history that a diagnosis reads."""
    return replace(probe, at=0, sql=None)
