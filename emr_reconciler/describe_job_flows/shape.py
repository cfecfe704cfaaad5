"""A job flow as DescribeJobFlows gave it, and the way there and back from what today's calls return."""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_pascal

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import Observed, ObservedCluster, ObservedGroup, ObservedStep
from emr_reconciler.emr.replies import read_cluster, read_group, read_step, reason_in
from emr_reconciler.emr.states import ACTIVE_STATES, ClusterState, EndCode, StepState
from emr_reconciler.manifest.base import Count
from emr_reconciler.times import iso

T = TypeVar("T")

# Each of the old call's states, and what it is called now.
STATES = {
    **{state.value: state for state in ACTIVE_STATES},
    "SHUTTING_DOWN": ClusterState.TERMINATING,
    "TERMINATED": ClusterState.TERMINATED,
    "COMPLETED": ClusterState.TERMINATED,
    "FAILED": ClusterState.TERMINATED_WITH_ERRORS,
}


def _old_state(state: str) -> str:
    if state not in STATES:
        raise ValueError(f"{state!r} is not one of {', '.join(STATES)}")
    return state


# XML cannot tell an empty list from empty text.
Many = Annotated[list[T], BeforeValidator(lambda value: value or [])]
Instant = Annotated[
    datetime,
    AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC)),
    PlainSerializer(lambda at: iso(at.timestamp())),
]


class _Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, hide_input_in_errors=True, defer_build=True)

    def to_api(self) -> Json:
        return self.model_dump(by_alias=True, exclude_none=True)


class _Progress(_Shape):
    state: str
    creation_date_time: Instant
    start_date_time: Instant | None = None
    ready_date_time: Instant | None = None
    end_date_time: Instant | None = None
    last_state_change_reason: str | None = None

    @property
    def timeline(self) -> dict[str, float]:
        times = {to_pascal(field): at for field, at in self if isinstance(at, datetime)}
        return {event: at.timestamp() for event, at in times.items()}

    def status(self, state: str) -> Json:
        reason = {"Message": self.last_state_change_reason}
        return {"Status": {"State": state, "StateChangeReason": reason, "Timeline": self.timeline}}


class _FlowProgress(_Progress):
    state: Annotated[str, AfterValidator(_old_state)]


class _StepProgress(_Progress):
    state: Literal["PENDING", "RUNNING", "CONTINUE", "COMPLETED", "CANCELLED", "FAILED", "INTERRUPTED"]


class _Group(_Progress):
    instance_group_id: str | None = None
    name: str | None = None
    market: Literal["ON_DEMAND", "SPOT"]
    instance_role: Literal["MASTER", "CORE", "TASK"]
    bid_price: str | None = None
    instance_type: str
    instance_request_count: Count
    instance_running_count: Count
    custom_ami_id: str | None = None


class _Placement(_Shape):
    availability_zone: str | None = None


class _Instances(_Shape):
    master_instance_type: str
    master_public_dns_name: str | None = None
    slave_instance_type: str | None = None
    instance_count: Count
    instance_groups: Many[_Group] | None = None
    normalized_instance_hours: int | None = None
    ec2_key_name: str | None = None
    ec2_subnet_id: str | None = None
    placement: Annotated[_Placement | None, BeforeValidator(lambda value: value or None)] = None
    keep_job_flow_alive_when_no_steps: bool
    termination_protected: bool | None = None
    unhealthy_node_replacement: bool | None = None
    hadoop_version: str | None = None


class _Property(_Shape):
    key: str
    value: str = ""


class _Jar(_Shape):
    properties: Many[_Property] = Field(default_factory=list)
    jar: str
    main_class: str | None = None
    args: Many[str] = Field(default_factory=list)


class _StepConfig(_Shape):
    name: str
    action_on_failure: str | None = None
    hadoop_jar_step: _Jar


class _Step(_Shape):
    step_config: _StepConfig
    execution_status_detail: _StepProgress


class _Script(_Shape):
    path: str
    args: Many[str] = Field(default_factory=list)


class _BootstrapConfig(_Shape):
    name: str
    script_bootstrap_action: _Script


class _Bootstrap(_Shape):
    bootstrap_action_config: _BootstrapConfig


class JobFlow(_Shape):
    job_flow_id: str
    name: str
    log_uri: str | None = None
    log_encryption_kms_key_id: str | None = None
    ami_version: str | None = None
    execution_status_detail: _FlowProgress
    instances: _Instances
    steps: Many[_Step]
    bootstrap_actions: Many[_Bootstrap] | None = None
    supported_products: Many[str] | None = None
    visible_to_all_users: bool | None = None
    job_flow_role: str | None = None
    service_role: str | None = None
    auto_scaling_role: str | None = None
    scale_down_behavior: str | None = None

    @property
    def state(self) -> ClusterState:
        """By today's name."""
        return STATES[self.execution_status_detail.state]


def state_of(cluster: ObservedCluster) -> str:
    if cluster.state is ClusterState.TERMINATED and cluster.end_code is EndCode.ALL_STEPS_COMPLETED:
        return "COMPLETED"
    return next(old for old, new in STATES.items() if new == cluster.state)


