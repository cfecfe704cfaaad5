"""Whether the controller is getting anywhere. The lease, /healthz, `status` and the metrics all go by this."""

from emr_reconciler.clock import Clock
from emr_reconciler.state.head import STALLED_AFTER


class Progress:
    """Only an answer from EMR, in a pass that did not fail, counts. A loop that merely goes round does not."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due_at = clock.monotonic()
        self.looked_at: float | None = None
        self.count = 0

    def made(self, next_in: float) -> None:
        self.looked_at = self._clock.now()
        self.count += 1
        self.expect_in(next_in)

    def expect_in(self, seconds: float) -> None:
        self._due_at = self._clock.monotonic() + seconds

    @property
    def stalled_for(self) -> float | None:
        late_by = self._clock.monotonic() - self._due_at
        return late_by if late_by > STALLED_AFTER else None

    def is_working(self) -> bool:
        return self.stalled_for is None
