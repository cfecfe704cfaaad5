"""The cluster's own settings that EMR changes in place. Whatever is not live is fixed.

To make another one live, add a row here, and its operation to the IAM policy in the docs.
Ledgers store the fixed fields. One that was fixed in an earlier release must also leave those stored
baselines, or it reads as a change, and `replace: recreate` replaces the cluster.
"""

from dataclasses import dataclass

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import Part
from emr_reconciler.text import camel

PROTECTION = "instances.terminationProtected"
KEEP_ALIVE = "instances.keepJobFlowAliveWhenNoSteps"


@dataclass(frozen=True)
class Switch:
    """A single value, which DescribeCluster echoes under the same name."""

    field: str
    operation: str
    in_instances: bool = False
    unset: object = False  # what a missing echo means

    @property
    def path(self) -> str:
        return ("instances." if self.in_instances else "") + camel(self.field)

    def declared(self, request: Json) -> object:
        return (request["Instances"] if self.in_instances else request).get(self.field)

    def params(self, cluster_id: str, value: object) -> Json:
        target: Json = {"JobFlowIds": [cluster_id]} if self.operation.startswith("Set") else {"ClusterId": cluster_id}
        return target | {self.field: value}


@dataclass(frozen=True)
class Policy:
    """A map with Get, Put and Remove operations of its own."""

    field: str
    attribute: str
    part: Part

    @property
    def path(self) -> str:
        return camel(self.field)


SWITCHES = (
    Switch("TerminationProtected", "SetTerminationProtection", in_instances=True),
    Switch("UnhealthyNodeReplacement", "SetUnhealthyNodeReplacement", in_instances=True),
    Switch("StepConcurrencyLevel", "ModifyCluster", unset=1),
    Switch("ExtendedSupport", "ModifyCluster"),
)
MANAGED_SCALING = Policy("ManagedScalingPolicy", "managed_scaling_policy", Part.SCALING)
IDLE_TIMEOUT = Policy("AutoTerminationPolicy", "auto_termination_policy", Part.IDLE)
POLICIES = (MANAGED_SCALING, IDLE_TIMEOUT)
