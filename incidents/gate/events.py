"""The events of the deploy gate."""

from incidents.events import declare

GATE_VERDICT = declare("gate.verdict", "Checked", detail="summary")
GATE_ACCEPT = declare("gate.accept", "Baseline accepted", tone="good")
GATE_EXEMPT = declare("gate.exempt", "Finding exempted until {until}", tone="warn", detail="summary")
GATE_END_EXEMPTION = declare("gate.end_exemption", "Exemption ended early", detail="reason")
GATE_RETIRE = declare("gate.retire", "No longer watched")
GATE_CHECK = declare("gate.check", "Gate check asked for", detail="model")
GATE_BASELINE = declare("gate.baseline", "Baseline asked for", detail="model")
GATE_NOTICE = declare("gate.notice", "Notice given about a gated model")
