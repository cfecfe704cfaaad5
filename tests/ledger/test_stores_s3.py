import gzip
import json
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import EndpointConnectionError
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from emr_reconciler.ledger import s3_lease
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.s3 import S3Store
from emr_reconciler.ledger.store import Conflict, LockTaken, Stored, StoreError


class Host:
    """A store with a clock and a client of its own, and a record of what it sent."""

    def __init__(self, client, url, skew):
        self.time = 1_800_000_000 + skew
        self.sent = []
        self.refusals = []
        self.events = client.meta.events
        self.events.register("before-send.s3", self._before_send)
        self.store = S3Store(SimpleNamespace(s3=client, raw_call=lambda request: request()), url, self)

    def now(self):
        return self.time

    monotonic = now

    def sleep(self, seconds, wake=None):
        self.time += seconds

    def _before_send(self, request, event_name, **_):
        self.sent.append((event_name.rpartition(".")[2], request.url.partition("/prod/")[2]))
        if not self.refusals:
            return None
        status, code = self.refusals.pop(0)
        body = f"<Error><Code>{code}</Code><Message>refused</Message></Error>".encode()
        return AWSResponse(request.url, status, {}, SimpleNamespace(stream=lambda: [body]))

    def names(self, operation):
        return [name for sent, name in self.sent if sent == operation]

    def resend_next_put(self, meanwhile=lambda: None):
        """The SDK misses the first reply and sends the request again."""

        def resend(**_):
            self.events.unregister("needs-retry.s3.PutObject", resend)
            meanwhile()
            return 0

        self.events.register_first("needs-retry.s3.PutObject", resend)


@pytest.fixture(scope="module")
def session():
    return boto3.Session("testing", "testing", region_name="us-east-1")


@pytest.fixture
def s3(session, moto_url):
    client = session.client("s3", endpoint_url=moto_url)
    client.create_bucket(Bucket="state")
    return client


@pytest.fixture
def host(session, s3, moto_url):
    def build(url="s3://state/prod", skew=0):
        config = Config(retries={"total_max_attempts": 1})
        built = Host(session.client("s3", endpoint_url=moto_url, config=config), url, skew)
        stack.enter_context(closing(built.store))
        return built

    with ExitStack() as stack:
        yield build


def age_the_lease(seconds):
    stored = s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_object("state", "prod/lease.json")
    stored.last_modified -= timedelta(seconds=seconds)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def fill(store, count=12):
    store.acquire("filler")
    store.read_all()
    written = {f"jobflows/{n}": Stored(str(n), store.swap(f"jobflows/{n}", str(n), None)) for n in range(count)}
    store.close()
    return written


def test_a_missing_bucket_is_never_an_empty_ledger(host):
    store = host("s3://absent/prod").store
    for attempt in (store.read_all, lambda: store.swap("head", "1", '"v"'), lambda: store.acquire("me")):
        with pytest.raises(StoreError, match="create the bucket"):
            attempt()


@pytest.mark.parametrize("url", ["s3://", "s3:///prod", "s3://my bucket/prod"])
def test_a_bad_address_is_refused(host, url):
    with pytest.raises(StoreError, match="s3://bucket/prefix"):
        host(url)


def test_denial_and_an_outage_say_what_to_do(host):
    ours = host()
    ours.refusals = [(403, "AccessDenied")]
    with pytest.raises(StoreError, match="s3:ListBucket"):
        ours.store.read_all()

    def unplugged(**_):
        raise EndpointConnectionError(endpoint_url="s3")

    ours.events.register("before-send.s3", unplugged)
    with pytest.raises(StoreError, match="network"):
        ours.store.swap("head", "1", None)


def test_prefixes_are_kept_apart(host, s3):
    host("s3://state/prod/").store.swap("head", '{"a": 1}', None)
    assert list(host().store.read_all()) == ["head"]
    assert host("s3://state/pro").store.read_all() == host("s3://state").store.read_all() == {}
    assert json.load(s3.get_object(Bucket="state", Key="prod/documents/head.json")["Body"])["document"] == {"a": 1}


def test_a_damaged_head_is_named(host, s3):
    s3.put_object(Bucket="state", Key="prod/documents/head.json", Body=b"\xff")
    with pytest.raises(StoreError, match="its head cannot be read"):
        Ledger(host().store).refresh()


def test_somebody_elses_lease_file_is_not_overwritten(host, s3):
    s3.put_object(Bucket="state", Key="prod/lease.json", Body=b'{"tenant": "a"}')
    with pytest.raises(StoreError, match=r"lease\.json is damaged or not ours"):
        host().store.acquire("me")


def test_our_own_resent_write_is_a_success(host):
    ours, version = host(), None
    for body in ("1", "2"):
        ours.resend_next_put()
        version = ours.store.swap("head", body, version)
        assert host().store.read_all() == {"head": Stored(body, version)}
    assert len(ours.names("PutObject")) == 4


def test_a_rivals_equal_write_is_not_taken_for_ours(host):
    ours, rival = host(), host()
    ours.refusals = [(500, "InternalError")]
    ours.resend_next_put(lambda: rival.store.swap("head", "1", None))
    with pytest.raises(Conflict):
        ours.store.swap("head", "1", None)


def test_a_landed_write_that_was_built_upon_is_not_called_a_conflict(host):
    ours, rival = host(), host().store
    ours.resend_next_put(lambda: rival.swap("head", "2", rival.read_all()["head"].version))
    with pytest.raises(StoreError, match="before S3 confirmed"):
        ours.store.swap("head", "1", None)


