import socket
import subprocess
import sys
import threading

import pytest

from emr_reconciler.web.webhook import MAX_BODY_BYTES
from tests.support.http import fetch, signed
from tests.support.manifests import cluster
from tests.support.monitored import monitored, run_for

PUSH = b'{"ref": "refs/heads/main"}'


def test_only_a_proven_webhook_wakes_the_loop(world):
    world.write(cluster("a"))
    with monitored(world, secret=b"open sesame") as (daemon, url):
        woken = daemon._wake
        for headers in (
            {},
            signed("another", PUSH),
            signed("open sesame", PUSH + b" "),
            {"X-Hub-Signature-256": "open sesame"},
            {"X-Gitlab-Token": "open"},
            {"X-Gitlab-Token": "é"},
        ):
            assert (fetch(url, "/webhook", PUSH, headers).status, woken.is_set()) == (403, False)
        assert fetch(url, "/webhook").status == 405
        too_long = {"Content-Length": str(MAX_BODY_BYTES + 1), "X-Gitlab-Token": "open sesame"}
        assert (fetch(url, "/webhook", headers=too_long, method="POST").status, woken.is_set()) == (413, False)
        largest = b" " * MAX_BODY_BYTES
        for body, headers in (
            (PUSH, signed("open sesame", PUSH) | {"Host": "hooks.example.com"}),
            (PUSH, {"X-Gitlab-Token": "open sesame"}),
            (largest, signed("open sesame", largest)),
        ):
            woken.clear()
            assert (fetch(url, "/webhook", body, headers).status, woken.is_set()) == (202, True)


def test_there_is_no_webhook_without_a_secret_and_nothing_else_takes_a_write(world):
    with monitored(world) as (_, url):
        assert fetch(url, "/webhook", PUSH, signed("", PUSH)).status == 404
        assert {fetch(url, path, b"").status for path in ("/", "/jobflows/a", "/metrics")} == {405}


def test_on_loopback_only_loopback_names_are_served(world):
    with monitored(world) as (_, url):
        for host in ("localhost:80", "127.0.0.1", "[::1]:8080", "LOCALHOST"):
            assert fetch(url, headers={"Host": host}).status == 200
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
            assert {fetch(url, path, headers={"Host": host}).status for path in ("/", "/metrics")} == {403}
        policy = fetch(url).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_an_outage_is_shown_and_fails_healthz_only_once_it_has_lasted(world):
    world.write(cluster())
    world.sim.inject("ListClusters", "deny", times=None)
    with monitored(world) as (daemon, url):
        assert fetch(url, "/readyz").status == 503
        daemon.tick()
        assert "denied" in fetch(url, "/readyz").text
        world.sim.clear_faults()
        run_for(daemon, 60)
        world.sim.inject("ListClusters", "deny", times=None)
        run_for(daemon, 600)
        assert [fetch(url, path).status for path in ("/healthz", "/readyz")] == [200, 200]
        assert all("he last pass failed" in fetch(url, path).text for path in ("/", "/healthz", "/readyz"))
        run_for(daemon, 3000)
        assert [fetch(url, path).status for path in ("/healthz", "/readyz")] == [503, 200]


def test_healthz_fails_while_the_loop_is_stuck_but_not_while_it_sleeps(world, monkeypatch):
    world.write(cluster())
    with monitored(world, interval=7200) as (daemon, url):
        daemon.tick()
        assert fetch(url, "/healthz").status == 200
        store, hanging, released = daemon.reconciler.ledger.store, threading.Event(), threading.Event()
        read_all = store.read_all
        monkeypatch.setattr(store, "read_all", lambda: (hanging.set(), released.wait(), read_all())[-1])
        loop = threading.Thread(target=daemon.tick)
        loop.start()
        hanging.wait()
        world.clock.advance(1000)
        stuck = fetch(url, "/healthz")
        released.set()
        loop.join()
        assert (stuck.status, fetch(url, "/healthz").status) == (503, 200)


def test_a_standby_is_healthy_follows_the_ledger_and_takes_over(world):
    world.write(cluster("first"))
    with monitored(world) as (standby, url):
        with monitored(world) as (leader, _):
            leader.tick()
            standby.tick()
            world.write(cluster("second"))
            leader.tick()
            standby.tick()
            assert [fetch(url, path).text for path in ("/healthz", "/readyz")] == ["ok\n", "standing by\n"]
            assert "jobflows/second" in fetch(url).text and "standing by" in fetch(url).text
            assert "emr_reconciler_leader 0.0" in fetch(url, "/metrics").text
        standby.tick()
        assert "standing by" not in fetch(url).text
        assert "emr_reconciler_leader 1.0" in fetch(url, "/metrics").text
    assert len(world.clusters) == 2


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--listen", "http://localhost"], 2, "write it like 8080"),
        (["--listen", "70000"], 2, "write it like 8080"),
        (["--listen", "0", "--once"], 2, "use --metrics-file"),
        (["--webhook-secret", "x"], 2, "add --listen"),
        (["--listen", "0", "--webhook-secret", " "], 1, "openssl rand"),
        (["--listen", "0", "--webhook-secret-file", "no-such-file"], 1, "cannot read no-such-file"),
        (["--once", "--metrics-file", "no/such/folder.prom"], 1, "does not exist"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_done(world, options, code, message):
    world.write(cluster())
    result = world.cli("reconcile", world.source, *options)
    assert (result.code, message in result.err, world.clusters) == (code, True, [])


def test_a_port_in_use_is_a_clear_error(world):
    world.write(cluster())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = world.cli("reconcile", world.source, "--listen", taken.getsockname()[1])
    assert (result.code, "cannot listen on 127.0.0.1" in result.err, world.clusters) == (1, True, [])


def test_a_plain_run_imports_no_server_metrics_or_notifications(world):
    world.write(cluster())
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import emr_reconciler.cli.app as a; a.main()"
    )
    command = [sys.executable, "-c", code, "reconcile", world.source, "--once", "--state", world.state]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "boto3" in modules and modules.isdisjoint({"flask", "waitress", "prometheus_client", "apprise"})
