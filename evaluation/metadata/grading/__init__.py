"""Puts generated cases to the engine and to two baselines, and scores the answers against the keys."""
