"""`spec.instances`: simple instances, groups and fleets, as RunJobFlow has them."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from emr_reconciler.aliases import Json
from emr_reconciler.emr.flatten import group_key
from emr_reconciler.manifest.base import ON, SWITCHABLE, Amount, AnyCase, Count, Filled, Model, Off, Short, Text
from emr_reconciler.manifest.scaling import AutoScalingPolicy, Market

Role: TypeAlias = Annotated[Literal["MASTER", "CORE", "TASK"], AnyCase]
OnDemandStrategy: TypeAlias = Annotated[Literal["lowest-price", "prioritized"], AnyCase]
SpotStrategy: TypeAlias = Annotated[
    Literal[
        "capacity-optimized",
        "price-capacity-optimized",
        "lowest-price",
        "diversified",
        "capacity-optimized-prioritized",
    ],
    AnyCase,
]


class Configuration(Model):
    classification: str
    properties: dict[str, str] | None = None
    configurations: tuple["Configuration", ...] = ()


class VolumeSpecification(Model):
    volume_type: str
    size_in_gb: Count
    iops: Count | None = None
    throughput: Count | None = None


class EbsBlockDeviceConfig(Model):
    volume_specification: VolumeSpecification
    volumes_per_instance: Annotated[int, Field(ge=0, le=128)] | None = None


class EbsConfiguration(Model):
    ebs_block_device_configs: tuple[EbsBlockDeviceConfig, ...] = ()
    ebs_optimized: bool | None = None


class InstanceGroup(Model):
    name: Short | None = None
    instance_role: Role
    instance_type: Filled
    instance_count: Count
    market: Market | None = None
    bid_price: Short | None = None
    custom_ami_id: Short | None = None
    ebs_configuration: EbsConfiguration | None = None
    configurations: tuple[Configuration, ...] = ()
    auto_scaling_policy: Annotated[Annotated[AutoScalingPolicy, ON] | Off, SWITCHABLE] | None = None

    @property
    def key(self) -> str:
        return group_key(self.instance_role, self.name or self.instance_type)

    def to_request(self) -> Json:
        """`off` is our own word for having no policy, so it is not sent."""
        return self.to_api(exclude={"auto_scaling_policy"} if self.auto_scaling_policy == "off" else None)


class InstanceTypeConfig(Model):
    instance_type: Filled
    weighted_capacity: Count | None = None
    bid_price: Short | None = None
    bid_price_as_percentage_of_on_demand_price: Amount | None = None
    priority: Amount | None = None
    custom_ami_id: Short | None = None
    ebs_configuration: EbsConfiguration | None = None
    configurations: tuple[Configuration, ...] = ()


class CapacityReservationOptions(Model):
    usage_strategy: Annotated[Literal["use-capacity-reservations-first"], AnyCase] | None = None
    capacity_reservation_preference: Annotated[Literal["open", "none"], AnyCase] | None = None
    capacity_reservation_resource_group_arn: Short | None = None


class SpotSpecification(Model):
    timeout_duration_minutes: Count
    timeout_action: Annotated[Literal["SWITCH_TO_ON_DEMAND", "TERMINATE_CLUSTER"], AnyCase]
    block_duration_minutes: Count | None = None
    allocation_strategy: SpotStrategy | None = None


class OnDemandSpecification(Model):
    allocation_strategy: OnDemandStrategy
    capacity_reservation_options: CapacityReservationOptions | None = None


class LaunchSpecifications(Model):
    spot_specification: SpotSpecification | None = None
    on_demand_specification: OnDemandSpecification | None = None


class SpotResizeSpecification(Model):
    timeout_duration_minutes: Count | None = None
    allocation_strategy: SpotStrategy | None = None


class OnDemandResizeSpecification(Model):
    timeout_duration_minutes: Count | None = None
    allocation_strategy: OnDemandStrategy | None = None
    capacity_reservation_options: CapacityReservationOptions | None = None


class ResizeSpecifications(Model):
    spot_resize_specification: SpotResizeSpecification | None = None
    on_demand_resize_specification: OnDemandResizeSpecification | None = None


class InstanceFleet(Model):
    name: Short | None = None
    instance_fleet_type: Role
    target_on_demand_capacity: Count | None = None
    target_spot_capacity: Count | None = None
    instance_type_configs: Annotated[tuple[InstanceTypeConfig, ...], Field(max_length=30)] = ()
    launch_specifications: LaunchSpecifications | None = None
    resize_specifications: ResizeSpecifications | None = None
    context: Short | None = None

    @property
    def key(self) -> str:
        return self.instance_fleet_type.lower()

    @property
    def target(self) -> int:
        return (self.target_on_demand_capacity or 0) + (self.target_spot_capacity or 0)


class Placement(Model):
    availability_zone: Text | None = None
    availability_zones: tuple[Short, ...] = ()


class Instances(Model):
    keep_job_flow_alive_when_no_steps: bool = Field(
        description="true is a long-running cluster; false is a transient job, which ends with its last step."
    )
    termination_protected: bool | None = None
    unhealthy_node_replacement: bool | None = None
    master_instance_type: Filled | None = None
    slave_instance_type: Filled | None = None
    instance_count: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    instance_groups: Annotated[tuple[InstanceGroup, ...], Field(max_length=50)] = ()
    instance_fleets: Annotated[tuple[InstanceFleet, ...], Field(max_length=3)] = ()
    ec2_key_name: Short | None = None
    ec2_subnet_id: Short | None = None
    ec2_subnet_ids: tuple[Short, ...] = ()
    placement: Placement | None = None
    emr_managed_master_security_group: Short | None = None
    emr_managed_slave_security_group: Short | None = None
    service_access_security_group: Short | None = None
    additional_master_security_groups: tuple[Short, ...] = ()
    additional_slave_security_groups: tuple[Short, ...] = ()
    hadoop_version: Short | None = None

    def groups(self) -> tuple[InstanceGroup, ...]:
        """The declared groups, or those that EMR makes of simple instances."""
        if not self.master_instance_type:
            return self.instance_groups
        group = InstanceGroup.model_construct
        master = group(instance_role="MASTER", instance_type=self.master_instance_type, instance_count=1)
        workers = (self.instance_count or 1) - 1
        if not (workers and self.slave_instance_type):
            return (master,)
        return master, group(instance_role="CORE", instance_type=self.slave_instance_type, instance_count=workers)
