"""What a trust grade writes into DataHub, given what DataHub shows."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from approvals.canonical import canonical
from approvals.plans import Change
from incidents.integrations.datahub.plans.contents import AddTag, Property, RemoveTag, SetProperties
from incidents.models.trust import TrustAsset, TrustGrade
from lineage.core.urns import OURS
from lineage.trust.result import Trust, counted
from lineage.trust.rubric import LEAST

UNVERIFIED = AddTag(
    tag=f"urn:li:tag:{OURS}trust-unverified",
    name="Trust-Unverified",
    description="Do not rely on this asset's Trust-Grade tag: the asset has no upstream lineage, or Headwater could "
    "not read all of it. The property “Trust basis” says which.",
)
GRADE_TAGS: dict[str, AddTag] = {
    letter: AddTag(
        tag=f"urn:li:tag:{OURS}trust-grade-{letter.lower()}",
        name=f"Trust-Grade-{letter}",
        description=f"Headwater's trust grade {letter}. From 100, points go for upstream assets that are unowned, "
        "undescribed or unhealthy, for sensitive data with no owner or steward, and for missing lineage. "
        f"{', '.join(f'{one} needs {least}' for one, least in LEAST.items() if least)}; an unhealthy chain gets D at "
        f"best. The asset's own reasons are in its property “Trust basis”. Beside the tag {UNVERIFIED.name}, "
        "the grade is not to be relied on.",
    )
    for letter in LEAST
}
TAGS = (*GRADE_TAGS.values(), UNVERIFIED)
GRADE = f"{OURS}trust-grade"
BASIS = f"{OURS}trust-basis"


class Shown(Struct, frozen=True):
    """What one entity shows of a grade."""

    # Ours, and any others of the same names.
    tags: frozenset[str] = frozenset()
    properties: Mapping[str, tuple[object, ...]] = {}
    # Another plan may yet change it, so nothing counts as written already.
    unsettled: bool = False


def basis(trust: Trust) -> list[str]:
    """It has no time in it, so that the same grade again changes nothing."""
    return [
        f"Grade {trust.label}: {trust.score} of 100, over {counted(trust.upstream, 'upstream asset')}.",
        *(f"Unverified: {doubt}" for doubt in trust.doubts),
        *([f"An unhealthy chain gets no better than {trust.grade}."] if trust.capped else []),
        *(f"{one.summary} Minus {one.penalty}." for one in trust.findings if one.penalty),
    ]


def fingerprint(grade: TrustGrade) -> str:
    return hashlib.sha256(canonical(grade.basis)).hexdigest()


def changes(graded: Iterable[tuple[TrustAsset, TrustGrade]], shown: Mapping[str, Shown]) -> tuple[Change, ...]:
    """Like changes are together, and so are sent together.

    Wherever a plan stops, no asset has gained a second letter, or an unverified one without the warning.
    """
    staged = [one for asset, grade in graded if asset.urn in shown for one in _changes(asset, grade, shown)]
    staged.sort(key=lambda one: (one[0], repr(one[1].content), one[1].target))
    return tuple(change for _, change in staged)


def _changes(asset: TrustAsset, grade: TrustGrade, shown: Mapping[str, Shown]) -> Iterator[tuple[int, Change]]:
    own = shown[asset.urn]
    letter = GRADE_TAGS[grade.grade]
    wanted = {0: UNVERIFIED, 2: letter} if grade.unverified else {2: letter}
    for stage, tag in wanted.items():
        if own.unsettled or tag.tag not in own.tags:
            yield stage, tag.on(asset.urn)
    # DataHub shows a sibling's tags as the asset's own.
    for urn in (urn for urn in asset.urns if urn in shown):
        for old in shown[urn].tags - {tag.tag for tag in wanted.values()}:
            yield 3 if old == UNVERIFIED.tag else 1, RemoveTag(tag=old).on(urn)
    label = f"{grade.grade} (unverified)" if grade.unverified else grade.grade
    properties = (
        Property(id=GRADE, name="Trust grade", description="Headwater's trust grade, A to F.", values=(label,)),
        Property(id=BASIS, name="Trust basis", description="Why it has its trust grade.", values=tuple(grade.basis)),
    )
    if own.unsettled or any(own.properties.get(one.id) != one.values for one in properties):
        yield 4, SetProperties(properties=properties).on(asset.urn)
