"""From an upload of dbt's artifacts to alerts, good results and rebuilds."""

import re
import shlex
from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec.structs import replace

from approvals.canonical import storable_text
from approvals.leases import Lease
from incidents.alerts.intake.large_json import decode, unpack
from incidents.alerts.intake.pipeline_reports import (
    CHECK_ERROR,
    kind_of_check,
    link,
    no_later,
    sender_of,
    without_values,
)
from incidents.alerts.services.deliveries import read_delivery
from incidents.alerts.services.evidence import keep_rules
from incidents.alerts.services.receiving import note_good_results, receive_alerts
from incidents.alerts.source import Incoming
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services import sql_records
from incidents.integrations.datahub.intake.development import DEVELOPMENT_RUN
from incidents.integrations.dbt.intake.artifacts import Config, Manifest, Node, Result, Results, Upload
from incidents.integrations.dbt.intake.data_tests import tested_column, tested_node, tested_rule
from incidents.integrations.dbt.intake.validation import outcome, review
from incidents.integrations.dbt.source import DBT
from incidents.models import Delivery
from incidents.recalls.services.builds import Build, follow_named, record_builds
from incidents.recalls.services.model_runs import Relation, keep_runs
from lineage.core.kinds import Kind
from lineage.core.observations import ReportedRun
from lineage.core.times import millis
from lineage.gateways.definitions.versions import SqlVersion, why_unusable

TESTS = ("test", "unit_test")
STORED = ("table", "incremental", "seed")
RAN = ("passed", "failed")
# What `--empty` and `--sample` compile a `ref` to.
LIMITED_REF = re.compile(r"\(select \* from [^()\n]{1,500} where (false limit 0|1 ?= ?0|[^\n]{1,200}>=)", re.IGNORECASE)


