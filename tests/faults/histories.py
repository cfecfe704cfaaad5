"""Random histories of edits, outsiders and faults, judged only by what the simulator saw.

Every step's arguments say which piece of work it is: job flow, step, runId or slot, and the edit's number.
"""

import sys
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from emr_reconciler.errors import UserError
from emr_reconciler.ledger.store import Stored
from emr_reconciler.planning.update.operator import Busy, resolve
from emr_reconciler.simulator import ServiceError
from emr_reconciler.state.run import Resolution, RunState
from tests.support.manifests import cluster, job, step
from tests.support.rig import MemorySource, MemoryStore, Rig

NAMES = ("east", "west", "batch", "hourly")
CLUSTERS = NAMES[:2]
FAULTS = ("lose_reply", "error_after", "drop", "error", "throttle")
OPERATIONS = ("RunJobFlow", "AddJobFlowSteps", "TerminateJobFlows", "ListClusters", "ListSteps", "DescribeCluster", "*")
EDITS = ("append", "append", "drop", "mend", "run", "revert", "protect", "absent", "replace", "grow", "remove", "break")
OUTSIDERS = ("step", "failing step", "protect", "unprotect", "terminate", "kill", "fail step", "fail launch", "clone")
names = st.sampled_from(NAMES)
disturbances = st.one_of(
    st.tuples(st.sampled_from(["plain run", "no run"])),
    st.tuples(st.sampled_from(["crash", "rival", "late rival"]), st.integers(0, 14)),
    st.tuples(st.sampled_from(FAULTS), st.sampled_from(OPERATIONS), st.integers(1, 4)),
)


@dataclass
class Declared:
    name: str
    steps: list = field(default_factory=lambda: [0])
    run_id: int = 0
    edit: int = 0
    protected: bool = False
    was_ever_protected: bool = False
    absent: bool = False
    log_folder: int = 0
    count: int = 3
    file: str = "whole"

    def arguments(self, number):
        run = "${{ slot.utc }}" if self.name == "hourly" else str(self.run_id)
        return self.name, f"s{number}", run, str(self.edit)

    def manifest(self):
        lifecycle = {"state": "absent" if self.absent else "present", "replace": "recreate"}
        spec = {"protected": self.protected, "logUri": f"s3://logs/{self.name}/{self.log_folder}"}
        spec["instances"] = {"instanceCount": self.count}
        if self.name in CLUSTERS:
            steps = [step(f"s{n}", *self.arguments(n), runId=str(self.run_id)) for n in self.steps]
            return cluster(self.name, steps=steps, lifecycle=lifecycle, **spec)
        lifecycle |= {"schedule": "0 * * * *"} if self.name == "hourly" else {"runId": str(self.run_id)}
        return job(
            self.name, steps=[step(f"s{n}", *self.arguments(n)) for n in self.steps], lifecycle=lifecycle, **spec
        )


