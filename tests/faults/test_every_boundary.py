"""A crash, or a rival's whole pass, before and after every ledger write and every EMR write."""

from collections import Counter

import pytest

from tests.support.loading import request
from tests.support.manifests import cluster, fleet, fleets, group, groups, job, step
from tests.support.rig import Rig

A, B, SLOW = step("a"), step("b"), step("slow", "simulator:seconds=3000")
CORE = group("CORE", 2)
UNREPEATABLE = ("RunJobFlow", "AddJobFlowSteps", "AddInstanceGroups", "AddInstanceFleet")
LIMITS = {"computeLimits": {"unitType": "Instances", "minimumCapacityUnits": 2, "maximumCapacityUnits": 9}}
BY_HAND = object()  # someone else launched the same cluster, and ran step `a` on it
RESIZE = {"name": "grow", "resize": {"group": "core", "instanceCount": 5}}

# What is there first, and what is then committed. None removes it.
EDITS = {
    "launch": (None, cluster(steps=[A, B])),
    "job": (None, job("warehouse", steps=[A, B])),
    "fed job": (None, job("warehouse", steps=[A, RESIZE, B])),
    "new run": (job("warehouse"), job("warehouse", lifecycle={"runId": "2"})),
    "step": (cluster(steps=[A]), cluster(steps=[A, B])),
    "cancel": (cluster(steps=[SLOW, B]), cluster(steps=[SLOW, step("b", "edited")])),
    "settings": (cluster(tags={"a": "1"}), cluster(protected=True, tags={"b": "1"}, managedScalingPolicy=LIMITS)),
    "resize": (cluster(), cluster(instances={"instanceCount": 5})),
    "group": (cluster(instances=groups(CORE)), cluster(instances=groups(CORE, group("TASK", 1, "burst")))),
    "fleet": (
        cluster(instances=fleets(fleet("CORE", 1))),
        cluster(instances=fleets(fleet("CORE", 1), fleet("TASK", 1))),
    ),
    "absent": (cluster(protected=True), cluster(protected=False, lifecycle={"state": "absent"})),
    "prune": (cluster(), None),
    "replace": (cluster(steps=[A]), cluster(steps=[A, B], logUri="s3://other", lifecycle={"replace": "recreate"})),
    "adopt": (BY_HAND, cluster(steps=[A, B])),
    "keep-alive off": (cluster(steps=[A]), job("warehouse", steps=[A, B])),
}


def play(wire, edit, trap=None):
    before, after = EDITS[edit]
    rig = Rig(wire, prune=True)
    if before is BY_HAND:
        launched = rig.sim.call("RunJobFlow", **request(cluster(steps=[A])))
        before, after = None, cluster(steps=after["spec"]["steps"], lifecycle={"adopt": launched["JobFlowId"]})
    rig.write(cluster("bystander", logUri="s3://bystander", lifecycle={"state": "absent"}), *filter(None, [before]))
    rig.settle(passes=3)
    rig.write(after) if after else rig.remove("warehouse")
    rig.boundaries.clear()
    if trap:
        trap(rig)
    rig.settle(passes=4, every=400)
    crossed = list(rig.boundaries)
    rig.settle(passes=6, every=900)
    return rig, crossed


def outcome(rig):
    writes = Counter(call.operation for call in rig.sim.writes() if call.operation in UNREPEATABLE)
    return writes, Counter(rig.started()), [(each.state, each.protected, each.tags.get("b")) for each in rig.clusters()]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("fault", ["crash", "rival"])
def test_the_outcome_is_that_of_an_undisturbed_run_or_a_visible_hold(wire, edit, fault):
    clean, boundaries = play(wire, edit)
    expected = outcome(clean)
    assert not any(each.needs_a_person or each.under_way for each in clean.reports().values())
    last_write = max(index for index, label in enumerate(boundaries) if "storing" not in label)
    for index, label in enumerate(boundaries[: last_write + 5]):
        rig, _ = play(
            wire, edit, lambda rig, index=index: rig.at_boundary(index, rig.crash if fault == "crash" else rig.once)
        )
        if any(each.health == "held" for each in rig.reports().values()):
            # Only a death between storing an intent and sending it leaves nothing to find.
            sent_next = next(each for each in boundaries[index:] if "storing" not in each)
            assert (fault, sent_next) in {("crash", "before RunJobFlow"), ("crash", "before AddJobFlowSteps")}, label
            assert boundaries.index(sent_next, index) - index <= 1
            writes, started, _ = outcome(rig)
            assert writes <= expected[0] and started <= expected[1], label
        else:
            assert outcome(rig) == expected, f"{index}: {label}"
            assert not any(each.needs_a_person or each.under_way for each in rig.reports().values()), label


@pytest.mark.parametrize("edit", EDITS)
def test_a_full_disk_changes_nothing_in_emr(wire, edit):
    def fill_the_disk(rig):
        rig.store.full = True
        rig.sim.calls.clear()

    rig, _ = play(wire, edit, fill_the_disk)
    assert rig.sim.writes() == []
