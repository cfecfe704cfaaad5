"""Operations on a cluster as a whole."""

import math

from emr_reconciler.simulator import limits
from emr_reconciler.simulator.account import Account, Operation, live, marked
from emr_reconciler.simulator.cluster import Cluster
from emr_reconciler.simulator.errors import invalid, invalid_request
from emr_reconciler.simulator.limits import require
from emr_reconciler.simulator.pool_calls import launch_pools
from emr_reconciler.simulator.releases import version_of
from emr_reconciler.simulator.shapes import Json, present


def run_job_flow(account: Account, request: Json) -> Json:
    version = version_of(request)
    limits.check_launch(request, version)
    steps = request.get("Steps", [])
    limits.check_steps(steps, 0, request.get("StepConcurrencyLevel", 1))
    tags = limits.with_tags({}, request.get("Tags", []), invalid)
    pools = launch_pools(account.world, request)
    limits.check_master(next(pool for pool in pools if pool.role == "MASTER"), version)
    if "ManagedScalingPolicy" in request:
        fleets = bool(request["Instances"].get("InstanceFleets"))
        limits.check_managed_scaling(request["ManagedScalingPolicy"], version, fleets)
    idle_policy = request.get("AutoTerminationPolicy")
    idle_timeout = None if idle_policy is None else limits.idle_timeout(idle_policy, version)
    allowed = account.world.caller.max_active_clusters
    if allowed is not None and len(account.clusters) >= allowed:
        active = sum(cluster.is_live for cluster in account.clusters.values())
        require(active < allowed, f"The limit of {allowed} active clusters has been reached.")

    cluster = Cluster(account.world, request, version, pools, account.forget)
    cluster.tags = tags
    cluster.set_idle_timeout(idle_timeout)
    cluster.queue.add(steps, request.get("StepExecutionRoleArn"))
    account.add(cluster)
    return {"JobFlowId": cluster.id, "ClusterArn": cluster.arn}


def terminate_job_flows(account: Account, request: Json) -> Json:
    ids = request["JobFlowIds"]
    require(1 <= len(ids) <= 10, "Between 1 and 10 job flow IDs must be specified.")
    require(len(set(ids)) == len(ids), "Specified job flow ID not valid.")
    clusters = [cluster for cluster in map(account.job_flow, ids) if cluster.is_live]
    for cluster in clusters:
        if not cluster.protected:
            cluster.shut_down("USER_REQUEST", "Terminated by user request")
    require(
        not any(cluster.protected for cluster in clusters),
        "Could not shut down one or more job flows since they are termination protected.",
    )
    return {}


def describe_cluster(account: Account, request: Json) -> Json:
    return {"Cluster": account.cluster(request["ClusterId"]).description()}


def describe_job_flows(account: Account, request: Json) -> Json:
    raise invalid(
        "DescribeJobFlows API is deprecated. Please refer to"
        " http://docs.aws.amazon.com/ElasticMapReduce/latest/API/API_DescribeJobFlows.html"
        " for further information."
    )


def list_clusters(account: Account, request: Json) -> Json:
    states = request.get("ClusterStates")
    after = request.get("CreatedAfter", -math.inf)
    before = request.get("CreatedBefore", math.inf)
    matching = (
        cluster
        for cluster in account.clusters_from(marked(request, "Clusters", str) or "")
        if (not states or cluster.phase in states)
        and after <= cluster.created.at <= before
        and account.world.is_listed(cluster.created)
    )
    return account.page("Clusters", matching, lambda cluster: cluster.id, Cluster.summary)


def list_bootstrap_actions(account: Account, request: Json) -> Json:
    commands = [
        {
            "Name": action["Name"],
            "ScriptPath": action["ScriptBootstrapAction"]["Path"],
            "Args": action["ScriptBootstrapAction"].get("Args", []),
        }
        for action in account.cluster(request["ClusterId"]).request.get("BootstrapActions", [])
    ]
    return account.numbered_page("BootstrapActions", commands, request)


def _live_job_flows(account: Account, request: Json) -> list[Cluster]:
    return [live(account.job_flow(cluster_id)) for cluster_id in request["JobFlowIds"]]


def set_termination_protection(account: Account, request: Json) -> Json:
    for cluster in _live_job_flows(account, request):
        cluster.protected = request["TerminationProtected"]
    return {}


def set_keep_alive(account: Account, request: Json) -> Json:
    for cluster in _live_job_flows(account, request):
        cluster.keep_alive = request["KeepJobFlowAliveWhenNoSteps"]
        cluster.carry_on()
    return {}


