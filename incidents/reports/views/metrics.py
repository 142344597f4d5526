"""The figures of a period."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta

from django import forms
from django.http import HttpResponse
from django.utils import timezone
from msgspec import Struct

from incidents.reports.services.metrics import Durations, Figures, IncidentReport, incident_report, start_of_weeks
from incidents.reports.views.charts import COUNT_STEPS, PERCENT_STEPS, TIME_STEPS, Chart, bar_chart, duration
from incidents.web.forms import Form
from incidents.web.visits import Visit, page

PRESET_WEEKS = (4, 12, 26, 52)
DAY = timedelta(days=1)
NOTHING = "\N{EN DASH}"


def _day_field(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}),
        error_messages={"invalid": "Use a date such as 2026-03-01."},
    )


class PeriodForm(Form):
    since = _day_field("First day (UTC)")
    until = _day_field("Last day (UTC)")

    def clean_since(self) -> datetime | None:
        day: date | None = self.cleaned_data["since"]
        return datetime.combine(day, time(), UTC) if day else None

    def clean_until(self) -> datetime | None:
        day: date | None = self.cleaned_data["until"]
        return datetime.combine(min(day, date.max - DAY) + DAY, time(), UTC) if day else None


class Panel(Struct, frozen=True, kw_only=True):
    title: str
    about: str
    # For the whole period.
    headline: str
    note: str
    chart: Chart
    # What to say in place of a chart with no bars.
    lacking: str = ""
    columns: tuple[str, ...]
    rows: list[tuple[date, tuple[str, ...]]]


@page()
def reports(visit: Visit) -> HttpResponse:
    visit.check_reader("report")
    form = PeriodForm(visit.request.GET)
    report = None
    if form.is_valid():
        with form.catch_refusals():
            report = incident_report(visit.actor, **form.cleaned_data)
    starts = {weeks: start_of_weeks(timezone.now(), weeks) for weeks in PRESET_WEEKS}
    recent = report.since if report and not form.cleaned_data["until"] else None
    return visit.render(
        "reports/incidents.html",
        status=form.status,
        form=form,
        report=report,
        last_day=report and report.until - timedelta.resolution,
        presets=[(weeks, since.date(), since == recent) for weeks, since in starts.items()],
        panels=_panels(report) if report else [],
    )


def _panels(report: IncidentReport) -> list[Panel]:
    return [
        _incidents_panel(report),
        _durations_panel(
            report,
            lambda figures: figures.time_to_detect,
            "Time to detect",
            "From the first bad data to the opening, where a cause was found.",
            "No incident of this period has a cause with a known beginning.",
        ),
        _durations_panel(
            report,
            lambda figures: figures.time_to_acknowledge,
            "Time to acknowledge",
            "From the opening to the first acknowledgement.",
            "No incident of this period has been acknowledged.",
        ),
        _durations_panel(
            report,
            lambda figures: figures.time_to_resolve,
            "Time to resolve",
            "From the opening to the resolution. Open incidents are not counted.",
            "No incident of this period has been resolved.",
        ),
        _false_alarms_panel(report),
    ]


def _incidents_panel(report: IncidentReport) -> Panel:
    weeks = [week.start for week in report.weeks]
    counts = [week.figures.incidents for week in report.weeks]
    return Panel(
        title="Incidents",
        about="By the week of their opening. Merged incidents are left out.",
        headline=f"{report.total.incidents:,}",
        note=f"{report.total.false_alarms.of:,} from alerts and watches",
        chart=bar_chart(weeks, {"Opened": [count or None for count in counts]}, COUNT_STEPS, "{:,}".format),
        columns=("Opened",),
        rows=[(week, (f"{count:,}",)) for week, count in zip(weeks, counts, strict=True)],
    )


def _durations_panel(
    report: IncidentReport, pick: Callable[[Figures], Durations], title: str, about: str, lacking: str
) -> Panel:
    def cells(times: Durations) -> tuple[str, ...]:
        formatted = (
            NOTHING if value is None else duration(value) for value in (times.median_seconds, times.p90_seconds)
        )
        return *formatted, f"{times.count:,}"

    weekly = {week.start: pick(week.figures) for week in report.weeks}
    median, p90, count = cells(pick(report.total))
    return Panel(
        title=title,
        about=about,
        headline=median,
        note=f"median of {count}; 90% within {p90}" if pick(report.total).count else "none yet",
        chart=bar_chart(
            list(weekly),
            {
                "Median": [times.median_seconds for times in weekly.values()],
                "90th percentile": [times.p90_seconds for times in weekly.values()],
            },
            TIME_STEPS,
            duration,
        ),
        lacking=lacking,
        columns=("Median", "90th", "Count"),
        rows=[(week, cells(times)) for week, times in weekly.items()],
    )


def _false_alarms_panel(report: IncidentReport) -> Panel:
    def percent(rate: float | None) -> str:
        return NOTHING if rate is None else f"{round(100 * rate, 1):g}%"

    weekly = {week.start: week.figures.false_alarms for week in report.weeks}
    total = report.total.false_alarms
    rates = [None if alarms.rate is None else 100 * alarms.rate for alarms in weekly.values()]
    return Panel(
        title="False alarms",
        about="Of the incidents that alerts and watches opened, those resolved as false alarms or only found healthy.",
        headline=percent(total.rate),
        note=f"{total.count:,} of {total.of:,}",
        chart=bar_chart(list(weekly), {"Rate": rates}, PERCENT_STEPS, lambda value: percent(value / 100)),
        lacking="No alert or watch opened an incident in this period.",
        columns=("Rate", "False", "Of"),
        rows=[(week, (percent(alarms.rate), f"{alarms.count:,}", f"{alarms.of:,}")) for week, alarms in weekly.items()],
    )
