"""Measures and competes for EMR's quota, on the simulator's clock."""

from collections import defaultdict
from itertools import pairwise

CALLS_IN_FOUR_SECONDS = ("RunJobFlow", "AddJobFlowSteps", "ListSteps", *["DescribeCluster", "ListInstanceGroups"] * 2)


def throttled(world):
    return sum(call.error == "ThrottlingException" for call in world.sim.calls)


def longest_unaudited(world, clusters):
    audits = defaultdict(list)
    for call in (call for call in world.sim.calls if call.operation == "ListInstanceGroups"):
        audits[call.params["ClusterId"]].append(call.at)
    assert sum(len(times) > 1 for times in audits.values()) == clusters
    return max(later - earlier for times in audits.values() for earlier, later in pairwise(times))


def use_half_the_quota(world):
    """As another client of the account would, from now on, whenever time passes."""
    sleep, owed = world.clock.sleep, 0.0

    def sleep_beside_a_rival(seconds, wake=None):
        nonlocal owed
        sleep(seconds)
        rounds, owed = divmod(owed + seconds, 4)
        for operation in CALLS_IN_FOUR_SECONDS * int(rounds):
            world.sim.spend(operation)

    world.clock.sleep, world.sim.quotas = sleep_beside_a_rival, True
