"""Recalls: hold every asset that bad data reached, and release each by proof or by waiver.

To see how a recall is verified, start at `services/verification.py`.
"""
