"""An Amazon EMR that runs on loopback, on a clock that the caller may control."""

import emr_reconciler.safe_crt  # noqa: F401
from emr_reconciler.simulator.clock import ManualClock, Timings
from emr_reconciler.simulator.errors import ServiceError
from emr_reconciler.simulator.protocol import Reply
from emr_reconciler.simulator.service import Call, Simulator

__all__ = ["Call", "ManualClock", "Reply", "ServiceError", "Simulator", "Timings"]
