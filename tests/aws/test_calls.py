"""Deadlines, credentials and regions, over real sockets."""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from emr_reconciler.aws import session, transport
from emr_reconciler.aws.errors import AwsError, NeverSent, NoCredentials, Refusal, Unavailable
from emr_reconciler.aws.session import Aws
from emr_reconciler.simulator import protocol
from tests.support.manifests import cluster, job
from tests.support.processes import eventually


def list_clusters(aws, seconds=None):
    return aws.call("elasticmapreduce:ListClusters", lambda: aws.emr.list_clusters(), seconds)


def calls_under_way():
    return [thread for thread in threading.enumerate() if thread.name == "call"]


@pytest.mark.parametrize("fault", ["trickle", "hang"])
@pytest.mark.parametrize("connection", ["new", "reused"])
def test_a_call_ends_at_its_deadline_and_leaves_no_thread_behind(world, fault, connection):
    aws, world.sim.trickle_seconds = Aws(), 0.2
    list_clusters(aws) if connection == "reused" else aws.emr
    world.sim.inject("ListClusters", fault)
    with pytest.raises(AwsError, match=r"no whole reply within 1 s") as caught:
        list_clusters(aws, 1)
    assert not isinstance(caught.value, Refusal)
    eventually(lambda: not calls_under_way(), seconds=10)
    assert list_clusters(aws)["Clusters"] == []


@pytest.mark.parametrize("fault", ["trickle", "hang_after"])
def test_a_launch_whose_reply_comes_too_slowly_is_found_and_not_repeated(world, monkeypatch, fault):
    monkeypatch.setattr(session, "CALL_SECONDS", 2)
    world.write(job())
    world.sim.inject("RunJobFlow", fault)
    assert (world.settle().code, world.started()) == (0, ["work"])


def test_a_request_that_was_called_unsent_never_goes_after_all(world):
    aws, delayed = Aws(), threading.Event()
    aws.emr.meta.events.register("before-sign", lambda **_: delayed.wait() and None)
    with pytest.raises(NeverSent):
        transport.call_within(0.5, aws.emr.list_clusters)
    delayed.set()
    eventually(lambda: not calls_under_way())
    assert world.sim.calls == []


@pytest.fixture
def untrusted_url(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def shake_hands():
        with suppress(OSError):
            context.wrap_socket(server.accept()[0], server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=shake_hands, daemon=True).start()
        yield f"https://127.0.0.1:{server.getsockname()[1]}"


def test_a_certificate_error_is_a_definite_refusal(untrusted_url):
    with pytest.raises(Unavailable, match="AWS_CA_BUNDLE"):
        list_clusters(Aws(endpoint_url=untrusted_url))


def test_so_is_a_proxy_that_is_down_and_its_password_is_not_shown(world, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://user:proxy-secret@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Unavailable, match="check the proxy") as caught:
            list_clusters(Aws())
    assert "proxy-secret" not in str(caught.value)


def test_a_dropped_connection_is_never_one(world):
    world.sim.inject("ListClusters", "drop")
    with pytest.raises(AwsError) as caught:
        list_clusters(Aws())
    assert not isinstance(caught.value, Refusal)


@pytest.fixture
def aws_folder(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    (folder := Path.home() / ".aws").mkdir()
    return folder


def write_keys(folder, key):
    (folder / "credentials").write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = made-up\n")


def test_rejected_credentials_are_read_again(world, aws_folder):
    write_keys(aws_folder, "old")
    aws = Aws()
    list_clusters(aws)
    world.sim.revoked_keys.add("old")
    with pytest.raises(NoCredentials, match="rejected"):
        list_clusters(aws)
    write_keys(aws_folder, "new")
    assert list_clusters(aws)["Clusters"] == []


def test_fresh_credentials_for_another_account_are_refused(world, aws_folder, monkeypatch):
    write_keys(aws_folder, "old")
    aws = Aws()
    assert aws.account == "123456789012"
    world.sim.revoked_keys.add("old")
    write_keys(aws_folder, "elsewhere")
    monkeypatch.setattr(protocol, "_CALLER_IDENTITY", protocol._CALLER_IDENTITY.replace(b"1234", b"9999"))
    with pytest.raises(NoCredentials, match="now for account 999956789012"):
        list_clusters(aws)
    assert world.sim.calls == []


def test_exported_credentials_that_have_expired_are_a_refusal_with_advice(world, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up")
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    with pytest.raises(NoCredentials, match="expired"):
        list_clusters(Aws())


def test_a_credential_helper_that_hangs_once_is_asked_again(world, aws_folder, tmp_path):
    keys, pipe = json.dumps({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}), tmp_path / "pipe"
    os.mkfifo(pipe)
    (helper := tmp_path / "helper").write_text(f"#!/bin/sh\nmkdir {tmp_path}/asked && cat {pipe}\necho '{keys}'\n")
    helper.chmod(0o700)
    (aws_folder / "config").write_text(f"[default]\ncredential_process = {helper}\n")
    try:
        assert list_clusters(Aws(), 3)["Clusters"] == []
    finally:
        pipe.write_text("")
    eventually(lambda: not calls_under_way())
    assert world.sim.count() == 1


def test_aws_region_is_used_if_boto3_finds_none(world, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    world.apply(cluster())
    assert ":eu-west-1:" in world.sim.call("DescribeCluster", ClusterId=world.cluster.id)["Cluster"]["ClusterArn"]


def test_two_regions_that_disagree_are_refused_and_named(world, aws_folder, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    (aws_folder / "config").write_text("[default]\nregion = us-east-1\n")
    world.write(cluster())
    result = world.once()
    assert (result.code, "eu-west-1" in result.err, "us-east-1" in result.err, world.clusters) == (1, True, True, [])


def test_an_aws_login_profile_works_and_says_when_to_log_in(world, aws_folder):
    user = "arn:aws:iam::123456789012:user/someone"
    (aws_folder / "config").write_text(f"[default]\nlogin_session = {user}\n")
    world.write(cluster())
    assert "no usable AWS credentials" in world.once().err
    keys = {"accessKeyId": "a", "secretAccessKey": "b", "sessionToken": "c", "accountId": "123456789012"}
    token = {"accessToken": keys | {"expiresAt": "2999-01-01T00:00:00Z"}, "refreshToken": "d", "dpopKey": "e"}
    (cache := aws_folder / "login" / "cache").mkdir(parents=True)
    (cache / f"{hashlib.sha256(user.encode()).hexdigest()}.json").write_text(json.dumps(token | {"clientId": "f"}))
    assert list_clusters(Aws())["Clusters"] == []


@pytest.mark.parametrize(
    "module", ["aws.session", "simulator", "ledger.s3", "cli.controller_process", "demo.environment"]
)
def test_awscrt_is_loaded_without_the_instruction_that_aborts_it_and_no_child_inherits_that(module):
    program = f"""
import os, sys
NAME, seen = "OPENSSL_armcap", set()
sys.addaudithook(lambda event, args: event == "import" and args[0] == "_awscrt" and seen.add(os.getenv(NAME)))
import emr_reconciler.{module}, emr_reconciler.aws.session
print(*seen, os.getenv(NAME))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["~0x20000", "None"]
