"""What a tool is: typed arguments, a typed answer, and the function between them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from mcp import types
from msgspec import UNSET, Meta, UnsetType

from headwater.agent.bounds import Cuts
from lineage.core.complaints import HELP
from lineage.core.errors import InvalidInput

Asset = Annotated[str, Meta(max_length=10_000, description="A URN, DataHub URL, table name, dbt id or dag.task.")]
# The parts of a complaint. `check_complaint` refuses the bad ones, in the same words as everywhere else.
Since = Annotated[str, Meta(description=HELP["since"])]
Until = Annotated[str, Meta(description=HELP["until"])]
Expected = Annotated[float | str, Meta(description=HELP["expected"])]
Direction = Annotated[str, Meta(description=f"{HELP['direction']} `low` or `high`.")]


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    title: str
    description: str
    takes: type[Arguments]
    gives: type[msgspec.Struct]
    run: Callable[[Any], dict[str, Any]]
    # Where to find what a cut answer left out.
    whole: str
    read_only: bool = True

    def call(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        # Models often send null for what they mean to leave out.
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            parsed = msgspec.convert(given, self.takes)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"{error}. {self.name} takes: {', '.join(self.takes.__struct_fields__)}.") from None
        return self.run(parsed)

    def listing(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            title=self.title,
            description=self.description,
            inputSchema=_schema(self.takes),
            outputSchema=_schema(extended(self.gives, ("cut", Cuts | UnsetType, UNSET))),
            annotations=types.ToolAnnotations(
                title=self.title,
                readOnlyHint=self.read_only,
                destructiveHint=False,
                idempotentHint=self.read_only,
                # Answers quote text that anyone with access to the catalog can have written.
                openWorldHint=True,
            ),
        )


def extended(shape: type[msgspec.Struct], *fields: Any) -> type[msgspec.Struct]:
    return msgspec.defstruct(shape.__name__, fields, bases=(shape,), kw_only=True)


def _schema(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """MCP wants an object at the root, where msgspec puts a reference."""
    definitions = msgspec.json.schema(shape)["$defs"]
    root: dict[str, Any] = definitions.pop(shape.__name__)
    return root | ({"$defs": definitions} if definitions else {})
