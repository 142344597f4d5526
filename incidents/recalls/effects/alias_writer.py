"""The subprocess that moves an alias in MLflow. `aliases` starts it."""

from mlflow import MlflowClient
from msgspec import Struct

from lineage.gateways.registry.client import serve
from lineage.gateways.registry.settings import RegistryError


class Move(Struct, frozen=True):
    """The fields of `MoveAlias` that this process needs. Importing that class would load Django."""

    model: str
    alias: str
    previous: int
    version: int
    created: int


def move_alias(client: MlflowClient, move: Move) -> bool:
    """Returns whether anything was written."""
    target = client.get_model_version(move.model, str(move.version))
    if (target.status, target.creation_timestamp) != ("READY", move.created):
        raise RegistryError(f"Version {move.version} of {move.model} is no longer the one that was approved.")
    current = int(client.get_registered_model(move.model).aliases.get(move.alias, 0))
    if current == move.version:
        return False
    if current != move.previous:
        change = f"moved to version {current}" if current else "deleted"
        raise RegistryError(
            f"The alias {move.alias} of {move.model} was {change} after this plan was made, so it was left alone. "
            "Ask for a new rollback if one is still needed."
        )
    client.set_registered_model_alias(move.model, move.alias, str(move.version))
    return True


if __name__ == "__main__":
    serve(Move, move_alias, read_only=False)
