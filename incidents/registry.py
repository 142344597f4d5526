"""Every type of effect, kind of plan, event and source of alerts. Each is declared in the feature that owns it.

The executor, the pages and the routes build their tables from these lists. Tasks are listed in `incidents.tasks`.
"""

from typing import Any

import incidents.alerts.events
import incidents.core.events
import incidents.diagnosis.events
import incidents.events
import incidents.fixes.events
import incidents.gate.events
import incidents.integrations.datahub.events
import incidents.integrations.email.events
import incidents.integrations.pagerduty.events
import incidents.integrations.slack.events
import incidents.notifications.events
import incidents.recalls.events
import incidents.reports.events
import incidents.trust.events
from incidents.alerts.source import API, AlertSource
from incidents.core.plans import Content
from incidents.core.services.plan_kinds import PlanKind
from incidents.diagnosis.services.publishing import PUBLISH_DIAGNOSIS
from incidents.fixes.plans import OpenPullRequest
from incidents.fixes.services.pull_requests import PULL_REQUEST
from incidents.gate.plans import AcceptBaseline, ExemptFinding
from incidents.gate.services.baselines import ACCEPT_BASELINE
from incidents.gate.services.exemptions import EXEMPT_FINDINGS
from incidents.gate.services.publishing import PUBLISH_VERDICT
from incidents.integrations.datahub.plans.contents import (
    AddTag,
    RaiseIncident,
    RemoveTag,
    ReportAssertion,
    ResolveIncident,
    SaveDocument,
    SetProperties,
)
from incidents.integrations.datahub.source import DATAHUB
from incidents.integrations.dbt.source import DBT
from incidents.integrations.openlineage.source import OPENLINEAGE
from incidents.integrations.pagerduty.source import PAGERDUTY
from incidents.integrations.slack.source import SLACK
from incidents.recalls.plans.rollback import MoveAlias
from incidents.recalls.plans.waivers import AcceptPartialMap, ReleaseHold, WithdrawRecall
from incidents.recalls.services.rollbacks import ROLLBACK
from incidents.recalls.services.tagging import CLOSE, CONTAIN
from incidents.recalls.services.waivers import WAIVER
from incidents.recovery.plans.steps import AirflowRun, DbtBuild, RestoreSnapshot, RunCommand, RunSql
from incidents.recovery.services import RECOVER
from incidents.trust.services.publishing import PUBLISH_BATCH, PUBLISH_GRADE

EFFECTS: list[type[Content]] = [
    AddTag,
    RemoveTag,
    RaiseIncident,
    ResolveIncident,
    SaveDocument,
    SetProperties,
    ReportAssertion,
    AcceptBaseline,
    ExemptFinding,
    ReleaseHold,
    WithdrawRecall,
    AcceptPartialMap,
    MoveAlias,
    OpenPullRequest,
    RestoreSnapshot,
    DbtBuild,
    AirflowRun,
    RunCommand,
    RunSql,
]

PLAN_KINDS: list[PlanKind[Any]] = [
    PUBLISH_DIAGNOSIS,
    PULL_REQUEST,
    ACCEPT_BASELINE,
    EXEMPT_FINDINGS,
    PUBLISH_VERDICT,
    ROLLBACK,
    CONTAIN,
    CLOSE,
    WAIVER,
    RECOVER,
    PUBLISH_GRADE,
    PUBLISH_BATCH,
]

ALERT_SOURCES: list[AlertSource] = [
    API,
    DATAHUB,
    DBT,
    OPENLINEAGE,
    PAGERDUTY,
    SLACK,
]

# By action. Importing each feature's `events` module, above, has declared them.
EVENTS = incidents.events.DECLARED
