"""Refusals. `code` and `status` are part of the public interface, and the message is for the person refused."""


class Refusal(Exception):
    code: str
    status: int


class Invalid(Refusal):
    code = "invalid"
    status = 400


class NotSignedIn(Refusal):
    code = "not_signed_in"
    status = 401


class Forbidden(Refusal):
    code = "forbidden"
    status = 403


class NotFound(Refusal):
    code = "not_found"
    status = 404


class Conflict(Refusal):
    code = "conflict"
    status = 409


class TooFast(Refusal):
    code = "too_fast"
    status = 429


class Unavailable(Refusal):
    code = "unavailable"
    status = 503
