import os

import pytest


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