def test_overlapping_requests_are_tried_again_but_not_for_ever(host):
    ours = host()
    ours.refusals = [(409, "ConditionalRequestConflict")] * 2
    version = ours.store.swap("head", "1", None)
    ours.refusals = [(409, "ConditionalRequestConflict")] * 5
    with pytest.raises(StoreError, match="ConditionalRequestConflict"):
        ours.store.swap("head", "2", version)
    assert ours.store.read_all() == {"head": Stored("1", version)}


def test_every_page_of_the_listing_is_read(host):
    written, reader = fill(host().store), host()
    reader.events.register("provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=5))
    assert reader.store.read_all() == written
    assert len(reader.names("ListObjectsV2")) == 3


def test_a_fresh_process_fetches_only_what_the_checkpoint_lacks(host, s3):
    written = fill(host().store)
    written["jobflows/3"] = Stored("[]", host().store.swap("jobflows/3", "[]", written["jobflows/3"].version))
    s3.delete_object(Bucket="state", Key="prod/documents/jobflows/4.json")
    del written["jobflows/4"]
    cron = host()
    cron.store.acquire("cron")
    assert cron.store.read_all() == cron.store.read_all() == written
    cron.store.close()
    assert cron.names("GetObject") == ["lease.json", "checkpoint.json.gz", "documents/jobflows/3.json"]
    assert set(cron.names("PutObject")) == {"lease.json"}


@pytest.mark.parametrize(
    "damage", [b"junk", gzip.compress(b"{}", mtime=0)[:-4], gzip.compress(b'{"head": 1}', mtime=0)]
)
def test_a_damaged_checkpoint_is_ignored_and_only_the_holder_mends_it(host, s3, damage):
    written = fill(host().store)
    s3.put_object(Bucket="state", Key="prod/checkpoint.json.gz", Body=damage)
    onlooker, holder, later = host(), host(), host()
    assert onlooker.store.read_all() == written
    onlooker.store.close()
    assert onlooker.names("PutObject") == []
    holder.store.acquire("holder")
    assert holder.store.read_all() == later.store.read_all() == written
    assert later.names("GetObject") == ["checkpoint.json.gz"]


@pytest.mark.parametrize("skew", [-86_400, 86_400])
def test_one_look_tells_a_dead_holder_from_a_live_one_whatever_the_clocks_say(host, skew):
    host().store.acquire("daemon")
    age_the_lease(30)
    with pytest.raises(LockTaken, match="daemon, since 2027-01-15 08:00:00 UTC"):
        host(skew=skew).store.acquire("cron")
    age_the_lease(32)
    cron = host(skew=skew).store
    cron.acquire("cron")
    assert cron.holds_lock()


def test_the_holder_gives_up_before_a_standby_takes_over_and_cannot_release_its_lease(host):
    daemon, standby = host(), host()
    daemon.store.acquire("daemon")
    for wait in (0, 56):
        daemon.sleep(wait)
        standby.sleep(wait)
        with pytest.raises(LockTaken):
            standby.store.acquire("standby")
    assert not daemon.store.holds_lock()
    standby.sleep(4)
    standby.store.acquire("standby")
    daemon.store.close()
    with pytest.raises(LockTaken, match="standby"):
        daemon.store.acquire("daemon")


def test_of_two_that_find_the_lease_free_one_wins(host):
    slow, quick = host(), host()
    slow.events.register("before-call.s3.PutObject", lambda **_: quick.store.acquire("quick"))
    with pytest.raises(LockTaken, match="quick"):
        slow.store.acquire("slow")
    assert not slow.store.holds_lock()


def test_renewal_outlasts_refusals_and_a_lost_reply(host, monkeypatch):
    monkeypatch.setattr(s3_lease, "RENEW_SECONDS", 0.01)
    daemon = host()
    daemon.store.acquire("daemon")
    lost = []

    def lose_one_reply(http_response, **_):
        if http_response.status_code == 200 and not lost:
            lost.append(True)
            daemon.sleep(100)
            raise EndpointConnectionError(endpoint_url="s3")

    daemon.refusals = [(503, "SlowDown")] * 2
    daemon.events.register("after-call.s3.PutObject", lose_one_reply)
    eventually(lambda: lost and daemon.time > 1_800_000_000 and not daemon.refusals and daemon.store.holds_lock())
    with pytest.raises(LockTaken, match="daemon"):
        host().store.acquire("cron")


def test_renewal_notices_that_the_lease_was_taken(host, s3, monkeypatch):
    monkeypatch.setattr(s3_lease, "RENEW_SECONDS", 0.01)
    daemon = host()
    daemon.store.acquire("daemon")
    host("s3://state/other").store.acquire("rival")

    def taken():
        s3.copy_object(Bucket="state", Key="prod/lease.json", CopySource="state/other/lease.json")
        return not daemon.store.holds_lock()

    eventually(taken)
    with pytest.raises(LockTaken, match="rival"):
        daemon.store.acquire("daemon")


def test_a_holder_that_has_stopped_working_lets_its_lease_run_out(host, monkeypatch):
    monkeypatch.setattr(s3_lease, "RENEW_SECONDS", 0.01)
    daemon, asked = host(), []
    daemon.store.acquire("daemon", lambda: asked.append(True))
    eventually(lambda: len(asked) > 3)
    assert daemon.names("PutObject") == ["lease.json"]
    age_the_lease(61)
    host().store.acquire("standby")
