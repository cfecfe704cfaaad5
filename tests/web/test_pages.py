import gzip
import html
import re
import threading
from dataclasses import replace

from emr_reconciler.web import diagnosis_cache
from emr_reconciler.web.diagnosis_cache import Explanation, Explanations
from emr_reconciler.web.server import serving
from emr_reconciler.web.view import View
from tests.support.http import fetch
from tests.support.manifests import as_text, cluster, job, step
from tests.support.monitored import monitored, run_for
from tests.support.processes import eventually


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def listed(url, query=""):
    return re.findall(r'href="jobflows/([^"]+)"', fetch(url, f"/?{query}").text)


def section(url, name, id):
    found = re.search(rf'<section class="card" id="{id}">(.*?)</section>', fetch(url, f"/jobflows/{name}").text, re.S)
    return found[1] if found else ""


def view_of(world, **more):
    ledger = world.reconciler().ledger
    ledger.refresh()
    ledger.store.close()
    return View(ledger, world.clock, **more)


def test_the_list_puts_problems_first_and_keeps_health_apart_from_sync(world):
    world.sim.fail_steps("work")
    hourly = job("hourly", lifecycle={"schedule": "0 * * * *"})
    world.apply(cluster("alpha", steps=[step("a")]), cluster("pinned"), job("zeta"), hourly)
    world.apply(cluster("pinned", releaseLabel="emr-7.12.0"))
    with serving(view_of(world)) as url:
        assert listed(url) == ["pinned", "zeta", "alpha", "hourly"]
        text, alpha = words(fetch(url).text), world.status("alpha")
        assert f"alpha healthy in sync {alpha.cluster_id} waiting 3 1/1 {alpha.revision[:8]} " in text
        assert "pinned healthy blocked" in text and "zeta failed in sync" in text and " in 30m " in text
        assert listed(url, "show=problems") == ["pinned", "zeta"]
        assert listed(url, "q=HEALTHY+pin") == listed(url, "q=healthy&show=problems") == ["pinned"]
        assert listed(url, f"q={alpha.cluster_id}") == ["alpha"]
        assert "No job flow matches" in fetch(url, "/?q=nothing").text
        assert "releaseLabel emr-7.13.0 emr-7.12.0" in words(section(url, "pinned", "diff"))
        missing = fetch(url, "/jobflows/alpah")
        assert (missing.status, "did you mean" in missing.text) == (404, True)


def test_a_job_shows_its_timeline_past_runs_and_cause(world):
    world.sim.step_seconds("load", 180)
    steps = [step("load"), step("join"), step("publish")]
    world.apply(job(steps=steps))
    world.sim.fail_steps("join", message="java.lang.OutOfMemoryError: Java heap space")
    world.apply(job(steps=steps, lifecycle={"runId": "second"}))
    with serving(view_of(world)) as url:
        timeline = section(url, "nightly", "steps")
        assert "load succeeded 3m join failed 1m publish not run" in words(timeline)
        assert re.findall(r'x="([\d.]+)%" width="([\d.]+)%"', timeline) == [("0.0", "75.0"), ("75.0", "25.0")]
        first, second = world.clusters
        assert re.search(
            f"{second.id} failed .* runId second .*{first.id} succeeded", words(section(url, "nightly", "runs"))
        )
        assert "The job ran out of memory" in section(url, "nightly", "cause")
    world.sim.fail_steps("join", times=0)
    world.apply(job(steps=steps, lifecycle={"runId": "third"}))
    with serving(view_of(world)) as url:
        assert section(url, "nightly", "cause") == ""


def test_a_long_queue_keeps_the_running_step_in_sight(world):
    world.write(cluster(steps=[step(f"s{number}") for number in range(200)]))
    world.settle(passes=2, every=300 + 100.5 * 60)
    with serving(view_of(world)) as url:
        timeline = words(section(url, "warehouse", "steps"))
    assert "s100 running" in timeline and "160 more" in timeline


