import itertools
import json
import os
import shutil
import subprocess
import tempfile

import pytest

from tests.support.manifests import cluster, job
from tests.support.monitored import monitored, run_for
from tests.support.processes import eventually

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)
NAMES = "[...document.querySelectorAll('#flows th a')].map(link => link.textContent)"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


class Tab:
    """The DevTools protocol over Chromium's pipe: JSON messages, each ended by a zero byte."""

    def __init__(self, process):
        self._process, self._ids, self._session, self._unread, self.events = process, itertools.count(1), {}, b"", []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                self._unread += self._process.stdout.read1() or pytest.fail("Chromium ended")
            message, self._unread = self._unread.split(b"\0", 1)
            if (reply := json.loads(message)).get("id") == request["id"]:
                return reply["result"]
            self.events.append(reply)

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]


@pytest.fixture
def tab():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads descriptor 3 and writes to 4.
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null 2>&1',
            "sh",
            CHROMIUM,
            *FLAGS,
            f"--user-data-dir={profile}",
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()


def test_the_page_refreshes_filters_follows_the_theme_and_loads_nothing_from_outside(world, tab):
    world.sim.fail_steps("work")
    world.write(cluster("warehouse"), job("nightly"))
    with monitored(world) as (daemon, url):
        run_for(daemon, 600)
        tab.call("Page.navigate", url=url)
        eventually(
            lambda: tab.value(NAMES) == ["nightly", "warehouse"] and tab.value("document.readyState") == "complete"
        )

        brightness = {}
        for theme in ("light", "dark"):
            tab.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
            brightness[theme] = tab.value("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
        assert brightness["light"] > 200 > 50 > brightness["dark"]

        tab.value("document.querySelector('[type=search]').focus()")
        tab.call("Input.insertText", text="ware")
        eventually(lambda: tab.value(NAMES) == ["warehouse"])
        world.write(cluster("warehouse-2"), cluster("other"))
        run_for(daemon, 60)
        eventually(lambda: tab.value(NAMES) == ["warehouse", "warehouse-2"])
        assert tab.value("document.activeElement.value") == "ware"

        tab.call("Emulation.setDeviceMetricsOverride", width=390, height=800, deviceScaleFactor=1, mobile=False)
        assert tab.value("document.documentElement.scrollWidth") <= 390
        tab.value("document.querySelector('#flows th a').click()")
        eventually(
            lambda: tab.value("document.readyState == 'complete' && document.title.split(' ')[0]") == "warehouse"
        )
        assert tab.value("document.documentElement.scrollWidth") <= 390

        assert (tab.seen("Log.entryAdded"), tab.seen("Runtime.exceptionThrown")) == ([], [])  # CSP refusals are logged
        requested = {each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")}
        assert f"{url}/static/page.css" in requested
        assert all(each.startswith((url, "data:")) for each in requested)
    assert tab.value("document.getElementById('offline').hidden") is True
    tab.value("document.dispatchEvent(new Event('visibilitychange'))")
    eventually(lambda: tab.value("document.getElementById('offline').hidden") is False)
