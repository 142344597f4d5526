"""The registry's line in `headwater doctor`."""

from lineage.core.checkup import Checkup
from lineage.gateways.registry.policy import RegistryPolicy
from lineage.gateways.registry.process import call
from lineage.gateways.registry.reader import READER_MODULE, Answer, Question
from lineage.gateways.registry.settings import TRACKING, RegistryError, RegistryUnavailable, is_configured

NAME = "MLflow"


def examine(policy: RegistryPolicy | None = None) -> Checkup | None:
    """None when no registry is configured."""
    if not is_configured():
        return None
    fix = f"Check {TRACKING}. Until MLflow can be read, only a waiver releases a held model or deployment."
    try:
        call(READER_MODULE, Question({}), Answer, (policy or RegistryPolicy()).timeout)
    except RegistryUnavailable as error:
        return Checkup(NAME, "down", str(error), fix)
    except RegistryError as error:
        return Checkup(NAME, "problem", str(error), fix)
    return Checkup(NAME, "ok", "The model registry can be read.")
