"""The deploy gate: what a model reads now, against what was accepted."""
