import pytest

from emr_reconciler.loader.loader import Loader
from tests.support.loading import errors, only_error
from tests.support.manifests import cluster, fleet, fleets, group, groups, job, step

HIVE = {"name": "q", "hive": {"script": "s3://b/q.hql"}}
COPY = {"name": "c", "s3DistCp": {"src": "s3://a/", "dest": "s3://b/"}}
AMI = {"releaseLabel": None, "applications": None, "amiVersion": "3.11.0"}
THREE_MASTERS = {"instanceGroups": [group("MASTER", 3), group("CORE", 4)]}
THREE_IN_A_FLEET = {"instanceFleets": [fleet("MASTER", 3), fleet("CORE", 4)]}
SCALER = {"autoScalingRole": "scaler"}
JAR = len("command-runner.jar" + "run")


def managed(unit="Instances", low=1, high=10):
    return {"computeLimits": {"unitType": unit, "minimumCapacityUnits": low, "maximumCapacityUnits": high}}


def automatic(*names):
    alarm = {"metricName": "m", "comparisonOperator": "less-than", "threshold": 1, "period": 300}
    rule = {
        "action": {"simpleScalingPolicyConfiguration": {"scalingAdjustment": 1}},
        "trigger": {"cloudWatchAlarmDefinition": alarm},
    }
    policy = {"constraints": {"minCapacity": 1, "maxCapacity": 10}, "rules": [rule | {"name": n} for n in names]}
    return groups(group("CORE", 2, autoScalingPolicy=policy))


def site(*nested, name="core-site", **properties):
    return {"classification": name, "properties": properties, "configurations": list(nested)}


