"""The REST API, under /api/v1/. Views parse, call one service, and serialise."""
