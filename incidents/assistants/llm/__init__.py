"""Asking a language model, and screening its answers. Only workers load this."""
