import logging

import pytest
import structlog

from emr_reconciler.simulator import Simulator
from tests.support.rig import Wire


@pytest.fixture
def endpoint():
    """Requests are answered in this process. Were one to leave it, it would reach only this."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    with Simulator().serve() as url:
        yield url
    structlog.reset_defaults()


@pytest.fixture
def wire(endpoint):
    return Wire(endpoint)
