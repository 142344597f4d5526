"""The events of the PagerDuty integration."""

from incidents.events import declare

PAGERDUTY_PAGE = declare("pagerduty.page", "Paged through PagerDuty", tone="warn", detail="summary")
PAGERDUTY_ACKNOWLEDGE = declare("pagerduty.acknowledge", "Page acknowledged in PagerDuty")
PAGERDUTY_RESOLVE = declare("pagerduty.resolve", "Page resolved in PagerDuty")
PAGERDUTY_REOPEN = declare("pagerduty.reopen", "Page reopened in PagerDuty", tone="warn")
PAGERDUTY_NOTE = declare("pagerduty.note", "Note added in PagerDuty", detail="summary")
PAGERDUTY_HEAR = declare("pagerduty.hear", "Word from PagerDuty", detail="summary")
PAGERDUTY_DELAY = declare("pagerduty.delay", "Not confirmed by PagerDuty; trying again", tone="warn", detail="reason")
PAGERDUTY_FAIL = declare("pagerduty.fail", "Could not tell PagerDuty", tone="bad", detail="reason")
PAGERDUTY_LINK = declare("pagerduty.link", "PagerDuty account linked")
PAGERDUTY_UNLINK = declare("pagerduty.unlink", "PagerDuty account unlinked")
