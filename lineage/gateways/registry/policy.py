"""The `recovery.registry` section of the policy file."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lineage.core.errors import InvalidInput
from lineage.core.limits import Section
from lineage.core.registry import split_version
from lineage.core.urns import name_of, parse_urn, platform_of


class RegistryPolicy(Section, frozen=True):
    """How DataHub's models are found in MLflow."""

    separator: Annotated[
        str, Meta(min_length=1, description="The `model_name_separator` of DataHub's MLflow source.")
    ] = "_"
    platform: Annotated[str, Meta(description="Models on any other DataHub platform are not looked up.")] = "mlflow"
    env: Annotated[str, Meta(description="If set, models in any other DataHub environment are not looked up.")] = ""
    timeout: Annotated[timedelta, Meta(description="For one reading of MLflow, or one move of an alias.")] = timedelta(
        seconds=45
    )

    def locate(self, urn: str) -> tuple[str, int]:
        """The registered model and version that DataHub's MLflow source would have given this URN."""
        parsed = parse_urn(urn)
        name = name_of(urn)
        if not parsed or platform_of(urn) != self.platform or self.env.upper() not in ("", parsed.parts[-1]):
            raise InvalidInput(
                f"{name} is not in the platform and environment of recovery.registry, so MLflow cannot speak for it. "
                "Replace it in its own system, then ask for a waiver."
            )
        if name_and_version := split_version(name, self.separator):
            return name_and_version
        raise InvalidInput(
            f"{name} does not end in {self.separator!r} and a version, so it cannot be found in MLflow. "
            "Set recovery.registry.separator, or ask for a waiver."
        )
