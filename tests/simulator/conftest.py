import pytest

from emr_reconciler.simulator import ManualClock, Simulator
from tests.simulator.emr_requests import Wire


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def sim(clock):
    return Simulator(clock)


@pytest.fixture
def emr(sim):
    return Wire(sim)
