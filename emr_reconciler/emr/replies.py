"""Turns EMR's replies into typed values. Their times have already been turned into seconds since the epoch."""

from enum import StrEnum
from typing import TypeVar

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import ObservedCluster, ObservedFleet, ObservedGroup, ObservedStep, WriteReply
from emr_reconciler.emr.states import CapacityState, ClusterState, EndCode, OnFailure, StepState
from emr_reconciler.errors import UserError
from emr_reconciler.redaction.values import Redactor

E = TypeVar("E", bound=StrEnum)

_DETACHED_POLICY_STATES = ("DETACHING", "DETACHED", "FAILED")


def read_cluster(raw: Json) -> ObservedCluster:
    status = raw.get("Status") or {}
    timeline = status.get("Timeline", {})
    return ObservedCluster(
        id=raw["Id"],
        name=raw.get("Name", ""),
        state=_state(ClusterState, raw),
        reason=reason_in(status),
        end_code=_if_known(EndCode, status.get("StateChangeReason", {}).get("Code")),
        created_at=timeline.get("CreationDateTime"),
        ready_at=timeline.get("ReadyDateTime"),
        ended_at=timeline.get("EndDateTime"),
        tags={tag["Key"]: tag.get("Value", "") for tag in raw.get("Tags", ())},
        log_uri=raw.get("LogUri"),
        has_fleets=raw.get("InstanceCollectionType") == "INSTANCE_FLEET",
        keep_alive=not raw.get("AutoTerminate", False),
        termination_protected=raw.get("TerminationProtected", False),
        unhealthy_node_replacement=raw.get("UnhealthyNodeReplacement", False),
        step_concurrency_level=raw.get("StepConcurrencyLevel", 1),
        extended_support=raw.get("ExtendedSupport", False),
        raw=raw,
    )


def read_step(raw: Json) -> ObservedStep:
    status = raw.get("Status") or {}
    timeline = status.get("Timeline", {})
    reason = reason_in(status)
    if reason:  # it can quote a password in the step's arguments, which the manifest may no longer hold
        reason = Redactor().knowing(raw.get("Config")).text(reason)
    return ObservedStep(
        id=raw["Id"],
        name=raw.get("Name", ""),
        state=_state(StepState, raw),
        reason=reason,
        created_at=timeline.get("CreationDateTime"),
        started_at=timeline.get("StartDateTime"),
        ended_at=timeline.get("EndDateTime"),
        on_failure=_if_known(OnFailure, raw.get("ActionOnFailure")),
        log_uri=raw.get("LogUri"),
        raw=raw,
    )


def read_group(raw: Json) -> ObservedGroup:
    status = raw.get("Status") or {}
    requested_version = raw.get("ConfigurationsVersion")
    applied_version = raw.get("LastSuccessfullyAppliedConfigurationsVersion")
    was_reconfigured = requested_version and applied_version is not None
    return ObservedGroup(
        id=raw["Id"],
        name=raw.get("Name", ""),
        state=_if_known(CapacityState, status.get("State")),
        reason=reason_in(status),
        role=raw.get("InstanceGroupType", "").lower(),
        instance_type=raw.get("InstanceType", ""),
        market=raw.get("Market"),
        requested_count=raw.get("RequestedInstanceCount", 0),
        running_count=raw.get("RunningInstanceCount", 0),
        auto_scaling_policy=_attached_policy(raw.get("AutoScalingPolicy")),
        configurations=raw.get("LastSuccessfullyAppliedConfigurations" if was_reconfigured else "Configurations"),
        requested_version=requested_version,
        applied_version=applied_version,
        raw=raw,
    )


def read_fleet(raw: Json) -> ObservedFleet:
    status = raw.get("Status") or {}
    # Some replies show only what the fleet has, and not what it was asked for.
    prefix = "Target" if "TargetOnDemandCapacity" in raw or "TargetSpotCapacity" in raw else "Provisioned"
    return ObservedFleet(
        id=raw["Id"],
        name=raw.get("Name", ""),
        state=_if_known(CapacityState, status.get("State")),
        reason=reason_in(status),
        role=raw.get("InstanceFleetType", "").lower(),
        on_demand_target=raw.get(f"{prefix}OnDemandCapacity", 0),
        spot_target=raw.get(f"{prefix}SpotCapacity", 0),
        raw=raw,
    )


def read_write_reply(raw: Json) -> WriteReply:
    not_cancelled = [each for each in raw.get("CancelStepsInfoList", ()) if each.get("Status") == "FAILED"]
    refusal = (not_cancelled[0].get("Reason") or "it gave no reason") if not_cancelled else None
    return WriteReply(raw.get("JobFlowId"), tuple(raw.get("StepIds", ())), refusal)


def reason_in(status: Json) -> str:
    """EMR spreads its explanation over several fields, and often repeats itself."""
    change = status.get("StateChangeReason", {})
    failure = status.get("FailureDetails", {})
    details = [detail.get("ErrorMessage") for detail in status.get("ErrorDetails", ())]
    phrases = [change.get("Code"), change.get("Message"), failure.get("Reason"), failure.get("Message"), *details]
    return ": ".join(dict.fromkeys(phrase.strip().rstrip(".") for phrase in phrases if phrase and phrase != "NONE"))


def _attached_policy(policy: Json | None) -> Json | None:
    if not policy or policy.get("Status", {}).get("State") in _DETACHED_POLICY_STATES:
        return None
    return {key: policy[key] for key in ("Constraints", "Rules") if policy.get(key)}


def _state(states: type[E], raw: Json) -> E:
    """Guessing at a new state of a cluster or step could run work twice, so it is an error."""
    reported = (raw.get("Status") or {}).get("State")
    state = _if_known(states, reported)
    if state is None:
        raise UserError(f"EMR says that {raw['Id']} is {reported}, a state that we do not know; upgrade emr-reconciler")
    return state


def _if_known(values: type[E], value: str | None) -> E | None:
    return values.__members__.get(value or "")
