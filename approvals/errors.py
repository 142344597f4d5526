"""Refusals. `code` and `status` are part of the public interface, and the message is for the person refused."""


class Refusal(Exception):
    code: str
    status: int


class Invalid(Refusal):
    code, status = "invalid", 400


class NotSignedIn(Refusal):
    code, status = "not_signed_in", 401


class Forbidden(Refusal):
    code, status = "forbidden", 403


class NotFound(Refusal):
    code, status = "not_found", 404


class Conflict(Refusal):
    code, status = "conflict", 409


class TooFast(Refusal):
    code, status = "too_fast", 429


class Unavailable(Refusal):
    code, status = "unavailable", 503
