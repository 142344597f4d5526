"""The events of recalls and holds."""

from incidents.events import Variant, declare

# An event that is named after a state is recorded as `recall.STATE` when the recall enters it.
RECALL_START = declare(
    "recall.start", "Recall started; holding {assets}", tone="warn", detail="reason", attempt="start a recall"
)
RECALL_CONFIRM_LEAF = declare(
    "recall.confirm_leaf", "The cause was confirmed as a leaf", detail="reason", attempt="confirm a leaf"
)
RECALL_ACCEPT_MAP = declare(
    "recall.accept_map", "Asked to accept a partial map", tone="warn", detail="reason", attempt="accept a partial map"
)
RECALL_MAP_ACCEPTED = declare(
    "recall.map_accepted", "Accepted a map that is cut off at {assets}", tone="warn", detail="reason"
)
RECALL_RECOVER = declare("recall.recover", "Recovery plan asked for", detail="reason", attempt="plan a recovery")
RECALL_VERIFY = declare("recall.verify", "Verification asked for", detail="reason", attempt="verify the recall")
RECALL_WITHDRAW = declare(
    "recall.withdraw", "Withdrawal asked for", tone="warn", detail="reason", attempt="withdraw the recall"
)
RECALL_STALL = declare("recall.stall", "The recall could not go on", tone="bad", detail="reason")
RECALL_MAPPED = declare("recall.mapped", "Recall mapped", tone="info")
RECALL_CONTAINED = declare(
    "recall.contained",
    "Recall contained",
    tone="info",
    detail="reason",
    variant=Variant(
        when=lambda after, incident: bool(after.get("reason")), text="Recall set back to contained", tone="bad"
    ),
)
RECALL_RECOVERING = declare("recall.recovering", "Recovery started", tone="info")
RECALL_VERIFIED = declare("recall.verified", "Recall verified: the cause is proven clean", tone="good")
RECALL_CLOSED = declare("recall.closed", "Recall closed", tone="good")
RECALL_WITHDRAWN = declare("recall.withdrawn", "Recall withdrawn", detail="reason")

HOLD_PLACE = declare("hold.place", "Held {assets}", tone="warn")
HOLD_MEASURE = declare("hold.measure", "Measured the harm to {assets}", tone="info")
HOLD_CLEAR = declare("hold.clear", "Proved clean and released {assets}", tone="good")
HOLD_REPLACE = declare("hold.replace", "Replaced by a clean version, and still blocked: {assets}")
HOLD_WAIVE = declare("hold.waive", "Waived the hold on {assets}", tone="warn", detail="reason", attempt="waive a hold")
HOLD_RESTORE = declare("hold.restore", "Held {assets} again", tone="bad", detail="reason")
HOLD_ROLLBACK = declare("hold.rollback", "Rollback of {assets} asked for", detail="reason", attempt="roll back a model")

DEPLOYMENT_REPORT = declare("deployment.report", "{assets} reported what it serves", tone="info", detail="model")

DRIFT_FOUND = declare("drift.found", "DataHub no longer shows what was written on {assets}", tone="warn")
DRIFT_GONE = declare("drift.gone", "DataHub shows what was written again", tone="good")

BUILD_REPORT = declare("build.report", "Builds reported")
