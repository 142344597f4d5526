"""The types of effect in a recall's `waiver` plans."""

from incidents.core.plans import Content, Wording


class ReleaseHold(Content, frozen=True, kw_only=True):
    type = "release_hold"
    wording = Wording(planned="Release, without proof,", done="Released, without proof,", detail="reason")
    handler = "incidents.recalls.effects.waivers.release_hold_handler"

    incident: int
    reason: str
    # The asker vouches that the asset is clean, so that what is made from it can be proven.
    repaired: bool = False


class WithdrawRecall(Content, frozen=True, kw_only=True):
    type = "withdraw_recall"
    wording = Wording(planned="Withdraw the recall of", done="Withdrew the recall of", detail="reason")
    handler = "incidents.recalls.effects.waivers.withdraw_recall_handler"

    incident: int
    reason: str


class AcceptPartialMap(Content, frozen=True, kw_only=True):
    type = "accept_partial_map"
    wording = Wording(planned="Accept a partial map below", done="Accepted a partial map below", detail="reason")
    handler = "incidents.recalls.effects.waivers.accept_partial_map_handler"

    incident: int
    reason: str
    # The assets whose readers are not all known.
    cut_at: tuple[str, ...]
