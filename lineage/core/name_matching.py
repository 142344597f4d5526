"""How well an asset's name fits what someone has typed so far."""

from collections.abc import Iterable

from lineage.core.urns import name_of


def closest(urns: Iterable[str], text: str) -> list[str]:
    """Whole names first, then those that start with the text, then those that contain it. Ties keep their order."""
    typed = "_".join(text.casefold().split())

    def distance(urn: str) -> tuple[bool, bool, bool]:
        name = "." + "_".join(name_of(urn).casefold().split())
        return not name.endswith(f".{typed}"), f".{typed}" not in name, typed not in name

    return sorted(dict.fromkeys(urns), key=distance)
