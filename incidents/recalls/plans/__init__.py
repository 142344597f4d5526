"""The contents of a recall's plans: tagging, rollbacks and waivers."""
