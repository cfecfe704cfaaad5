"""What to do when another ledger runs a cluster under one of our ids.

Nothing in EMR shows whether that ledger is another team's, or our own and lost. So a person has to say.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from emr_reconciler.model.base import digest
from emr_reconciler.model.marks import DEFAULT_OWNER
from emr_reconciler.model.record import Claim, Head, Record


@dataclass(frozen=True)
class Dispute:
    """Why one job flow is blocked."""

    claims: tuple[Claim, ...]  # all that `approve` would settle
    approval: str
    text: str
    can_be_dismissed: bool  # by `resolve --retry`


def is_new(head: Head, records: Mapping[str, Record]) -> bool:
    """Whether the ledger has never had a cluster."""
    return not (head.inherited or any(head.last_sent.values()) or any(record.cluster for record in records.values()))


def owner_matters(owner: str, head: Head, ledger_is_new: bool) -> bool:
    """Another owner's clusters matter only where --owner may have been forgotten."""
    return owner == head.owner or (ledger_is_new and head.owner == DEFAULT_OWNER and owner not in head.separate_from)


def with_claim(claims: list[Claim], claim: Claim) -> list[Claim]:
    """One claim is enough for each ledger and id, so the newest stays."""
    key = claim.owner, claim.origin, claim.job_flow
    same = [each for each in claims if (each.owner, each.origin, each.job_flow) == key]
    if any(each.created_at >= claim.created_at for each in same):
        return claims
    return [*(each for each in claims if each not in same), claim]


def disputes(head: Head, records: Mapping[str, Record], ids: Collection[str]) -> dict[str, Dispute]:
    """By job flow, of those in `ids`. A new ledger that meets any claim is blocked as a whole."""
    if not head.claims:
        return {}
    new = is_new(head, records)
    by_id: dict[str, list[Claim]] = defaultdict(list)
    for claim in sorted(head.claims, key=lambda claim: (claim.owner != head.owner, claim.job_flow, -claim.created_at)):
        dismissed_at = records[claim.job_flow].claims_dismissed_at if claim.job_flow in records else 0
        if claim.job_flow in ids and claim.created_at > dismissed_at and owner_matters(claim.owner, head, new):
            by_id[claim.job_flow].append(claim)
    if not (new and by_id):
        return {id: _dispute_in_one_job_flow(tuple(claims), head) for id, claims in by_id.items()}
    everything = tuple(claim for claims in by_id.values() for claim in claims)
    return dict.fromkeys(ids, _dispute_in_a_new_ledger(everything, head))


def approved(head: Head, dispute: Dispute, now: float) -> Head:
    """Our owner's ledgers are taken over, and their records rebuilt. Other owners are left to go their own way."""
    origins = {claim.origin for claim in dispute.claims if claim.owner == head.owner}
    owners = {claim.owner for claim in dispute.claims} - {head.owner}
    head = replace(head, separate_from=sorted({*head.separate_from, *owners}))
    if not origins:
        return head
    # Should that ledger not be lost after all, its next launch is a new claim.
    inherited = head.inherited | dict.fromkeys(origins, now)
    others = [claim for claim in head.claims if claim.owner != head.owner or claim.origin not in origins]
    return replace(head, inherited=inherited, claims=others, strangers=[], surveyed_at=None, lost=True)


def _approval(claims: tuple[Claim, ...], head: Head) -> str:
    """Names ledgers and owners rather than clusters, so that it outlasts their next launch."""
    return digest(sorted({claim.origin if claim.owner == head.owner else claim.owner for claim in claims}), length=8)


def _dispute_in_a_new_ledger(claims: tuple[Claim, ...], head: Head) -> Dispute:
    claim, approval = claims[0], _approval(claims, head)
    if claim.owner == head.owner:
        advice = f"If that is another team's, pass another --owner. {_advice_if_ours(approval)}"
    else:
        advice = (
            f"If --owner was forgotten, pass `--owner {claim.owner}`. If this is meant to be a second environment, "
            f"give it an --owner of its own, or `approve {approval}` launches its clusters beside those"
        )
    text = f"this ledger is new, and launches nothing: {_whose(claim, head)}. {advice}"
    return Dispute(claims, approval, text, can_be_dismissed=False)


def _dispute_in_one_job_flow(claims: tuple[Claim, ...], head: Head) -> Dispute:
    claim, approval = claims[0], _approval(claims, head)
    text = (
        f"{_whose(claim, head)}. If that is another team's, one of you needs another --owner or metadata.id; once "
        f"they have moved, `resolve {claim.job_flow} --retry` goes on. {_advice_if_ours(approval)}"
    )
    return Dispute(claims, approval, text, can_be_dismissed=True)


def _whose(claim: Claim, head: Head) -> str:
    who = f"another ledger of owner {head.owner!r}" if claim.owner == head.owner else f"owner {claim.owner!r}"
    return f"{who} launched {claim.cluster_id} as {claim.job_flow!r}"


def _advice_if_ours(approval: str) -> str:
    return f"If it is yours, pass its --state or, if it is lost, `approve {approval}` takes over all its clusters"
