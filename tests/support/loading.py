"""Loads manifests from memory, with no disk or command in between."""

from emr_reconciler.loader.loader import Loader
from emr_reconciler.sources.source import SourceError, Tree
from tests.support.manifests import as_text

WAREHOUSE = """\
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: warehouse
spec:
  releaseLabel: emr-7.13.0
  applications: [Spark, Hive]
  logUri: s3://logs/emr
  tags: {team: data}
  instances:
    masterInstanceType: m5.xlarge
    slaveInstanceType: m5.xlarge
    instanceCount: 3
    keepJobFlowAliveWhenNoSteps: true
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  steps:
    - name: load
      hive:
        script: s3://jobs/load.hql
        variables: {DAY: 2027-01-04}
"""


def edited(old, new):
    assert old in WAREHOUSE
    return WAREHOUSE.replace(old, new)


def _no_job_file(path):
    raise SourceError(f"{path} does not exist")


def load(*files, suffix="yaml", loader=None):
    """Each is bytes, text or a manifest's data. They are called 0.yaml, 1.yaml and so on."""
    encoded = (file if isinstance(file, bytes) else as_text(file).encode() for file in files)
    named = {f"{index}.{suffix}": data for index, data in enumerate(encoded)}
    return (loader or Loader()).load(Tree("source", "revision", named, (), _no_job_file))


def errors(*files, **options):
    return [str(problem) for problem in load(*files, **options).problems]


def only_error(*files, **options):
    snapshot = load(*files, **options)
    [problem] = snapshot.problems
    assert not snapshot.manifests
    return str(problem)


def request(*files, **options):
    snapshot = load(*files, **options)
    assert snapshot.problems == ()
    [manifest] = snapshot.manifests.values()
    return manifest.whole_request()
