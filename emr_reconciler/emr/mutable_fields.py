"""The cluster's own settings that EMR can change while it runs. Every other field is immutable.

To make another one mutable, add a row here, and its operation to the IAM policy in the docs. Ledgers store the
immutable fields, so one that was immutable in an earlier release must also be migrated out of them. Otherwise it reads
as a change, and `replace: recreate` replaces the cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import ObservedCluster, Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.text import camel

KEEP_ALIVE = "instances.keepJobFlowAliveWhenNoSteps"


@dataclass(frozen=True)
class Switch:
    """A setting with a single value."""

    field: str  # its name in RunJobFlow
    operation: Operation
    actual: Callable[[ObservedCluster], bool | int]
    in_instances: bool = False

    @property
    def path(self) -> str:
        return ("instances." if self.in_instances else "") + camel(self.field)

    def declared(self, request: Json) -> object:
        return (request["Instances"] if self.in_instances else request).get(self.field)

    def params(self, cluster_id: str, value: object) -> Json:
        if self.operation is Operation.MODIFY_CLUSTER:
            return {"ClusterId": cluster_id, self.field: value}
        return {"JobFlowIds": [cluster_id], self.field: value}


@dataclass(frozen=True)
class Policy:
    """A setting that is a map, with operations of its own."""

    field: str  # its name in RunJobFlow
    attribute: str  # its name in Spec
    part: Part
    get: Operation
    put: Operation
    remove: Operation

    @property
    def path(self) -> str:
        return camel(self.field)


PROTECTION = Switch(
    "TerminationProtected",
    Operation.SET_TERMINATION_PROTECTION,
    lambda cluster: cluster.termination_protected,
    in_instances=True,
)
SWITCHES = (
    PROTECTION,
    Switch(
        "UnhealthyNodeReplacement",
        Operation.SET_UNHEALTHY_NODE_REPLACEMENT,
        lambda cluster: cluster.unhealthy_node_replacement,
        in_instances=True,
    ),
    Switch("StepConcurrencyLevel", Operation.MODIFY_CLUSTER, lambda cluster: cluster.step_concurrency_level),
    Switch("ExtendedSupport", Operation.MODIFY_CLUSTER, lambda cluster: cluster.extended_support),
)
MANAGED_SCALING = Policy(
    "ManagedScalingPolicy",
    "managed_scaling_policy",
    Part.SCALING,
    Operation.GET_MANAGED_SCALING_POLICY,
    Operation.PUT_MANAGED_SCALING_POLICY,
    Operation.REMOVE_MANAGED_SCALING_POLICY,
)
IDLE_TIMEOUT = Policy(
    "AutoTerminationPolicy",
    "auto_termination_policy",
    Part.IDLE,
    Operation.GET_AUTO_TERMINATION_POLICY,
    Operation.PUT_AUTO_TERMINATION_POLICY,
    Operation.REMOVE_AUTO_TERMINATION_POLICY,
)
POLICIES = (MANAGED_SCALING, IDLE_TIMEOUT)
