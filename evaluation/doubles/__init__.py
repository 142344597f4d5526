"""Loopback stand-ins for hosted services, for tests and benchmarks."""
