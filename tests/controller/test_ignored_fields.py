"""`lifecycle.ignore` inside a policy, which has to be sent whole."""

from tests.support.manifests import cluster


def managed(least, most, **more):
    return {
        "computeLimits": {"unitType": "Instances", "minimumCapacityUnits": least, "maximumCapacityUnits": most, **more}
    }


def with_ignored_maximum(world, before, after):
    """The limits that EMR ends up with, where somebody else has raised the ignored maximum to 40."""
    lifecycle = {"ignore": ["managedScalingPolicy.computeLimits.maximumCapacityUnits"]}
    world.apply(cluster(managedScalingPolicy=before, lifecycle=lifecycle))
    target = {"ClusterId": world.cluster.id}
    policy = world.sim.call("GetManagedScalingPolicy", **target)["ManagedScalingPolicy"]
    policy["ComputeLimits"]["MaximumCapacityUnits"] = 40
    world.sim.call("PutManagedScalingPolicy", **target, ManagedScalingPolicy=policy)
    world.assert_quiet()
    world.apply(cluster(managedScalingPolicy=after, lifecycle=lifecycle))
    return world.sim.call("GetManagedScalingPolicy", **target)["ManagedScalingPolicy"]["ComputeLimits"]


def test_an_edit_to_a_policy_leaves_its_ignored_field_alone(world):
    limits = with_ignored_maximum(world, managed(2, 10), managed(3, 10))
    assert (limits["MinimumCapacityUnits"], limits["MaximumCapacityUnits"]) == (3, 40)


def test_a_field_is_removed_from_a_policy_whose_ignored_field_has_drifted(world):
    with_ignored_maximum(world, managed(2, 10, maximumOnDemandCapacityUnits=4), managed(2, 10))
    sent = [each["ManagedScalingPolicy"]["ComputeLimits"] for each in world.sent("PutManagedScalingPolicy")]
    assert sent == [{"UnitType": "Instances", "MinimumCapacityUnits": 2, "MaximumCapacityUnits": 40}]
