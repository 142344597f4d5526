"""The history of probes stays small while a table does not change, and loses nothing by that."""

from incidents.diagnosis.services import probe_records
from incidents.models import ProbeRecord
from lineage.core.probes import Probe
from lineage.core.times import DAY, moment

TABLE = "urn:li:dataset:(urn:li:dataPlatform:duckdb,shop.orders,PROD)"
START = 20_000 * DAY


def probe_daily(row_counts):
    probes = [Probe(asset=TABLE, at=START + day * DAY, rows=rows) for day, rows in enumerate(row_counts)]
    for probe in probes:
        probe_records.keep([probe])
    return probes


def read_from(day):
    probes = probe_records.probes_of([TABLE], since=START + day * DAY, until=START + 100 * DAY)
    return sorted(probes, key=lambda probe: probe.at)


def test_a_month_of_the_same_figures_is_one_row(db):
    probes = probe_daily([10] * 30)
    assert ProbeRecord.objects.count() == 1
    assert read_from(29) == probes[29:]


def test_figures_that_change_and_come_back_keep_their_order(db):
    probes = probe_daily([10, 10, 7, 10, *[9] * 40])
    assert read_from(0) == probes


def test_an_old_row_is_kept_while_its_repeats_are_needed(db):
    probes = probe_daily([10] * 70)
    probe_records.forget(before=moment(START + 60 * DAY))
    assert read_from(60) == probes[60:]
    assert read_from(0)[0].at > START
