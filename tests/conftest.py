import os
from unittest import mock

import pytest

import emr_reconciler.safe_crt  # noqa: F401  (before any test imports botocore)

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def no_real_aws(tmp_path_factory, monkeypatch):
    from tests.support.sandbox import sandbox_environment

    with mock.patch.dict(os.environ, sandbox_environment(tmp_path_factory.mktemp("home")), clear=True):
        yield
        monkeypatch.undo()  # first, or it would put the sandbox's values back afterwards


@pytest.fixture(scope="session")
def moto_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def moto_url(moto_server):
    """An emptied moto server."""
    from moto.core.models import reset_model_data
    from moto.moto_api._internal.models import moto_api_backend

    moto_api_backend.reset()
    reset_model_data()
    return moto_server


@pytest.fixture
def world(tmp_path, monkeypatch, request):
    from emr_reconciler.simulator import ManualClock, Simulator, Timings
    from tests.support.world import World

    sim = Simulator(clock=ManualClock(), timings=getattr(request, "param", Timings()))
    with sim.serve() as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        yield World(tmp_path, sim, url)


@pytest.fixture
def moto_services(moto_url, monkeypatch):
    """S3 and Secrets Manager on moto, beside whichever EMR the test uses. Returns their clients."""
    from tests.support.world import quick_session

    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", moto_url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_SECRETS_MANAGER", moto_url)
    session = quick_session()
    return session.client("s3", endpoint_url=moto_url), session.client("secretsmanager", endpoint_url=moto_url)
