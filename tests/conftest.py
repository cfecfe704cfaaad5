import os

import pytest

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def no_real_aws(monkeypatch, tmp_path_factory):
    """No test can reach AWS, or the developer's credentials, Git settings or ledger."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("AWS_", "EMR_RECONCILER_", "XDG_", "GIT_")):
            monkeypatch.delenv(name)
    for name, value in {
        "HOME": str(home),
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "unset: a test must start its own endpoint",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }.items():
        monkeypatch.setenv(name, value)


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
