"""Keeping grades, and each asset's latest."""

from collections.abc import Sequence

from django.utils import timezone

from approvals.canonical import storable, storable_text
from approvals.locks import lock
from incidents.models import StoredSnapshot
from incidents.models.jobs import Job
from incidents.models.trust import TrustAsset, TrustGrade
from incidents.trust.plans import basis
from incidents.trust.services.publishing import withdraw_plans
from lineage.core.snapshot import Asset, Snapshot
from lineage.core.times import moment
from lineage.core.urns import name_of
from lineage.trust.policy import TrustPolicy
from lineage.trust.result import Trust

# Of one check. The rest follows from the stored snapshot.
MOST_EVIDENCE = 1000


def lock_grades() -> None:
    """First in any transaction that stores or proposes grades: each touches the rows of others' jobs."""
    lock("trust")


class Unsaved:
    """A finished grade, with its snapshot compressed, so that a step's worth of them is small."""

    def __init__(self, grade: TrustGrade, snapshot: Snapshot, trust: Trust, policy: TrustPolicy) -> None:
        self.grade, self.at = grade, moment(snapshot.at)
        self.snapshot = StoredSnapshot(trust.snapshot, snapshot.compress())
        self.root: Asset = next(asset for asset in snapshot.assets if asset.urn == snapshot.root)
        grade.state = Job.State.DONE
        grade.finished_at = timezone.now()
        grade.at = self.at
        grade.result, grade.policy = storable(trust.abridged(MOST_EVIDENCE)), storable(policy)
        grade.snapshot_id, grade.basis = trust.snapshot, basis(trust)
        grade.score = trust.score
        grade.grade = trust.grade
        grade.unverified = trust.unverified
        grade.upstream = trust.upstream
        if trust.fix_first:
            grade.fix_first, grade.gain = trust.fix_first[0].action, trust.fix_first[0].gain


def store(made: Sequence[Unsaved]) -> None:
    """At most one for each asset. A grade from an older reading joins the history, and is not the latest."""
    rows = TrustAsset.objects.filter(urn__in=[one.root.urn for one in made]).select_related("latest")
    assets = {asset.urn: asset for asset in rows.defer("latest__result", "latest__policy")}
    fresh = [TrustAsset(urn=one.root.urn) for one in made if one.root.urn not in assets]
    assets |= {asset.urn: asset for asset in TrustAsset.objects.bulk_create(fresh)}
    StoredSnapshot.objects.bulk_create([one.snapshot for one in made], ignore_conflicts=True, batch_size=50)
    for one in made:
        one.grade.asset = assets[one.root.urn]
    for grade in [one.grade for one in made if one.grade.pk]:
        grade.save()
    TrustGrade.objects.bulk_create([one.grade for one in made if not one.grade.pk], batch_size=50)
    changed = []
    for one in made:
        asset = assets[one.root.urn]
        root = one.root
        if asset.latest and asset.latest.at and asset.latest.at > one.at:
            continue
        if asset.latest and asset.latest.basis != one.grade.basis:
            changed.append(asset)
        asset.latest, asset.name, asset.type = one.grade, storable_text(name_of(root.urn)), root.type
        asset.urns = list(root.urns)
        asset.owners = list(root.owners)
        asset.domains = list(root.domains)
    TrustAsset.objects.bulk_update(assets.values(), ["latest", "name", "type", "urns", "owners", "domains"], 250)
    withdraw_plans(changed)
