"""The events of trust grades."""

from incidents.events import declare

TRUST_ASK = declare("trust.ask", "Trust grade asked for", detail="asset")
TRUST_ASK_MANY = declare("trust.ask_many", "Trust grades of many assets asked for")
TRUST_GRADE = declare("trust.grade", "Graded {assets}", tone="info", detail="grade")
TRUST_GRADE_MANY = declare("trust.grade_many", "Batch of trust grades finished", tone="info")
TRUST_FAIL = declare("trust.fail", "Grading failed", tone="bad", detail="reason")
TRUST_RESUME = declare("trust.resume", "Grading resumed")
TRUST_EXPORT = declare("trust.export", "Trust grades exported")