REFUSED = [
    (cluster(applications=["Spark"], steps=[HIVE]), "needs Hive; add it"),
    (cluster(applications=["Spark"], steps=[COPY]), "needs Hadoop; add it"),
    (cluster(releaseLabel="emr-spark-8.0.0", steps=[HIVE]), "emr-spark-8.0.0 does not have"),
    (cluster(steps=[step("a", "x" * (10_241 - JAR))]), "10,241 characters"),
    (cluster(steps=[step("a", "\x01")]), "control characters"),
    (cluster(steps=[step("a", "", "b")]), "drops an empty argument"),
    (cluster(steps=[step("a"), step("a")]), "another step is called"),
    (cluster(steps=[step("a" * 250)]), "a step's name has at most"),
    (cluster(steps=[HIVE | step("a")]), "exactly one of"),
    (cluster(stepConcurrencyLevel=2, steps=[step("a", actionOnFailure="cancel_and_wait")]), "only CONTINUE"),
    (cluster(steps=[{"name": "r", "resize": {"group": "master", "instanceCount": 2}}]), "one core or task"),
    (cluster(releaseLabel="emr-5.27.0", steps=[step("a", timeout="1h")]), "cancel a running step"),
    (cluster(releaseLabel="7.13", steps=[step("a", timeout="1h")]), "not a release label"),
    (job(steps=[step("a", retries=1)]), "put retries under spec.lifecycle"),
    (cluster(lifecycle={"schedule": "@daily"}), "put schedule on a step"),
    (cluster(lifecycle={"ignore": ["logUrl"]}), "did you mean logUri?"),
    (cluster(tags={"a": "b,c"}), "refuses ','"),
    (cluster(tags={"aws:a": "b"}), "reserved"),
    (cluster(tags={"emr-reconciler/id": "b"}), "reserved"),
    (cluster(tags={"a": "b" * 257}), "at most 256"),
    (cluster(tags={f"k{n}": "" for n in range(48)}), "the limit is 47"),
    (cluster(name="a|b"), "refuses '|'"),
    (cluster("my cluster"), "add a metadata.id"),
    (cluster(**AMI | {"releaseLabel": "emr-7.13.0"}), "releaseLabel cannot be mixed"),
    (cluster(**AMI, configurations=[site(a=1)]), "configurations cannot be mixed"),
    (cluster(supportedProducts=["mapr-m3"]), "needs an amiVersion"),
    (cluster(serviceRole=None), "serviceRole is required"),
    (cluster(jobFlowRole=None), "jobFlowRole is required"),
    (cluster(instances={"emrManagedMasterSecurityGroup": "sg-1"}), "or neither"),
    (cluster(releaseLabel=None), "releaseLabel is required"),
    (cluster(releaseLabel="emr-6.0.0", managedScalingPolicy=managed()), "emr-6.1.0"),
    (cluster(releaseLabel="emr-5.0.3", instances=fleets()), "fleets need"),
    (cluster(releaseLabel="emr-5.22.0", instances=THREE_MASTERS), "emr-5.23.0"),
    (cluster(logUri=None, debugging=True), "needs a logUri"),
    (cluster(logUri="/tmp/logs"), "must be in S3"),
    (cluster(instances=groups() | fleets()), "exactly one of"),
    (cluster(instances={"slaveInstanceType": None}), "needs a slaveInstanceType"),
    (cluster(instances={"ec2SubnetIds": ["a", "b"]}), "only instanceFleets"),
    (cluster(instances=groups(group("TASK", 1))), "needs a CORE"),
    (cluster(instances=groups(group("CORE", 1), group("TASK", 1), group("TASK", 2))), "a name of its own"),
    (cluster(instances=groups(group("CORE", 1), *(group("TASK", 1, f"t{n}") for n in range(49)))), "at most 50"),
    (cluster(instances={"instanceGroups": [group("MASTER", 2)]}), "1 or 3"),
    (cluster(instances={"instanceFleets": [fleet("MASTER", 1, 2)]}), "not both"),
    (cluster(instances=fleets(fleet("CORE", 1, types=["a", "a"]))), "already has this type"),
    (job(instances=THREE_MASTERS), "never end"),
    (cluster(managedScalingPolicy=managed(low=11)), "minimum is above"),
    (cluster(managedScalingPolicy=managed("InstanceFleetUnits")), "groups by Instances"),
    (cluster(instances=automatic("a"), **SCALER, managedScalingPolicy=managed()), "not both"),
    (cluster(instances=automatic("a", "a"), **SCALER), "another rule has this name"),
    (cluster(instances=automatic("a")), "needs an autoScalingRole"),
    (cluster(managedScalingPolicy=managed() | {"utilizationPerformanceIndex": 60}), "1, 25, 50, 75 or 100"),
    (cluster(releaseLabel="emr-6.11.0", instances=THREE_IN_A_FLEET), "in a fleet need emr-6.12.0"),
    (cluster(releaseLabel="emr-5.30.1", instances=THREE_IN_A_FLEET), "a patch release of 5.36"),
    (cluster(instances={"instanceFleets": [fleet("MASTER", spot=3)]}), "three masters must be On-Demand"),
    (cluster(instances={"instanceGroups": [group("MASTER", 3, market="spot")]}), "must be On-Demand"),
    (cluster(releaseLabel="emr-6.0.0", logEncryptionKmsKeyId="key"), "logEncryptionKmsKeyId needs"),
    (cluster(releaseLabel="emr-5.6.0", customAmiId="ami-1"), "needs emr-5.7.0"),
    (cluster(releaseLabel="emr-6.14.0", ebsRootVolumeIops=3000), "Iops needs emr-6.15.0"),
    (cluster(releaseLabel="emr-6.14.0", ebsRootVolumeThroughput=125), "Throughput needs emr-6.15.0"),
    (cluster(bootstrapActions=[{"name": "a"}]), "exactly one of"),
    (cluster(bootstrapActions=[{"commands": ["a\x08"]}]), "control characters"),
    (cluster(configurations=[site(a=1), site(a=2)]), "gives 'a' another value"),
    (cluster(configurations=[site(site(a=1)), site(site(a=2))]), "gives 'a' another value"),
    (cluster(instances=groups(group("CORE", 1, configurations=[site(a=1), site(a=2)]))), "another value"),
]
ACCEPTED = {
    "a step of just the limit": cluster(steps=[step("a", "x" * (10_240 - JAR))]),
    "what XML allows": cluster(steps=[step("a", "\t\r\n\x7f\x85é")]),
    "Hadoop by default": cluster(applications=None, steps=[COPY]),
    "any case of an application": cluster(applications=["hive"], steps=[HIVE, COPY]),
    "Hive on an AMI": cluster(**AMI, steps=[HIVE]),
    "tags in any language": cluster(tags={"équipe": "数据\u3000a_.:/=+-@", "empty": ""}),
    "three masters": cluster(instances=THREE_MASTERS),
    "three masters in a fleet": cluster(releaseLabel="emr-6.12.0", instances=THREE_IN_A_FLEET),
    "three masters in a patched fleet": cluster(releaseLabel="emr-5.36.1", instances=THREE_IN_A_FLEET),
    "one subnet in a list": cluster(instances={"ec2SubnetIds": ["a"]}),
    "a single node": cluster(instances={"slaveInstanceType": None, "instanceCount": 1}),
    "off on an old release": cluster(releaseLabel="emr-5.20.0", managedScalingPolicy="off"),
    "one classification in two parts": cluster(configurations=[site(a=1), site(b=2)]),
    "one key in two places": cluster(configurations=[site(site(a=1)), site(site(a=2), name="other")]),
}


@pytest.mark.parametrize(("manifest", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refused(manifest, message):
    assert message in only_error(manifest)


@pytest.mark.parametrize("manifest", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(manifest):
    assert errors(manifest) == []


@pytest.mark.parametrize(
    ("manifest", "peak"),
    [
        (cluster(), 3),
        (cluster(managedScalingPolicy=managed()), 11),
        (cluster(managedScalingPolicy=managed("VCPU", high=40)), 11),
        (cluster(instances=automatic("a"), **SCALER), 11),
        (cluster(instances=fleets(fleet("CORE", 2, 5))), 8),
        (cluster(steps=[{"name": "r", "resize": {"group": "core", "instanceCount": 20}}]), 21),
    ],
)
def test_max_instances_counts_what_a_cluster_could_grow_to(manifest, peak):
    assert errors(manifest, loader=Loader(max_instances=peak)) == []
    assert f"could grow to {peak} instances" in only_error(manifest, loader=Loader(max_instances=peak - 1))
