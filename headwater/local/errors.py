"""Why a local installation cannot start or go on. Each message says what to do."""


class SetupError(Exception):
    code = "invalid"


class InUse(SetupError):
    code = "conflict"


class ServiceFailed(Exception):
    code = "service_failed"
