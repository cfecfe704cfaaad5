import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.http import fetch
from tests.support.manifests import cluster, job
from tests.support.monitored import monitored, run_for

DOCS = Path(__file__).parents[2] / "docs"
RULES = DOCS / "deploy" / "alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool (Debian's prometheus package)")


def values(text):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        " ".join([each.name.removeprefix("emr_reconciler_"), *each.labels.values()]): each.value for each in samples
    }


@pytest.fixture
def file(tmp_path):
    return tmp_path / "emr.prom"


@pytest.fixture
def exposition(world):
    world.sim.fail_steps("work")
    world.sim.inject("RunJobFlow", "throttle", times=2)
    world.write(cluster("a"), cluster("b"), job())
    with monitored(world) as (daemon, url):
        run_for(daemon, 900)
        return fetch(url, "/metrics").text


def test_a_daemons_metrics_agree_with_what_emr_saw(world, exposition):
    got, now = values(exposition), world.clock.now()
    assert [got[f"job_flows {health}"] for health in ("healthy", "failed", "held")] == [2, 1, 0]
    assert (got["job_flows_by_sync in sync"], got["job_flow_problem nightly failed"]) == (3, 1)
    assert (got["actions_total RunJobFlow"], got["emr_throttles_total RunJobFlow"]) == (3, 2)
    for operation in ("RunJobFlow", "ListClusters", "DescribeCluster"):
        assert got[f"emr_calls_total {operation}"] == world.sim.count(operation)
    assert got["pass_duration_seconds_count"] == got["passes_total succeeded"] >= 30
    assert got["audit_age_seconds"] == now - min(world.records()[id].cluster.audited_at for id in "ab") > 0
    assert now - 30 <= got["last_good_fetch_timestamp_seconds"] <= now


def test_under_cron_counters_go_on_and_a_failed_run_keeps_the_last_good_time(world, file):
    world.apply(cluster(), options=("--metrics-file", file))
    good = world.clock.now()
    world.clock.advance(300)
    world.sim.inject("ListClusters", "deny")
    assert world.once("--metrics-file", file).code == 1
    got = values(file.read_text())
    assert (got["passes_total succeeded"], got["passes_total failed"], got["pass_duration_seconds_count"]) == (4, 1, 5)
    assert (got["actions_total RunJobFlow"], got["emr_calls_total ListClusters"]) == (
        1,
        world.sim.count("ListClusters"),
    )
    assert (got["last_good_pass_timestamp_seconds"], got["job_flows healthy"]) == (good, 1)


def test_a_run_that_finds_the_lock_taken_leaves_the_file_to_its_holder(world, file):
    world.write(cluster())
    with monitored(world) as (daemon, _):
        daemon.tick()
        assert (world.once("--metrics-file", file).code, file.exists()) == (0, False)


@pytest.mark.parametrize("content", ["kind: JobFlow\n", "node_load1 0.5\n", "# a comment\n"])
def test_someone_elses_file_is_not_overwritten(world, file, content):
    world.write(cluster())
    file.write_text(content)
    result = world.once("--metrics-file", file)
    assert (result.code, "does not hold our metrics" in result.err, file.read_text()) == (1, True, content)


def test_the_rules_and_the_docs_name_the_metrics_that_exist(exposition):
    exported = set(re.findall(r"# TYPE emr_reconciler_(\w+)", exposition))
    assert set(re.findall(r"emr_reconciler_(\w+)", RULES.read_text())) <= exported
    table = (DOCS / "monitoring.md").read_text().partition("## Metrics")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)`", table, re.M)) == exported


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules(exposition):
    subprocess.run(["promtool", "check", "metrics"], input=exposition, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)


@needs_promtool
def test_each_rule_fires_on_trouble_and_none_beside_a_standby(tmp_path):
    def case(series, firing):
        inputs = [{"series": f"emr_reconciler_{name}", "values": f"{run}x70"} for name, run in series.items()]
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "65m"}
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [query | {"exp_samples": samples}]}

    well = {
        'last_good_pass_timestamp_seconds{pod="standby"}': "0+0",
        "last_good_pass_timestamp_seconds": "0+60",
        "last_good_fetch_timestamp_seconds": "0+60",
        "source_errors": "0+0",
        "clock_error_seconds": "2+0",
        "audit_age_seconds": "1700+0",
        "audit_interval_seconds": "1800+0",
        'emr_calls_total{operation="ListSteps"}': "0+10",
        'emr_throttles_total{operation="ListSteps"}': "0+1",
        "undelivered_alerts": "0+0",
    }
    troubles = {
        "EmrJobFlowNeedsAPerson": {'job_flow_problem{job_flow="a",kind="held"}': "1+0"},
        "EmrJobFlowHasAnError": {'job_flow_problem{job_flow="a",kind="error"}': "1+0"},
        "EmrReconcilerIsNotPassing": {"last_good_pass_timestamp_seconds": "60+0"},
        "EmrSourceIsNotFetched": {"last_good_fetch_timestamp_seconds": "60+0"},
        "EmrSourceHasErrors": {"source_errors": "1+0"},
        "EmrReconcilerClockIsWrong": {"clock_error_seconds": "-90+0"},
        "EmrAuditIsLate": {"audit_age_seconds": "1700+60"},
        "EmrCallsAreThrottled": {'emr_throttles_total{operation="ListSteps"}': "0+5"},
        "EmrNotificationsAreNotDelivered": {"undelivered_alerts": "1+0"},
    }
    assert set(troubles) == set(re.findall(r"alert: (\w+)", RULES.read_text()))
    cases = [case(well, []), case({}, ["EmrReconcilerIsNotPassing"])]
    cases += [case(well | series, [name]) for name, series in troubles.items()]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)