class Finding:
    """One result, with what the manifest says of it."""

    def __init__(self, result: Result, file: Results, manifest: Manifest, received: datetime) -> None:
        self.result = result
        self.file = file
        self.manifest = manifest
        self.node = manifest.node(result.unique_id) or Node(name=result.unique_id)
        self.is_check = result.type in (*TESTS, "source")
        self.subject = tested_node(self.node, manifest) if result.type in TESTS else result.unique_id
        # A hook belongs to no table.
        self.subject = "" if result.type == "operation" else self.subject
        self.subject_node = manifest.node(self.subject) or Node()
        # The manifest may have been written since, for another target.
        own = "" if result.type in TESTS else re.sub(r'["`\[\]]', "", result.relation_name or "")
        self.table = own or self.subject_node.table
        self.times = [
            no_later(at, received) for one in result.timing or () for at in (one.started_at, one.completed_at) if at
        ]
        self.at = max(self.times, default=no_later(file.metadata.generated_at, received))
        # With the table, so that a pass in a development schema ends nothing in production.
        self.series = f"{result.unique_id} {self.table.casefold()}"
        # Fusion's models can succeed with a warning.
        self.outcome = "passed" if outcome(result) == "warned" and not self.is_check else outcome(result)
        self.saw_all_rows = not (file.args.empty or file.args.sample)
        self.config = self.node.config or Config()
        invocation = file.metadata.invocation_id
        # Whether the manifest is of this run, or at least of its table.
        self.is_described = bool(invocation and invocation == manifest.metadata.invocation_id) or bool(
            result.relation_name and result.relation_name == self.node.relation_name
        )

    def alert(self, url: str) -> Incoming:
        kind, title, message = self._words()
        labels = {
            "project": self.manifest.metadata.project_name,
            "target": self.file.args.target,
            "node": self.result.unique_id,
            "result": self.result.status.casefold(),
            "table": self.table,
            "file": self.node.original_file_path,
            "tags": ",".join(sorted({*(self.node.tags or ()), *(self.subject_node.tags or ())})),
            "invocation": self.file.metadata.invocation_id,
        }
        return Incoming(
            asset=self.subject,
            other_names=(self.table,) if self.table else (),
            column=tested_column(self.node),
            kind=kind,
            at=self.at,
            title=title[:1000],
            message=message,
            url=url,
            id=f"dbt:{self.file.metadata.invocation_id or self.at.isoformat()}:{self.result.unique_id}",
            labels={name: value for name, value in labels.items() if value},
            about=self.subject or self.result.unique_id,
            series=self.series,
        )

    def build(self) -> Build | None:
        """If it replaced its table, and is known to have done so with all of the rows or with only some."""
        flags = self.file.args
        config = self.config
        invocation = self.file.metadata.invocation_id
        # As dbt's should_full_refresh(): the model's config overrules the flag.
        refreshed = flags.full_refresh if config.full_refresh is None else config.full_refresh
        is_incremental = config.materialized == "incremental"
        replaced = config.materialized == "table" or (is_incremental and refreshed)
        partial = not self.saw_all_rows or bool(is_incremental and flags.event_time_start)
        is_built = self.result.type == "model" and self.outcome == "passed"
        if not (is_built and replaced and self.is_described and self.times):
            return None
        if not (partial or self.file.records_flags):
            return None
        return Build(
            dbt_id=self.subject,
            table=self.table,
            invocation=invocation or "",
            materialized=config.materialized or "",
            started_at=min(self.times),
            ended_at=self.at,
            adapter=self.manifest.metadata.adapter_type or "",
            partial=partial,
        )

    def run(self, sender: str, *, is_tainted: bool) -> tuple[Relation, ReportedRun] | None:
        """What it did to its table, if it has one."""
        if self.result.type not in ("model", "seed") or self.config.materialized not in STORED or not self.table:
            return None
        run = ReportedRun(
            asset="",
            started=millis(min(self.times, default=self.at)),
            ended=millis(self.at),
            outcome="unknown",
            invocation=storable_text(self.file.metadata.invocation_id or "")[:200],
            sender=sender,
        )
        build = self.build()
        if build and build.partial:
            run = replace(run, outcome="partial")
        elif self.is_described and self.result.status.casefold() == "skipped":
            run = replace(run, outcome="skipped")
        elif self.is_described and self.outcome == "passed" and self.times and self.file.records_flags:
            # An ordinary run of a microbatch model makes only its newest batches.
            is_batch = build is None and self.config.incremental_strategy == "microbatch"
            is_whole = self.saw_all_rows and not self.file.args.event_time_start and not is_batch
            run = replace(run, outcome="built", catches_up=is_whole and not is_tainted)
        return Relation(self.subject, self.table.casefold(), self.manifest.metadata.adapter_type or ""), run

    def sql(self) -> SqlVersion | None:
        """The SQL that this run gave the model, whether or not the warehouse took it."""
        node = self.node
        is_sql_model = self.result.type == "model" and node.language in (None, "sql")
        # Any later command rewrites the manifest, so the result's own copy comes first.
        compiled = self.result.compiled_code or node.compiled_code or ""
        if not (is_sql_model and compiled and self.table and self.saw_all_rows and self.outcome in RAN):
            return None
        invocation = self.file.metadata.invocation_id
        is_described = invocation == self.manifest.metadata.invocation_id or node.compiled_code in (None, compiled)
        template = (node.raw_code or "") if is_described else ""
        if why_unusable(compiled, template):
            return None
        # An emptied table agrees with such SQL, and it would pass for an edit.
        if not self.file.records_flags and len(LIMITED_REF.findall(compiled)) > len(LIMITED_REF.findall(template)):
            return None
        return SqlVersion(
            asset=self.subject,
            source="dbt",
            origin="manifest",
            sql=compiled,
            template=template,
            first_seen=millis(min(self.times, default=self.at)),
            last_seen=millis(self.at),
            reproduce=shlex.join(["git", "log", "-p", "--", node.original_file_path or f"*/{node.name}.sql"]),
        )

    def _words(self) -> tuple[str, str, str]:
        result = self.result
        name = self.node.name
        status = self.result.status.casefold()
        error = without_values(str(result.message or result.error or ""))
        verb = "warned" if self.outcome == "warned" else "failed"
        if result.type == "source":
            name = ".".join(filter(None, (self.node.source_name, name)))
            if status == "runtime error":
                return CHECK_ERROR, f"dbt could not check the freshness of {name}", error
            rule = result.criteria and (result.criteria.warn_after if verb == "warned" else result.criteria.error_after)
            message = f"Its newest row is older than the {rule.count}-{rule.period} limit." if rule else ""
            return Kind.FRESHNESS.value, f"dbt source {name} is stale", message
        if not self.is_check:
            return Kind.JOB_FAILED.value, f"dbt {result.type} {name} failed", error
        generic = self.node.test_metadata
        column = tested_column(self.node)
        # A generic test's own name spells out its arguments, such as the accepted values.
        on = ".".join(filter(None, (self.subject_node.name, column)))
        test = f"dbt test {generic.name if generic else name}" + (f" on {on}" if on else "")
        if status == "error":
            return CHECK_ERROR, f"{test} could not run", error
        if result.type == "unit_test":
            # Its message is a table of rows.
            return Kind.ASSERTION_FAILED.value, f"{test} failed", "The model's output differs from the expected rows."
        message = f"Failing results: {result.failures:,}." if result.failures else ""
        return kind_of_check(generic.name if generic else name, column), f"{test} {verb}", message


