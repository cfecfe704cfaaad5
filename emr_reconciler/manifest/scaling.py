"""Managed scaling, a group's automatic scaling and the idle timeout, as RunJobFlow has them."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from emr_reconciler.manifest.base import Amount, AnyCase, Count, Model

Market: TypeAlias = Annotated[Literal["ON_DEMAND", "SPOT"], AnyCase]
# fmt: off
Unit: TypeAlias = Literal[
    "NONE", "SECONDS", "MICRO_SECONDS", "MILLI_SECONDS", "PERCENT", "COUNT", "COUNT_PER_SECOND",
    "BYTES", "KILO_BYTES", "MEGA_BYTES", "GIGA_BYTES", "TERA_BYTES",
    "BITS", "KILO_BITS", "MEGA_BITS", "GIGA_BITS", "TERA_BITS",
    "BYTES_PER_SECOND", "KILO_BYTES_PER_SECOND", "MEGA_BYTES_PER_SECOND", "GIGA_BYTES_PER_SECOND",
    "TERA_BYTES_PER_SECOND", "BITS_PER_SECOND", "KILO_BITS_PER_SECOND", "MEGA_BITS_PER_SECOND",
    "GIGA_BITS_PER_SECOND", "TERA_BITS_PER_SECOND",
]
# fmt: on


class ComputeLimits(Model):
    unit_type: Annotated[Literal["InstanceFleetUnits", "Instances", "VCPU"], AnyCase]
    minimum_capacity_units: Count
    maximum_capacity_units: Count
    maximum_on_demand_capacity_units: Count | None = None
    maximum_core_capacity_units: Count | None = None


class ManagedScalingPolicy(Model):
    compute_limits: ComputeLimits | None = None
    scaling_strategy: Annotated[Literal["DEFAULT", "ADVANCED"], AnyCase] | None = None
    utilization_performance_index: Annotated[int, Field(ge=1, le=100)] | None = None


class AutoTerminationPolicy(Model):
    idle_timeout: Annotated[int, Field(ge=60, le=604_800, description="Seconds.")]


class MetricDimension(Model):
    key: str | None = None
    value: str | None = None


class AlarmDefinition(Model):
    metric_name: str
    comparison_operator: Annotated[
        Literal["GREATER_THAN_OR_EQUAL", "GREATER_THAN", "LESS_THAN", "LESS_THAN_OR_EQUAL"], AnyCase
    ]
    threshold: Amount
    period: Count
    evaluation_periods: Count | None = None
    namespace: str | None = None
    statistic: Annotated[Literal["SAMPLE_COUNT", "AVERAGE", "SUM", "MINIMUM", "MAXIMUM"], AnyCase] | None = None
    unit: Annotated[Unit, AnyCase] | None = None
    dimensions: tuple[MetricDimension, ...] = ()


class ScalingTrigger(Model):
    cloud_watch_alarm_definition: AlarmDefinition


class SimpleScaling(Model):
    adjustment_type: (
        Annotated[Literal["CHANGE_IN_CAPACITY", "PERCENT_CHANGE_IN_CAPACITY", "EXACT_CAPACITY"], AnyCase] | None
    ) = None
    scaling_adjustment: int
    cool_down: Count | None = None


class ScalingAction(Model):
    market: Market | None = None
    simple_scaling_policy_configuration: SimpleScaling


class ScalingRule(Model):
    name: str
    description: str | None = None
    action: ScalingAction
    trigger: ScalingTrigger


class ScalingConstraints(Model):
    min_capacity: Count
    max_capacity: Count


class AutoScalingPolicy(Model):
    constraints: ScalingConstraints
    rules: tuple[ScalingRule, ...]
