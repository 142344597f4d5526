"""Simulated pipelines with planted faults. It shares no code with the detectors or the causal rules that it tests."""