def read_upload(lease: Lease) -> None:
    read_delivery(lease, read)


def read(delivery: Delivery) -> Callable[[], object]:
    upload = decode(unpack(bytes(delivery.body)), Upload, "The upload")
    found = review(upload)
    actor = sender_of(delivery)
    policy = current_policy().routing.sources
    target = upload.run_results.args.target if upload.run_results else None
    if upload.run_results and target and policy.dbt.is_development(target):
        note = f"It was ignored: the target {target} is among routing.sources.dbt.development_targets."
        ignored = {"alerts": 0, "rebuilds": 0, "results": found.counts, "notes": [note]}
        invocation = upload.run_results.metadata.invocation_id
        return lambda: {**ignored, DEVELOPMENT_RUN: invocation}
    bad = ("failed", "warned") if policy.count_warnings else ("failed",)
    findings = [
        Finding(result, file, upload.manifest, delivery.received_at)
        for file in found.usable.values()
        for result in file.results
    ]
    failed = [one for one in findings if one.outcome in bad]
    # A warning that does not count is within the limit that the failure had crossed.
    passed = [one for one in findings if one.outcome in {"passed", "warned"} - set(bad) and one.saw_all_rows]
    url = link(upload.url, *_custom_links(found.usable))
    alerts = [one.alert(url) for one in failed]
    # A model that fails its own tests was built, but is no proof of anything.
    tainted = {one.subject for one in findings if one.outcome == "failed"}
    replacements = filter(None, (one.build() for one in findings))
    builds = [build for build in replacements if build.partial or build.dbt_id not in tainted]
    rules = {one.series: tested_rule(one.node, upload.manifest) for one in failed if one.result.type == "test"}
    runs = [run for one in findings if (run := one.run(actor.name, is_tainted=one.subject in tainted))]
    compiled = [version for one in findings if (version := one.sql())]

    def act() -> object:
        keep_rules(DBT.name, rules)
        sql_records.keep(compiled, tables={one.subject: one.table for one in findings if one.result.type == "model"})
        keep_runs(runs)
        receive_alerts(actor, DBT.name, alerts)
        note_good_results(actor, DBT.name, {one.series: one.at for one in passed})
        rebuilt = record_builds(actor, builds, url)
        # A skip may show that a held table is only stale.
        skipped = [one for one in findings if one.outcome == "skipped" and not one.is_check]
        follow_named({name for one in (*passed, *skipped) for name in (one.subject, one.table) if name})
        return {
            "alerts": len(alerts),
            "rebuilds": rebuilt,
            "results": found.counts,
            "notes": found.problems + found.notes,
        }

    return act


def _custom_links(files: dict[str, Results]) -> Iterator[object]:
    for file in files.values():
        yield from (value for name, value in (file.metadata.env or {}).items() if name.upper() == "RUN_URL")
