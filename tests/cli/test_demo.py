import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from emr_reconciler.demo.environment import Stage
from emr_reconciler.demo.output import Narrator
from emr_reconciler.simulator import service
from tests.support.git import write_files
from tests.support.world import run_cli


def test_it_tells_the_story_whatever_the_user_has_set_up(tmp_path):
    """Each of these would break the demo if it were read."""
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    unreadable = dict.fromkeys((".aws/config", ".aws/credentials", ".gitconfig", ".config/git/config"), "[broken")
    write_files(home, unreadable | {".aws/models/emr/2009-03-31/service-2.json": "broken"})
    temporary.mkdir()
    before = sorted(tmp_path.rglob("*"))
    settings = {
        "HOME": home,
        "TMPDIR": temporary,
        "XDG_CACHE_HOME": home / "cache",
        "XDG_STATE_HOME": home / "state",
        "AWS_PROFILE": "missing",
        "AWS_CONFIG_FILE": home / ".aws/config",
        "EMR_RECONCILER_STATE": home / "ledger.db",
        "GIT_CONFIG_GLOBAL": home / ".gitconfig",
        "GIT_DIR": home / "repository",
        "http_proxy": "http://[not-an-address",
        "no_proxy": "",
        "NO_PROXY": "",
    }
    ran = subprocess.run(
        [Path(sys.executable).with_name("emr-reconciler"), "demo"],
        env=os.environ | {name: str(value) for name, value in settings.items()},
        cwd=home,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    story = ("git commit", "Plan: 1 to launch", "launch:", "submit:", "update:", "blocked:", "terminate:", "EMR calls")
    assert re.search(".*".join(story), ran.stdout, re.DOTALL)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_page_follows_the_story_and_the_calls_are_counted(monkeypatch):
    pages, stages, expect, environment = [], [], Stage.expect, dict(os.environ)

    def look(stage, fact, holds):
        with urllib.request.build_opener().open(stage.page) as reply:
            pages.append(reply.read().decode())
        stages.append(stage)
        expect(stage, fact, holds)

    monkeypatch.setattr(Stage, "expect", look)
    result = run_cli("demo", "--fast")
    assert result.code == 0, result.text
    assert "is protected" in pages[-2]
    assert "is protected" not in pages[-3]
    calls = [call for call in stages[0].emr.calls if call.operation != "GetCallerIdentity"]
    assert f"\n{len(calls)} EMR calls" in result.out
    assert dict(os.environ) == environment


@pytest.mark.parametrize(
    ("ignored", "expectation"),
    [("ModifyInstanceGroups", "with 2 workers"), ("TerminateJobFlows", "the cluster is terminated")],
)
def test_it_fails_if_emr_did_not_do_what_the_controller_asked(monkeypatch, ignored, expectation):
    real = service.OPERATIONS[ignored]

    def deaf(account, params):
        the_outsiders = params.get("InstanceGroups", [{}])[0].get("InstanceCount") == 10
        return real(account, params) if the_outsiders else {}

    monkeypatch.setitem(service.OPERATIONS, ignored, deaf)
    monkeypatch.setattr("emr_reconciler.demo.environment.PATIENCE", 15)
    result = run_cli("demo")
    assert result.code == 1
    assert expectation in result.err
    assert expectation not in result.out


def test_on_a_terminal_it_pauses_for_less_than_forty_seconds(monkeypatch):
    pauses = []
    monkeypatch.setattr(Narrator, "_pause", lambda _, seconds: pauses.append(seconds))
    assert run_cli("demo").code == 0
    assert 0 < sum(pauses) < 40


def test_without_git_it_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_cli("demo")
    assert result.code == 1
    assert "cannot run git" in result.err
