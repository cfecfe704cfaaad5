"""The contract that both stores keep."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from moto.s3.responses import S3Response

from emr_reconciler.aws.session import Aws
from emr_reconciler.clock import SystemClock
from emr_reconciler.ledger.s3 import S3Store
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.ledger.store import Conflict, LockTaken, Stored


@pytest.fixture(params=["sqlite", "s3"])
def open_store(request, tmp_path, monkeypatch):
    """Each call gives another process's view of one ledger."""
    if request.param == "s3":
        aws = Aws(endpoint_url=request.getfixturevalue("moto_url"))
        aws.s3.create_bucket(Bucket="state")
        # S3 checks the condition and writes in one step; moto takes two.
        key_response, one_at_a_time = S3Response._key_response, threading.Lock()

        def atomically(*args, **kwargs):
            with one_at_a_time:
                return key_response(*args, **kwargs)

        monkeypatch.setattr(S3Response, "_key_response", atomically)

    def build():
        if request.param == "s3":
            return S3Store(aws, "s3://state/prod", SystemClock())
        return SqliteStore(tmp_path / "a folder?" / "ledger #1.db")

    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(build()))


def test_keys_and_bodies_come_back_exactly(open_store):
    store = open_store()
    assert store.read_all() == {}
    bodies = {"head": ' {"é": "}\\n"}\r\n', "jobflows/..": "1", "jobflows/A.json": "{}", "jobflows/a": "[]"}
    written = {key: Stored(body, store.swap(key, body, None)) for key, body in bodies.items()}
    assert store.read_all() == open_store().read_all() == written


def test_a_swap_needs_the_current_version(open_store):
    ours, theirs = open_store(), open_store()
    first = ours.swap("head", "1", None)
    second = theirs.swap("head", "2", first)
    for key, expected in [("head", first), ("head", None), ("jobflows/absent", second)]:
        with pytest.raises(Conflict):
            ours.swap(key, "3", expected)
    assert ours.read_all() == {"head": Stored("2", second)}


def test_an_equal_body_gets_a_new_version(open_store):
    store = open_store()
    first = store.swap("head", "1", None)
    store.swap("head", "1", first)
    with pytest.raises(Conflict):
        store.swap("head", "2", first)


def test_unchanged_documents_are_the_same_objects_and_a_reading_stays_as_it_was(open_store):
    store, other = open_store(), open_store()
    other.swap("head", "1", None)
    version = other.swap("jobflows/a", "1", None)
    before = store.read_all()
    store.swap("jobflows/a", "2", version)
    after = store.read_all()
    assert after["head"] is before["head"] is store.read_all()["head"]
    assert (before["jobflows/a"].body, after["jobflows/a"].body) == ("1", "2")


@pytest.mark.parametrize("shared", [True, False])
def test_racing_writers_lose_no_update(open_store, shared):
    def count_to_five(store):
        done = 0
        while done < 5:
            head = store.read_all().get("head")
            with suppress(Conflict):
                store.swap("head", str(int(head.body) + 1) if head else "1", head and head.version)
                done += 1

    stores = [open_store()] * 3 if shared else [open_store() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_to_five, stores))
    assert open_store().read_all()["head"].body == "15"


def test_the_lock_has_one_holder_and_names_it(open_store):
    daemon, cron = open_store(), open_store()
    daemon.acquire("host-a pid 7")
    daemon.acquire("host-a pid 7")
    for _ in range(2):
        with pytest.raises(LockTaken, match=r"host-a pid 7, since \d{4}-"):
            cron.acquire("host-b")
        cron.close()
    assert (daemon.holds_lock(), cron.holds_lock()) == (True, False)
    with ThreadPoolExecutor(1) as another_thread:
        another_thread.submit(daemon.close).result()
    cron.acquire("host-b")
    assert (daemon.holds_lock(), cron.holds_lock()) == (False, True)
    cron.close()
    daemon.acquire("host-a pid 7")
    assert daemon.holds_lock()
    assert daemon.read_all() == {}


def test_a_swap_needs_no_lock(open_store):
    daemon = open_store()
    daemon.acquire("daemon")
    held = daemon.swap("jobflows/a", '"held"', None)
    daemon.read_all()
    open_store().swap("jobflows/a", '"resolved"', held)
    assert daemon.read_all()["jobflows/a"].body == '"resolved"'
    assert daemon.holds_lock()


def test_history_comes_back_by_job_flow_and_in_order_and_is_no_document(open_store):
    store = open_store()
    assert store.read_history("a") == {}
    store.swap("head", "1", None)
    assert store.read_history("a") == {}
    for job_flow, name in [("a", "2"), ("a", "1"), ("a", "3"), ("a", "2"), ("ab", "9")]:
        store.append_history(job_flow, name, f"é{name}")
    assert list(open_store().read_history("a").items()) == [("1", "é1"), ("2", "é2"), ("3", "é3")]
    assert list(open_store().read_history("a", newest=2)) == ["2", "3"]
    assert list(open_store().read_all()) == ["head"]