def set_unhealthy_node_replacement(account: Account, request: Json) -> Json:
    for cluster in _live_job_flows(account, request):
        cluster.replaces_unhealthy_nodes = request["UnhealthyNodeReplacement"]
    return {}


def set_visible_to_all_users(account: Account, request: Json) -> Json:
    """EMR still accepts the call, and ignores the value."""
    _live_job_flows(account, request)
    return {}


def modify_cluster(account: Account, request: Json) -> Json:
    cluster = live(account.cluster(request["ClusterId"]))
    concurrency = request.get("StepConcurrencyLevel", cluster.concurrency)
    limits.check_concurrency(concurrency, cluster.version)
    cluster.concurrency = concurrency
    cluster.extended_support = request.get("ExtendedSupport", cluster.extended_support)
    cluster.carry_on()
    return present(StepConcurrencyLevel=concurrency, ExtendedSupport=cluster.extended_support)


def _taggable(account: Account, request: Json) -> Cluster:
    cluster = account.cluster(request["ResourceId"])
    if cluster.phase.startswith("TERMINATED"):
        raise invalid_request("Tags cannot be modified on terminated clusters.")
    return cluster


def add_tags(account: Account, request: Json) -> Json:
    cluster = _taggable(account, request)
    cluster.tags = limits.with_tags(cluster.tags, request["Tags"], invalid_request)
    return {}


def remove_tags(account: Account, request: Json) -> Json:
    cluster = _taggable(account, request)
    cluster.tags = {key: value for key, value in cluster.tags.items() if key not in request["TagKeys"]}
    return {}


def put_managed_scaling_policy(account: Account, request: Json) -> Json:
    cluster = live(account.cluster(request["ClusterId"]))
    limits.check_managed_scaling(request["ManagedScalingPolicy"], cluster.version, cluster.uses_fleets)
    cluster.managed_scaling = request["ManagedScalingPolicy"]
    return {}


def get_managed_scaling_policy(account: Account, request: Json) -> Json:
    policy = account.cluster(request["ClusterId"]).managed_scaling
    if policy is None:
        return {}
    bounds = policy["ComputeLimits"]
    defaults = dict.fromkeys(
        ("MaximumOnDemandCapacityUnits", "MaximumCoreCapacityUnits"), bounds["MaximumCapacityUnits"]
    )
    return {"ManagedScalingPolicy": policy | {"ComputeLimits": defaults | bounds}}


def remove_managed_scaling_policy(account: Account, request: Json) -> Json:
    live(account.cluster(request["ClusterId"])).managed_scaling = None
    return {}


def put_auto_termination_policy(account: Account, request: Json) -> Json:
    cluster = live(account.cluster(request["ClusterId"]))
    cluster.set_idle_timeout(limits.idle_timeout(request.get("AutoTerminationPolicy", {}), cluster.version))
    return {}


def get_auto_termination_policy(account: Account, request: Json) -> Json:
    cluster = account.cluster(request["ClusterId"])
    limits.check_auto_termination_is_offered(cluster.version)
    return {"AutoTerminationPolicy": {"IdleTimeout": cluster.idle_timeout}} if cluster.idle_timeout else {}


def remove_auto_termination_policy(account: Account, request: Json) -> Json:
    cluster = live(account.cluster(request["ClusterId"]))
    limits.check_auto_termination_is_offered(cluster.version)
    cluster.set_idle_timeout(None)
    return {}


OPERATIONS: dict[str, Operation] = {
    "RunJobFlow": run_job_flow,
    "TerminateJobFlows": terminate_job_flows,
    "DescribeCluster": describe_cluster,
    "DescribeJobFlows": describe_job_flows,
    "ListClusters": list_clusters,
    "ListBootstrapActions": list_bootstrap_actions,
    "SetTerminationProtection": set_termination_protection,
    "SetKeepJobFlowAliveWhenNoSteps": set_keep_alive,
    "SetUnhealthyNodeReplacement": set_unhealthy_node_replacement,
    "SetVisibleToAllUsers": set_visible_to_all_users,
    "ModifyCluster": modify_cluster,
    "AddTags": add_tags,
    "RemoveTags": remove_tags,
    "PutManagedScalingPolicy": put_managed_scaling_policy,
    "GetManagedScalingPolicy": get_managed_scaling_policy,
    "RemoveManagedScalingPolicy": remove_managed_scaling_policy,
    "PutAutoTerminationPolicy": put_auto_termination_policy,
    "GetAutoTerminationPolicy": get_auto_termination_policy,
    "RemoveAutoTerminationPolicy": remove_auto_termination_policy,
}
