"""Another client of the same account, on the simulator's clock."""

CALLS_IN_FOUR_SECONDS = ("RunJobFlow", "AddJobFlowSteps", "ListSteps", *["DescribeCluster", "ListInstanceGroups"] * 2)


def use_half_the_quota(world):
    """From now on, whenever time passes."""
    sleep, owed = world.clock.sleep, 0.0

    def sleep_beside_a_rival(seconds, wake=None):
        nonlocal owed
        sleep(seconds)
        rounds, owed = divmod(owed + seconds, 4)
        for operation in CALLS_IN_FOUR_SECONDS * int(rounds):
            world.sim.spend(operation)

    world.clock.sleep, world.sim.quotas = sleep_beside_a_rival, True
