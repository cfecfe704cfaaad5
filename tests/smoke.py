"""Launches one real cluster, which costs money: `SMOKE_SUBNET=subnet-... python -m tests.smoke`.

It uses whatever account boto3 finds, under an owner of its own, and terminates the cluster whatever happens.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3

from tests.support.manifests import as_text, cluster
from tests.support.processes import COMMAND

LIVE = ["STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"]


def smoke(subnet, *options):
    emr, name = boto3.client("emr"), f"emr-reconciler-smoke-{secrets.token_hex(4)}"
    began = time.time()

    def launched(**filters):
        pages = emr.get_paginator("list_clusters").paginate(CreatedAfter=began - 600, **filters)
        return [each["Id"] for each in pages.search("Clusters") if each["Name"] == name]

    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "smoke.yaml")
        settings = [str(manifest), "--owner", name, "--state", f"{folder}/ledger.db"]

        def apply(steps, protected, state="present"):
            declared = cluster(
                name,
                protected=protected,
                applications=["Hadoop"],
                logUri=None,
                autoTerminationPolicy={"idleTimeout": 1800},
                instances={"instanceCount": 1, "slaveInstanceType": None, "ec2SubnetId": subnet},
                steps=[{"name": each, "command": ["echo", each]} for each in steps],
                lifecycle={"state": state},
            )
            manifest.write_text(as_text(declared))
            subprocess.run([COMMAND, "reconcile", *settings, "--wait", *options], check=True, timeout=1800)
            subprocess.run([COMMAND, "plan", *settings, "--exit-code"], check=True, timeout=300)
            [cluster_id] = launched()
            listed = emr.list_steps(ClusterId=cluster_id)["Steps"]
            assert [each["Status"]["State"] for each in listed] == ["COMPLETED"] * len(steps), json.dumps(
                listed, default=str
            )
            return emr.describe_cluster(ClusterId=cluster_id)["Cluster"]

        try:
            assert not apply(["first"], protected=False)["TerminationProtected"]
            assert apply(["first", "second"], protected=True)["TerminationProtected"]
            assert apply(["first", "second"], protected=False, state="absent")["Status"]["State"] == "TERMINATED"
        finally:
            for cluster_id in launched(ClusterStates=LIVE):
                emr.set_termination_protection(JobFlowIds=[cluster_id], TerminationProtected=False)
                emr.terminate_job_flows(JobFlowIds=[cluster_id])


if __name__ == "__main__":
    smoke(os.environ.get("SMOKE_SUBNET") or sys.exit(__doc__))
    print("The smoke test passed.")
