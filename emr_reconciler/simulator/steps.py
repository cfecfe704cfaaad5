"""A cluster's steps: the queue, what runs, and the bounded history."""

import itertools
import re
from collections.abc import Callable

from emr_reconciler.simulator import echo
from emr_reconciler.simulator.faults import FAIL_ARGUMENT, STEP_FAILURE, Failure
from emr_reconciler.simulator.shapes import Json, pick, present
from emr_reconciler.simulator.world import Timer, World

HISTORY_LIMIT = 1000
DEFAULT_ACTION_ON_FAILURE = "TERMINATE_CLUSTER"

_SECONDS_ARGUMENT = re.compile(r"simulator:seconds=(\d+(?:\.\d+)?)")


class Step:
    """`state` and `started_at` consult the clock. The simulator itself reads `phase` and `start_time`."""

    def __init__(self, world: World, number: int, config: Json, role: str | None) -> None:
        self._world = world
        self.id = world.new_id("s")
        self.number = number
        self.config = config
        self.role = role
        self.name: str = config["Name"]
        self.args: list[str] = config["HadoopJarStep"].get("Args", [])
        self.action_on_failure: str = config.get("ActionOnFailure", DEFAULT_ACTION_ON_FAILURE)
        self.created = world.change()
        self.phase = "PENDING"
        self.message: str | None = None
        self.failure: Failure | None = None
        self.start_time: float | None = None
        self.end_time: float | None = None

    @property
    def state(self) -> str:
        with self._world.current():
            return self.phase

    @property
    def started_at(self) -> float | None:
        with self._world.current():
            return self.start_time

    def __repr__(self) -> str:
        return f"<Step {self.id} {self.name!r} {self.phase}>"

    def duration(self) -> float:
        for text, seconds in reversed(self._world.outcomes.step_seconds.items()):
            if text in self.name:
                return seconds
        for argument in self.args:
            if match := _SECONDS_ARGUMENT.fullmatch(argument):
                return float(match[1])
        return self._world.timings.step

    def summary(self, cluster_id: str, cluster_log_uri: str | None) -> Json:
        jar = self.config["HadoopJarStep"]
        logging = self.config.get("StepMonitoringConfiguration", {}).get("S3MonitoringConfiguration", {})
        status = {
            "State": self.phase,
            "StateChangeReason": present(Message=self.message),
            "Timeline": present(
                CreationDateTime=self.created.at, StartDateTime=self.start_time, EndDateTime=self.end_time
            ),
        }
        if self.failure:
            log_uri = logging.get("LogUri", cluster_log_uri)
            status["FailureDetails"] = present(
                Reason=self.failure.reason,
                Message=self.failure.message,
                LogFile=log_uri and f"{echo.log_folder(log_uri, 's3')}{cluster_id}/steps/{self.id}/stderr.gz",
            )
        properties = {pair.get("Key", ""): pair.get("Value", "") for pair in jar.get("Properties", [])}
        return {
            "Id": self.id,
            "Name": self.name,
            "Config": pick(jar, "Jar", "MainClass") | {"Properties": properties, "Args": self.args},
            "ActionOnFailure": self.action_on_failure,
            "Status": status,
            **logging,
        }


class StepQueue:
    """Runs steps, and tells `on_end` of each that ends. What follows from that is the cluster's affair."""

    def __init__(self, world: World, on_end: Callable[[Step], None]) -> None:
        self._world = world
        self._on_end = on_end
        self._numbers = itertools.count()
        self.history: dict[str, Step] = {}
        self.active: dict[str, Step] = {}
        self.running: dict[str, Timer] = {}
        self.any_failed = False

    def add(self, configs: list[Json], role: str | None) -> list[str]:
        steps = [Step(self._world, next(self._numbers), config, role) for config in configs]
        for step in steps:
            self.history[step.id] = self.active[step.id] = step
        ended = (step_id for step_id in self.history if step_id not in self.active)
        for step_id in list(itertools.islice(ended, max(0, len(self.history) - HISTORY_LIMIT))):
            del self.history[step_id]
        return [step.id for step in steps]

    def start_up_to(self, concurrency: int) -> None:
        for step in self.active.values():
            if len(self.running) >= concurrency:
                return
            if step.phase == "PENDING":
                self._start(step)

    def cancel(self, step: Step) -> None:
        """Takes a moment, in which a running step may still finish."""

        def take_effect() -> None:
            if step.id in self.active:
                self._close(step, "CANCELLED", "Cancelled by user")
                self._on_end(step)

        step.phase = "CANCEL_PENDING"
        self._world.after(self._world.timings.terminating / 10, take_effect)

    def cancel_pending(self, message: str) -> None:
        for step in list(self.active.values()):
            if step.id not in self.running:
                self._close(step, "CANCELLED", message)

    def abandon(self, running_become: str) -> None:
        for step in list(self.active.values()):
            self._close(step, running_become if step.id in self.running else "CANCELLED", "Job terminated")

    def _start(self, step: Step) -> None:
        step.phase = "RUNNING"
        step.start_time = self._world.now
        self.running[step.id] = self._world.after(step.duration(), lambda: self._finish(step))

    def _finish(self, step: Step) -> None:
        step.failure = self._world.outcomes.step_failures.take(lambda text: text in step.name)
        if step.failure is None and FAIL_ARGUMENT in step.args:
            step.failure = STEP_FAILURE
        self.any_failed |= step.failure is not None
        self._close(step, "FAILED" if step.failure else "COMPLETED")
        self._on_end(step)

    def _close(self, step: Step, phase: str, message: str | None = None) -> None:
        step.phase = phase
        step.message = message
        step.end_time = self._world.now
        del self.active[step.id]
        if step.id in self.running:
            self.running.pop(step.id).cancel()