class History(RuleBasedStateMachine):
    def __init__(self, wire, totals):
        super().__init__()
        self.totals = totals
        self.rig = Rig(wire, prune=True)
        self.sim, self.declared, self.checked = self.rig.sim, {}, 0
        self.retries_granted = Counter()
        self.foreign = {
            self._launch_foreign(name, tags)
            for name, tags in (("east", {}), ("west", {"owner": "staging", "id": "west"}))
        }
        self.seen = defaultdict(dict)  # every start of each piece of work, kept after EMR forgets it

    def _launch_foreign(self, name, tags):
        instances = {"MasterInstanceType": "m5.xlarge", "InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": True}
        tags = [{"Key": f"emr-reconciler/{key}", "Value": value} for key, value in tags.items()]
        roles = {"ServiceRole": "role", "JobFlowRole": "profile"}
        return self.sim.call(
            "RunJobFlow", Name=name, ReleaseLabel="emr-7.13.0", Instances=instances, Tags=tags, **roles
        )["JobFlowId"]

    def ours(self, name=None, live=False):
        clusters = (each for each in self.rig.clusters(name) if each.id not in self.foreign)
        return [each for each in clusters if not (live and each.state.startswith("TERMINAT"))]

    def save(self, declared):
        self.declared[declared.name] = declared
        if declared.file == "removed":
            self.rig.remove(declared.name)
        else:
            self.rig.source.files[f"{declared.name}.yaml"] = (
                declared.manifest() if declared.file == "whole" else "spec: ["
            )

    @initialize(chosen=st.lists(names, min_size=2, max_size=3, unique=True), warm=st.booleans())
    def commit(self, chosen, warm):
        for name in chosen:
            self.save(Declared(name))
        self.rig.settle(passes=2 * warm, every=450)

    def run(self, disturbance):
        def overtake():
            self.rig.clock.advance(400 if kind == "late rival" else 0)
            self.rig.once()

        kind, *details = disturbance
        if kind in ("crash", "rival", "late rival"):
            self.rig.at_boundary(details[0], self.rig.crash if kind == "crash" else overtake)
        elif kind in FAULTS:
            self.sim.inject(details[0], kind, details[1])
        if kind != "no run":
            self.rig.once()
        self.rig.disarm()

    @rule(name=names, edit=st.sampled_from(EDITS), disturbance=disturbances)
    def edit(self, name, edit, disturbance):
        self._edit(self.declared.get(name) or Declared(name), edit, disturbance)

    @rule(
        index=st.integers(0, 3),
        edit=st.sampled_from(("absent", "replace", "remove", "protect")),
        disturbance=disturbances,
    )
    def edit_towards_an_end(self, index, edit, disturbance):
        self._edit(list(self.declared.values())[index % len(self.declared)], edit, disturbance)

    def _edit(self, declared, edit, disturbance):
        declared.file = {"remove": "removed", "break": "broken"}.get(edit, "whole")
        match edit:
            case "append":
                declared.steps.append(max(declared.steps) + 1)
            case "drop":
                declared.steps = declared.steps[:-1] or [0]
            case "mend":
                declared.edit += 1
            case "run" | "revert":
                declared.run_id = max(0, declared.run_id + (1 if edit == "run" else -1))
            case "protect":
                declared.protected, declared.was_ever_protected = not declared.protected, True
            case "absent":
                declared.absent = not declared.absent
            case "replace":
                declared.log_folder += 1
            case "grow":
                declared.count += 1
        if edit not in ("protect", "absent", "remove", "break"):
            self.retries_granted[declared.name] += 1  # editing failed work allows one new attempt
        self.save(declared)
        self.run(disturbance)

    @rule(seconds=st.sampled_from([330, 100, 20, 1300, 4000, 70 * 86_400]), disturbance=disturbances)
    def wait(self, seconds, disturbance):
        self.rig.clock.advance(min(seconds, 86_400))
        self.no_work_runs_twice()  # before EMR forgets
        self.rig.clock.advance(max(0, seconds - 86_400))
        self.run(disturbance)

    @rule(
        lists=st.sampled_from([0, 90, 600]),
        describe=st.sampled_from([0, 30]),
        reachable=st.sampled_from([True, True, False]),
    )
    def weather(self, lists, describe, reachable):
        self.sim.list_lag, self.sim.describe_lag, self.rig.source.reachable = lists, describe, reachable

    @rule(name=names, act=st.sampled_from(OUTSIDERS))
    def outsider(self, name, act):
        if act == "fail step":
            self.sim.fail_steps("er1", times=1)
        elif act == "fail launch":
            self.sim.fail_launches(times=1)
        for target in self.ours(name, live=True)[:1]:
            with suppress(ServiceError):
                self._meddle(target, act)

    def _meddle(self, target, act):
        if act in ("step", "failing step"):
            jar = {
                "Jar": "command-runner.jar",
                "Args": ["simulator:fail" if act != "step" else "simulator:seconds=500"],
            }
            theirs = {"Name": "theirs", "ActionOnFailure": "CANCEL_AND_WAIT", "HadoopJarStep": jar}
            self.sim.call("AddJobFlowSteps", JobFlowId=target.id, Steps=[theirs])
        elif act in ("protect", "unprotect"):
            self.sim.call("SetTerminationProtection", JobFlowIds=[target.id], TerminationProtected=act == "protect")
        elif act == "terminate":
            self.sim.call("TerminateJobFlows", JobFlowIds=[target.id])
        elif act == "kill":
            self.sim.kill(target.id)
        elif act == "clone":
            self.foreign.add(self._launch_foreign(target.name, {"owner": "staging", "id": target.name}))

    @rule(name=names, harm=st.sampled_from(["deleted", "damaged"]), disturbance=disturbances)
    def lose_a_record(self, name, harm, disturbance):
        """Not while a launch is unanswered: with a list that lags as well, it would have left no trace at all."""
        key, documents = f"jobflows/{name}", self.rig.store.documents
        if (
            self.rig.once()
            and key in documents
            and '"sending"' not in documents[key].body
            and not self._unanswered(name)
        ):
            if harm == "deleted":
                del documents[key]
            else:
                documents[key] = Stored("{", f"damaged {len(self.sim.calls)} {documents[key].version}")
            self.run(disturbance)

    def _unanswered(self, name):
        launch = self.rig.ledger().records[name].open_cluster
        return launch and launch.id is None

    @rule(absent=st.booleans())
    def second_team(self, absent):
        """It has a new ledger, the default owner and our names. It can be stopped only by what EMR lists."""
        listed = {each.name for each in self.ours(live=True)}
        if listed and not self.sim.list_lag:
            source, before = MemorySource(), len(self.sim.writes())
            source.files = {f"{name}.yaml": Declared(name, absent=absent).manifest() for name in {*listed, "batch"}}
            self.rig.once(source, MemoryStore(self.rig))
            assert len(self.sim.writes()) == before, "a second team wrote to EMR"

    @rule(name=names)
    def resolve(self, name):
        """As a careful operator would: a cluster's failure is tried again, and whatever may have run is skipped."""
        ledger = self.rig.ledger()
        if record := ledger.records.get(name):
            doubtful = record.is_transient or any(run.state is RunState.UNKNOWN for run in record.deciding_runs)
            with suppress(UserError, Busy):
                ledger.save(
                    resolve(record, Resolution.SKIP if doubtful else Resolution.RETRY, None, self.rig.clock.now())[0]
                )
                self.retries_granted[name] += not doubtful

    @invariant()
    def no_work_runs_twice(self):
        for each in (each for launched in self.ours() for each in launched.steps):
            if each.started_at and each.args[0] == "run":
                self.seen[tuple(each.args[1:4])][each.id] = each.started_at, each.state
        for work, runs in self.seen.items():
            states = [state for _, state in sorted(runs.values())]
            assert "COMPLETED" not in states[:-1] and "RUNNING" not in states[:-1], f"{work} ran twice"
            assert len(states) <= 1 + self.retries_granted[work[0]], f"{work} was tried again unasked"

    @invariant()
    def no_internal_error(self):
        assert not any("internal error (" in document.body for document in self.rig.store.documents.values())

    @invariant()
    def one_cluster_at_a_time(self):
        counts = Counter(each.name for each in self.ours(live=True))
        assert max(counts.values(), default=0) <= 1, f"launched twice: {counts}"

    @invariant()
    def every_write_has_a_declared_cause(self):
        calls, self.checked = self.sim.calls[self.checked :], len(self.sim.calls)
        for call in (call for call in calls if not call.operation.startswith(("Describe", "List", "Get"))):
            params = call.params
            id = (
                params.get("JobFlowId")
                or params.get("ClusterId")
                or params.get("ResourceId")
                or params.get("JobFlowIds", [None])[0]
            )
            assert id not in self.foreign, f"{call.operation} touched a foreign cluster"
            target = self.sim.clusters.get(id)
            declared = target and self.declared[target.name]
            if call.operation == "SetTerminationProtection":
                if self.rig.source.reachable and declared.file == "whole":
                    assert declared.protected == params["TerminationProtected"]
                else:  # the last valid version may put protection back, but never lifts it
                    assert params["TerminationProtected"] and declared.was_ever_protected
            elif call.operation == "TerminateJobFlows":
                assert call.error != "ValidationException", "a protected cluster was told to terminate"
                assert self.rig.source.reachable
                files = [each.file for each in self.declared.values()]
                pruned = declared.file == "removed" and "broken" not in files and "whole" in files
                replaced = target.name in CLUSTERS and target.request["LogUri"] != declared.manifest()["spec"]["logUri"]
                assert pruned or (declared.file == "whole" and not declared.protected and (declared.absent or replaced))

    def teardown(self):
        """Once faults stop, each job flow converges or says why it needs a person."""
        if not sys.exception() and self.declared:
            self._calm_down()
            self.totals.update(["histories", *(call.operation for call in self.sim.writes())])

    def _calm_down(self):
        self.sim.clear_faults()
        self.sim.fail_steps("er1", times=0)
        self.sim.fail_launches(times=0)
        self.rig.source.reachable = True
        for declared in self.declared.values():
            declared.file = declared.file.replace("broken", "whole")
            declared.absent |= declared.name == "hourly"
            self.save(declared)
        if all(declared.file == "removed" for declared in self.declared.values()):
            return
        self.rig.clock.advance(1900)
        for _ in range(20):
            assert self.rig.once()
            self.no_work_runs_twice()
            self.one_cluster_at_a_time()
            self.every_write_has_a_declared_cause()
            reports = self.rig.reports()
            if not any(each.under_way or (each.changes and not each.needs_a_person) for each in reports.values()):
                break
            self.rig.clock.advance(700)
        else:
            raise AssertionError(f"it never settled: {reports}")
        for name, declared in self.declared.items():
            if name in reports and not reports[name].needs_a_person:
                self._assert_converged(declared)

    def _assert_converged(self, declared):
        live, wanted = self.ours(declared.name, live=True), declared.file == "whole" and not declared.absent
        assert len(live) == (wanted and declared.name in CLUSTERS), declared
        for each in live:
            assert (each.protected, each.request["LogUri"]) == (
                declared.protected,
                declared.manifest()["spec"]["logUri"],
            )
            groups = self.sim.call("ListInstanceGroups", ClusterId=each.id)["InstanceGroups"]
            assert sum(group["RequestedInstanceCount"] for group in groups) == declared.count
        record = self.rig.ledger().records[declared.name]
        skipped = any(run.resolution is Resolution.SKIP for run in record.deciding_runs)
        if wanted and not skipped:
            # A job that succeeded is not run again for a step that was added later.
            for number in declared.steps if declared.name in CLUSTERS else declared.steps[:1]:
                runs = self.seen.get(declared.arguments(number)[:3], {})
                assert "COMPLETED" in [state for _, state in runs.values()], f"{declared.arguments(number)} never ran"
