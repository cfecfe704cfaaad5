from contextlib import closing
from http.client import HTTPConnection

import pytest

from emr_reconciler.simulator import ServiceError
from tests.simulator.emr_requests import launch_request, step


@pytest.mark.parametrize(
    ("fault", "seen", "recorded"),
    [
        ("throttle", "ThrottlingException", "ThrottlingException"),
        ("deny", "AccessDeniedException", "AccessDeniedException"),
        ("invalid", "ValidationException", "ValidationException"),
        ("error", "InternalServerError", "InternalServerError"),
        ("wrong_clock", "InvalidSignatureException", "InvalidSignatureException"),
        ("drop", "no reply", "ConnectionDropped"),
        ("error_after", "InternalServerError", None),
        ("lose_reply", "no reply", None),
    ],
)
def test_a_fault_strikes_its_operation_once(emr, sim, fault, seen, recorded):
    sim.inject("RunJobFlow", fault)
    emr("ListClusters")
    with pytest.raises(ServiceError, match=seen):
        emr.launch()
    emr.launch()
    assert [call.error for call in sim.calls] == [None, recorded, None]
    assert len(sim.clusters) == len(sim.writes()) == (1 if recorded else 2)
    assert (sim.count(), sim.count("RunJobFlow")) == (3, 2)


def test_an_outage_lasts_until_cleared_and_spares_outsiders(emr, sim):
    sim.inject("*", "error", times=None)
    for _ in range(3):
        with pytest.raises(ServiceError):
            emr("ListClusters")
    sim.call("RunJobFlow", **launch_request())
    sim.clear_faults()
    assert len(emr.all("ListClusters")) == 1
    assert sim.count("RunJobFlow") == 0


def test_a_misspelt_fault_or_operation_is_an_error(sim):
    with pytest.raises(ValueError, match="lose_reply"):
        sim.inject("RunJobFlow", "lose")
    with pytest.raises(ValueError, match="RunJobFlow"):
        sim.inject("RunJobflow", "drop")


def test_a_callback_runs_once_just_before_its_request(emr, sim):
    sim.before("ListClusters", emr.launch)
    assert sim.clusters == {}
    assert [len(emr.all("ListClusters")) for _ in range(2)] == [1, 1]


def test_lag_hides_new_things_and_never_old_ones(emr, sim, clock):
    old = emr.launch_and_wait()
    sim.list_lag, sim.describe_lag = 1000, 10
    new = emr.launch()
    emr.add_steps(old, step())
    emr.modify_group(old, "CORE", InstanceCount=5)

    def seen():
        return (
            len(emr.all("ListClusters")),
            len(emr.steps(old)),
            emr.group(old, "CORE")["RequestedInstanceCount"],
        )

    with pytest.raises(ServiceError, match="is not valid"):
        emr.describe(new)
    assert len(sim.call("ListClusters")["Clusters"]) == 2
    clock.advance(999)
    assert emr.describe(new)["Id"] == new
    assert seen() == (1, 0, 2)
    clock.advance(1)
    assert seen() == (2, 1, 5)
    emr.launch()
    sim.clear_faults()
    assert seen() == (3, 1, 5)


def test_quotas_are_per_operation_and_shared(emr, sim, clock):
    sim.quotas = True
    assert sum(sim.spend("ListClusters") for _ in range(30)) == 20
    with pytest.raises(ServiceError, match="ThrottlingException"):
        emr("ListClusters")
    assert sum(sim.spend("DescribeCluster") for _ in range(30)) == 5
    clock.advance(2)
    assert [sim.spend("ListClusters") for _ in range(2)] == [True, False]


def test_active_clusters_are_limited_under_quotas(emr, sim):
    sim.quotas, sim.max_active_clusters = True, 1
    first = emr.launch()
    with pytest.raises(ServiceError, match="limit of 1 active clusters"):
        emr.launch()
    emr("TerminateJobFlows", JobFlowIds=[first])
    emr.launch()
    assert len(sim.clusters) == 2


def over_a_socket(sim):
    connection = HTTPConnection(sim.url.removeprefix("http://"), timeout=0.5)
    connection.request("POST", "/", "{}", {"X-Amz-Target": "ElasticMapReduce.ListClusters"})
    return closing(connection)


@pytest.fixture
def served(sim):
    with sim.serve() as sim.url:
        yield sim


@pytest.mark.parametrize(("fault", "carried_out"), [("hang", False), ("hang_after", True)])
def test_a_hung_reply_never_comes(served, fault, carried_out):
    served.inject("ListClusters", fault)
    with over_a_socket(served) as connection, pytest.raises(TimeoutError):
        connection.getresponse()
    assert [call.error is None for call in served.calls] == [carried_out]


def test_latency_delays_a_reply(served):
    served.latency = 60
    with over_a_socket(served) as connection, pytest.raises(TimeoutError):
        connection.getresponse()


def test_a_trickling_reply_comes_byte_by_byte_and_is_dated_by_the_simulators_clock(served):
    served.inject("ListClusters", "trickle", times=2)
    served.trickle_seconds = 0.4
    with over_a_socket(served) as connection:
        connection.sock.settimeout(10)
        assert connection.sock.recv(1000) == b"H"
    served.trickle_seconds = 0.001
    with over_a_socket(served) as connection:
        reply = connection.getresponse()
        assert (reply.read(), reply.headers["Date"]) == (b'{"Clusters": []}', "Fri, 15 Jan 2027 08:00:00 GMT")
