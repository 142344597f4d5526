"""Failures. Rest.li, OpenAPI and GraphQL each give a refusal their own status, so it carries only its kind."""


class SandboxError(Exception):
    """A file, port or setting that the sandbox cannot use."""

    code = "invalid"


class Refusal(Exception):
    """A request that DataHub would turn down."""


class BadArgument(Refusal):
    """Java's IllegalArgumentException."""


class Invalid(Refusal):
    """DataHub's ValidationException."""


class PreconditionFailed(Invalid):
    pass


class Forbidden(Refusal):
    pass


class NotFound(Refusal):
    pass


class Unhandled(Refusal):
    """Bad input that DataHub does not catch, and so reports as an error of its own."""
