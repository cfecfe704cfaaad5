"""What the offline commands make of a manifest."""

import json

from tests.support.git import write_files
from tests.support.manifests import as_text, cluster
from tests.support.world import run_cli

AMI = {"releaseLabel": None, "applications": None, "amiVersion": "3.11.0"}
EVERYTHING = {"applications": ["Hadoop", "Hive", "Pig", "Spark"]}


def write_source(folder, files=None, **spec):
    write_files(folder, {"flow.yaml": as_text(cluster(**(EVERYTHING | spec)))} | (files or {}))
    return folder


def render(folder, files=None, **spec):
    result = run_cli("render", write_source(folder, files, **spec), "--region", "eu-west-1", "--staging", "s3://code")
    assert result.code == 0, result.text
    return json.loads(result.out)


def refusal(folder, files=None, **spec):
    result = run_cli("validate", write_source(folder, files, **spec))
    assert result.code == 1, result.text
    return result.out
