"""What to do when another ledger runs a cluster under one of our ids.

Nothing in EMR shows whether that ledger is another team's, or our own and lost. So a person has to say.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from emr_reconciler.digest import digest
from emr_reconciler.emr.ownership import DEFAULT_OWNER, Ownership, is_format_1
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.head import Claim, Head
from emr_reconciler.state.record import Record
from emr_reconciler.text import first_few


@dataclass(frozen=True)
class Dispute:
    """Why one job flow is blocked."""

    claims: tuple[Claim, ...]  # all that `approve` would settle
    approval: str
    finding: Finding
    takes_over: bool  # on approval; otherwise the two owners only go their own ways


def is_new(head: Head, records: Mapping[str, Record]) -> bool:
    """Whether the ledger has never had a cluster."""
    return not (head.inherited or any(head.last_sent.values()) or any(record.cluster for record in records.values()))


def is_another_ledgers(head: Head, record: Record | None, tags: Ownership, created_at: float) -> bool:
    """Tags with no token were copied by hand, and are no ledger's."""
    if not tags.token or head.owns(tags, created_at):
        return False
    return record is None or all(cluster.token != tags.token for cluster in record.own_clusters)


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
    by_claimant: dict[str, list[Claim]] = defaultdict(list)
    for claim in head.claims:
        if claim.job_flow in ids or not is_format_1(claim.origin):
            by_claimant[_claimant(claim, head)].append(claim)
    # Where a job flow has several, the one that comes last here is shown: our own owner's, and the newest.
    shown: dict[str, Claim] = {}
    for claim in sorted(head.claims, key=lambda claim: (claim.owner == head.owner, claim.created_at)):
        dismissed_at = records[claim.job_flow].claims_dismissed_at if claim.job_flow in records else 0
        if claim.job_flow in ids and claim.created_at > dismissed_at and owner_matters(claim.owner, head, new):
            shown[claim.job_flow] = claim
    found = {id: _dispute(claim, by_claimant[_claimant(claim, head)], head, new) for id, claim in shown.items()}
    if new and found:
        first = min(found.values(), key=lambda dispute: (not dispute.takes_over, dispute.finding.text))
        of_the_others = replace(first, finding=replace(first.finding, code=Reason.NEW_LEDGER_BLOCKED))
        return dict.fromkeys(ids, of_the_others) | found
    return found


def approved(head: Head, dispute: Dispute, now: float) -> Head:
    if not dispute.takes_over:
        return replace(head, separate_from=sorted({*head.separate_from, dispute.claims[0].owner}))
    # Should that ledger not be lost after all, its next launch is a new claim.
    until = max(now, *(claim.created_at for claim in dispute.claims))
    inherited = head.inherited | {claim.origin: until for claim in dispute.claims}
    others = [claim for claim in head.claims if claim not in dispute.claims]
    return replace(head, inherited=inherited, claims=others, foreign_clusters=[], discovered_at=None, rebuilding=True)


def _claimant(claim: Claim, head: Head) -> str:
    """The party that one approval covers: another owner, one ledger, or whoever wrote format 1 tags with our ids."""
    if claim.owner != head.owner:
        return f"owner {claim.owner}"
    return "format 1" if is_format_1(claim.origin) else f"ledger {claim.origin}"


def _dispute(claim: Claim, related: list[Claim], head: Head, ledger_is_new: bool) -> Dispute:
    """`related` are all the claims of its claimant. The finding names their job flows, so that none is a surprise."""
    takes_over = claim.owner == head.owner
    # It names no cluster, so that it outlasts the claimant's next launch.
    approval = digest(sorted({each.origin for each in related}) if takes_over else claim.owner, length=8)
    lead = "this ledger is new, and launches nothing: " if ledger_is_new else ""
    launched = f"launched {claim.cluster_id} as {claim.job_flow!r}"
    if not takes_over:
        message = f"{lead}owner {claim.owner!r} {launched}"
        remedy = (
            f"if --owner was forgotten, pass `--owner {claim.owner}`. For a second environment, pass an --owner of "
            f"its own, or `approve {approval}` launches beside it"
        )
        finding = Finding(Kind.BLOCKED, Reason.CLAIMED_BY_ANOTHER_OWNER, claim.owner, message, remedy)
        return Dispute(tuple(related), approval, finding, takes_over)
    if ledger_is_new:
        if_theirs = "pass another --owner"
    else:
        if_theirs = (
            "one of you needs another metadata.id or --owner, under which that work starts afresh; if they move, "
            f"`resolve {claim.job_flow} --retry` goes on"
        )
    job_flows = first_few(sorted({each.job_flow for each in related}), shown=10)
    message = f"{lead}another ledger of owner {head.owner!r} {launched}"
    remedy = (
        f"if that is another team's, {if_theirs}. If it is yours, pass its --state or, if it is lost, "
        f"`approve {approval}` takes over its clusters of {job_flows}"
    )
    finding = Finding(Kind.BLOCKED, Reason.CLAIMED_BY_ANOTHER_LEDGER, claim.origin, message, remedy)
    return Dispute(tuple(related), approval, finding, takes_over)
