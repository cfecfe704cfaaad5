"""Work that comes back under another name is held, and its cluster is kept."""

from tests.support.manifests import cluster, step


def test_a_step_that_was_edited_after_it_ran_and_is_then_renamed_is_held(world):
    world.apply(cluster(steps=[step("load", "v1")]))
    world.apply(cluster(steps=[step("load", "v2")]))
    world.apply(cluster(steps=[step("load-orders", "v2")]))
    assert world.started() == ["load"]


def test_renaming_a_manifest_that_adopted_its_cluster_does_not_prune_it(world):
    elsewhere = ["--owner", "before", "--state", world.state.with_name("before.db")]
    world.apply(cluster("old"), options=elsewhere)
    ours = [key for key in world.cluster.tags if key.startswith("emr-reconciler")]
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=ours)
    adopt = {"adopt": world.cluster.id}
    assert world.apply(cluster("old", lifecycle=adopt)).code == 0
    world.remove("old")
    result = world.apply(cluster("new", lifecycle=adopt), options=["--prune"])
    assert (result.code, world.live()) == (3, ["old"])


def test_two_clusters_that_are_alike_and_are_renamed_together_both_stay(world):
    world.apply(cluster("red"), cluster("blue"))
    world.remove("red", "blue")
    result = world.apply(cluster("team-red"), cluster("team-blue"), options=["--prune"])
    assert (result.code, world.live()) == (3, ["blue", "red"])