def job_flow_of(seen: Observed) -> JobFlow:
    """Fields whose names have not changed carry over, and the shape drops the rest."""
    assert seen.cluster
    raw = seen.cluster.raw
    network = seen.cluster.raw.get("Ec2InstanceAttributes", {})
    hadoop = (each.get("Version") for each in raw.get("Applications", ()) if each.get("Name", "").lower() == "hadoop")
    zone = network.get("Ec2AvailabilityZone")
    instances = {
        "Placement": zone and {"AvailabilityZone": zone},
        "KeepJobFlowAliveWhenNoSteps": seen.cluster.keep_alive,
        "HadoopVersion": next(hadoop, None),
    }
    scripts = [
        {"Name": each.get("Name", ""), "ScriptBootstrapAction": each | {"Path": each.get("ScriptPath", "")}}
        for each in seen.bootstrap_actions
    ]
    renamed = {
        "JobFlowId": seen.cluster_id,
        "AmiVersion": raw.get("RunningAmiVersion") or raw.get("RequestedAmiVersion"),
        "ExecutionStatusDetail": _progress(raw, state_of(seen.cluster)),
        "Instances": raw | network | instances | _capacity(seen),
        "Steps": list(map(_step, seen.steps)),
        "BootstrapActions": [{"BootstrapActionConfig": script} for script in scripts],
        "JobFlowRole": network.get("IamInstanceProfile"),
    }
    return JobFlow.model_validate(raw | renamed)


def _progress(raw: Json, state: str) -> Json:
    status = raw["Status"]
    reason = reason_in(status) if "FailureDetails" in status else status.get("StateChangeReason", {}).get("Message")
    return {**status.get("Timeline", {}), "State": state, "LastStateChangeReason": reason or None}


def _capacity(seen: Observed) -> Json:
    """The old shape has no fleets, and demands a worker type even of a single node."""
    types: dict[str, str] = {}
    for raw in (item.raw for item in seen.capacity):
        first = (raw.get("InstanceTypeSpecifications") or [raw])[0]
        types.setdefault(raw.get("InstanceFleetType") or raw["InstanceGroupType"], first["InstanceType"])
    master = types.get("MASTER", "unknown")
    return {
        "MasterInstanceType": master,
        "SlaveInstanceType": types.get("CORE", master),
        "InstanceCount": seen.size,
        "InstanceGroups": None if seen.has_fleets else list(map(_group, seen.groups)),
    }


def _group(group: ObservedGroup) -> Json:
    renamed = {
        "InstanceGroupId": group.id,
        "InstanceRole": group.raw["InstanceGroupType"],
        "InstanceRequestCount": group.requested_count,
        "InstanceRunningCount": group.running_count,
    }
    return group.raw | renamed | _progress(group.raw, group.raw["Status"]["State"])


def _step(step: ObservedStep) -> Json:
    config = step.raw.get("Config", {})
    properties = [{"Key": key, "Value": value} for key, value in config.get("Properties", {}).items()]
    state = step.state
    if state is StepState.CANCEL_PENDING:  # the old call had no such state
        state = StepState.RUNNING if step.started_at else StepState.PENDING
    return {
        "StepConfig": step.raw | {"HadoopJarStep": {"Jar": "", **config, "Properties": properties}},
        "ExecutionStatusDetail": _progress(step.raw, state.value),
    }


def observed_of(flow: JobFlow) -> Observed:
    """Steps and groups get made-up ids where the file has none."""
    instances = flow.instances
    api = flow.to_api()
    network = api["Instances"] | {
        "IamInstanceProfile": flow.job_flow_role,
        "Ec2AvailabilityZone": instances.placement and instances.placement.availability_zone,
    }
    renamed = {
        "Id": flow.job_flow_id,
        "RequestedAmiVersion": flow.ami_version,
        "AutoTerminate": not instances.keep_job_flow_alive_when_no_steps,
        "Ec2InstanceAttributes": network,
    }
    scripts = (each.bootstrap_action_config for each in flow.bootstrap_actions or ())
    return Observed(
        flow.job_flow_id,
        cluster=read_cluster(api | api["Instances"] | renamed | flow.execution_status_detail.status(flow.state)),
        steps=[_listed_step(step, f"{flow.job_flow_id}/{number}") for number, step in enumerate(flow.steps)],
        groups=[_listed_group(group, f"ig-{number}") for number, group in enumerate(instances.instance_groups or ())],
        bootstrap_actions=[
            {
                "Name": each.name,
                "ScriptPath": each.script_bootstrap_action.path,
                "Args": each.script_bootstrap_action.args,
            }
            for each in scripts
        ],
    )


def _listed_group(group: _Group, id: str) -> ObservedGroup:
    renamed = {
        "Id": group.instance_group_id or id,
        "InstanceGroupType": group.instance_role,
        "RequestedInstanceCount": group.instance_request_count,
    }
    return read_group(group.to_api() | renamed | group.status(group.state))


def _listed_step(step: _Step, id: str) -> ObservedStep:
    jar = step.step_config.hadoop_jar_step
    progress = step.execution_status_detail
    config = jar.to_api() | {"Properties": {each.key: each.value for each in jar.properties}}
    state = "RUNNING" if progress.state == "CONTINUE" else progress.state
    return read_step(step.step_config.to_api() | {"Id": id, "Config": config} | progress.status(state))
