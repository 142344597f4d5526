"""Addresses that other systems call. Each verifies its sender, stores what it sent, and answers at once."""