def test_whatever_users_and_emr_wrote_stays_text(world):
    markup = "<img src=x onerror=\"alert('x')\">`<b>`"
    world.sim.fail_steps("img", message=markup)
    world.write_file("odd.yaml", as_text(cluster(markup, id="odd", name="odd", steps=[step(markup)])))
    world.write_file("<img>.yaml", "[")
    world.settle()
    with serving(view_of(world)) as url:
        pages = [fetch(url, path).text for path in ("/", "/jobflows/odd", "/?q=%22><img>", "/jobflows/<img>")]
    for page in pages:
        assert "&lt;img" in page and page.count("<img") == 1  # our own icon
    assert 'href="../static/page.css"' in pages[1]


def test_a_broken_file_is_named_with_its_line(world):
    world.apply(cluster("a"), cluster("b"))
    world.write_file("b.yaml", "kind: JobFlow\nspec:\n  tags: {}\n name: b\n")
    world.once()
    with serving(view_of(world)) as url:
        text = words(fetch(url).text)
    assert "b.yaml:4:" in text and "a healthy in sync" in text and "b healthy unknown" in text


def test_no_secret_reaches_a_page_even_from_a_log(world, moto_services):
    s3, secrets = moto_services
    s3.create_bucket(Bucket="logs")
    secrets.create_secret(Name="db", SecretString="managed-value")

    def manifest(password):
        site = {"classification": "hive-site", "properties": {"javax.jdo.option.ConnectionPassword": password}}
        return cluster(configurations=[site], steps=[step("load", "${{ secrets.db }}")])

    world.sim.fail_steps("load", message="refused managed-value and spelled-out-1")
    world.write(manifest("spelled-out-1"))
    with monitored(world) as (daemon, url):
        run_for(daemon, 500)
        assert "Note" in section(url, "warehouse", "cause")
        log = b"Traceback (most recent call last):\nValueError: tried managed-value then spelled-out-1\n"
        key = f"emr/{world.cluster.id}/steps/{world.cluster.steps[0].id}/stderr.gz"
        s3.put_object(Bucket="logs", Key=key, Body=gzip.compress(log))
        run_for(daemon, 60)
        eventually(lambda: "ValueError: tried ******** then ********" in section(url, "warehouse", "cause"))
        pages = [fetch(url, path).text for path in ("/", "/jobflows/warehouse", "/metrics")]
        with monitored(world) as (standby, other):
            standby.tick()
            eventually(lambda: "Python raised an exception" in section(other, "warehouse", "cause"))
            pages.append(fetch(other, "/jobflows/warehouse").text)
        world.write(manifest("spelled-out-2"))
        daemon.wake()
        run_for(daemon, 60)
        assert "ConnectionPassword" in section(url, "warehouse", "diff")
        pages.append(fetch(url, "/jobflows/warehouse").text)
    assert not re.search("managed-value|spelled-out", "".join(pages))


def test_a_slow_log_holds_no_request_and_is_read_once(world, monkeypatch):
    monkeypatch.setattr(diagnosis_cache, "WAIT_SECONDS", 0.01)
    world.sim.fail_steps("work")
    world.apply(job())
    reads, done = [], threading.Event()

    def read(record, failure):
        reads.append(failure.step)
        done.wait()
        return Explanation(None, "found at last")

    with serving(view_of(world, explanations=Explanations(read, world.clock))) as url:
        assert all("reading the logs" in section(url, "nightly", "cause") for _ in range(6))
        done.set()
        eventually(lambda: "found at last" in section(url, "nightly", "cause"))
    assert reads == ["work"]


def test_500_job_flows_are_one_page_that_asks_nothing_of_aws(world):
    world.apply(cluster(steps=[step("a")]))
    view, calls = view_of(world), world.sim.count()
    model = view.ledger.records.pop("warehouse")
    view.ledger.records |= {f"c{number}": replace(model, id=f"c{number}", name=f"c{number}") for number in range(500)}
    with serving(view) as url:
        assert (len(listed(url)), len(fetch(url).text) < 500_000, world.sim.count()) == (500, True, calls)
