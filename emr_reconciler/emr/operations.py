"""The EMR operations that we call. The IAM policies in docs/deploy must allow each of them."""

from enum import StrEnum


class Operation(StrEnum):
    DESCRIBE_CLUSTER = "DescribeCluster"
    GET_AUTO_TERMINATION_POLICY = "GetAutoTerminationPolicy"
    GET_MANAGED_SCALING_POLICY = "GetManagedScalingPolicy"
    LIST_BOOTSTRAP_ACTIONS = "ListBootstrapActions"
    LIST_CLUSTERS = "ListClusters"
    LIST_INSTANCE_FLEETS = "ListInstanceFleets"
    LIST_INSTANCE_GROUPS = "ListInstanceGroups"
    LIST_STEPS = "ListSteps"

    ADD_INSTANCE_FLEET = "AddInstanceFleet"
    ADD_INSTANCE_GROUPS = "AddInstanceGroups"
    ADD_JOB_FLOW_STEPS = "AddJobFlowSteps"
    ADD_TAGS = "AddTags"
    CANCEL_STEPS = "CancelSteps"
    MODIFY_CLUSTER = "ModifyCluster"
    MODIFY_INSTANCE_FLEET = "ModifyInstanceFleet"
    MODIFY_INSTANCE_GROUPS = "ModifyInstanceGroups"
    PUT_AUTO_SCALING_POLICY = "PutAutoScalingPolicy"
    PUT_AUTO_TERMINATION_POLICY = "PutAutoTerminationPolicy"
    PUT_MANAGED_SCALING_POLICY = "PutManagedScalingPolicy"
    REMOVE_AUTO_SCALING_POLICY = "RemoveAutoScalingPolicy"
    REMOVE_AUTO_TERMINATION_POLICY = "RemoveAutoTerminationPolicy"
    REMOVE_MANAGED_SCALING_POLICY = "RemoveManagedScalingPolicy"
    REMOVE_TAGS = "RemoveTags"
    RUN_JOB_FLOW = "RunJobFlow"
    SET_KEEP_ALIVE = "SetKeepJobFlowAliveWhenNoSteps"
    SET_TERMINATION_PROTECTION = "SetTerminationProtection"
    SET_UNHEALTHY_NODE_REPLACEMENT = "SetUnhealthyNodeReplacement"
    TERMINATE_JOB_FLOWS = "TerminateJobFlows"

    @property
    def is_read(self) -> bool:
        return self.startswith(("Describe", "Get", "List"))
