"""A responder's word in place of a computed cause. It is marked as theirs, and cites what they said."""

from collections.abc import Sequence

import msgspec

from lineage.core.errors import AssetAmbiguous, AssetUnknown, InvalidInput
from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.reproduce import show_incident
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.urns import column_name, name_of, names
from lineage.core.walk import Walk
from lineage.diagnosis.result import Cause, Choice, Diagnosis, Overruling, Rejected

DISPLACED = "It was the computed cause, and {} overruled that."


def choose(snapshot: Snapshot, spellings: Sequence[str]) -> str:
    """The asset of the snapshot that goes by one of these names."""
    for fold in (str, str.casefold):
        wanted = {fold(spelling) for spelling in spellings}
        found = [asset for asset in snapshot.assets if any(fold(name) in wanted for name in _names(asset))]
        if len(found) > 1:
            urns = [asset.urn for asset in found]
            raise AssetAmbiguous(f"{spellings[0]} names several assets. Type one of: {', '.join(urns[:10])}", urns)
        if found and found[0].presence != "present":
            raise InvalidInput(f"{spellings[0]} is not in DataHub, so it cannot be named as a cause.")
        if found:
            return found[0].urn
    raise AssetUnknown(f"{spellings[0]} is not {name_of(snapshot.root)}, nor upstream of it in this diagnosis.")


def _names(asset: Asset) -> list[str]:
    parts = name_of(asset.urn).split(".")
    return [*asset.urns, asset.dbt_id, *(".".join(parts[start:]) for start in range(len(parts)))]


def overrule(snapshot: Snapshot, computed: Diagnosis, overruling: Overruling) -> Diagnosis:
    graph = Graph(snapshot)
    walk = Walk([snapshot.root], graph.parents)
    chosen = {choice.asset: choice for choice in overruling.causes}
    causes = [
        _cause(
            graph.assets[urn],
            tuple(walk.back_from(urn)) if urn in walk else (urn, snapshot.root),
            choice,
            computed,
            overruling,
        )
        for urn, choice in chosen.items()
    ]
    displaced = [
        Rejected(
            asset=cause.asset,
            kind=cause.kind,
            column=cause.column,
            onset=cause.onset,
            reason=DISPLACED.format(overruling.by),
            on_path=False,
            evidence=cause.evidence[:1],
        )
        for cause in computed.causes
        if cause.asset not in chosen
    ]
    return msgspec.structs.replace(
        computed,
        verdict="cause_found",
        summary=f"{overruling.by} traced the problem in {name_of(snapshot.root)} to {names(list(chosen))}.",
        causes=tuple(causes),
        rejected=(*displaced, *(one for one in computed.rejected if one.asset not in chosen)),
        evidence=(),
        evidence_at=None,
        next_steps=(),
        overruled=overruling,
    )


def displaced_in(diagnosis: Diagnosis) -> set[str]:
    """The computed causes that a responder's took the place of."""
    word = diagnosis.overruled
    return {one.asset for one in diagnosis.rejected if word and one.reason == DISPLACED.format(word.by)}


def _cause(asset: Asset, path: tuple[str, ...], choice: Choice, computed: Diagnosis, overruling: Overruling) -> Cause:
    column = column_name(choice.column) if choice.column else None
    known: list[Cause | Rejected] = [*computed.causes, *computed.rejected]
    seen = [
        one
        for one in known
        if one.asset == asset.urn
        and one.kind != Kind.USAGE
        and choice.kind in (None, one.kind)
        and column in (None, one.column)
    ]
    kind = choice.kind or (seen[0].kind if seen else None)
    if kind is None or kind == Kind.USAGE:
        kinds = ", ".join(kind for kind in Kind if kind != Kind.USAGE)
        raise InvalidInput(f"No anomaly was found in {name_of(asset.urn)}, so say what kind of fault it has: {kinds}.")
    word = Evidence(
        asset=asset.urn,
        source="responder",
        field=column or "cause",
        observed=overruling.reason,
        expected=computed.summary,
        reproduce=show_incident(overruling.incident),
        summary=f"{overruling.by} named it as the cause",
        at=overruling.at,
    )
    # Naming a computed cause again keeps what was found of it, by which a recall can later tell that it is gone.
    if seen and isinstance(seen[0], Cause) and seen[0].finding:
        return msgspec.structs.replace(seen[0], confidence="probable", evidence=(word, *seen[0].evidence))
    return Cause(
        asset=asset.urn,
        aliases=asset.aliases,
        column=column or (seen[0].column if seen else None),
        kind=kind,
        onset=seen[0].onset if seen else min((cause.onset for cause in computed.causes), default=computed.at),
        last_good=None,
        confidence="probable",
        path=path,
        owners=asset.owners,
        domains=asset.domains,
        evidence=(word, *(item for one in seen[:1] for item in one.evidence)),
    )
