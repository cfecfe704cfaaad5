"""Which releases exist, what they can do and which applications they carry."""

import re

from emr_reconciler.simulator.errors import invalid
from emr_reconciler.simulator.shapes import Json

Version = tuple[int, ...]

_NEWEST_MINOR = {"emr-4": 9, "emr-5": 36, "emr-6": 15, "emr-7": 14, "emr-spark-8": 1}
_APPLICATIONS = {
    name.lower(): name
    for name in re.split(
        r"\s+",
        """AmazonCloudWatchAgent Delta Flink Ganglia Hadoop HBase HCatalog Hive Hudi Hue Iceberg
        JupyterEnterpriseGateway JupyterHub Livy Mahout MXNet Oozie Oozie-Sandbox Phoenix Pig Presto
        Presto-Sandbox PrestoSQL Spark Sqoop Sqoop-Sandbox TensorFlow Tez Trino Zeppelin Zeppelin-Sandbox
        ZooKeeper ZooKeeper-Sandbox""",
    )
}
_NOT_IN_SPARK_RELEASES = ("Hadoop", "Hive", "Pig")


def version_of(request: Json) -> Version:
    """AMI versions (up to 3.x) and release labels (from 4.x) form one sequence."""
    if ("AmiVersion" in request) == ("ReleaseLabel" in request):
        raise invalid("Exactly one of AMI version and release label must be specified.")
    if "AmiVersion" in request:
        return _ami_version(request["AmiVersion"])
    label = request["ReleaseLabel"]
    match = re.fullmatch(r"(emr-(?:spark-)?(\d))\.(\d+)\.(\d)", label)
    if not match or int(match[3]) > _NEWEST_MINOR.get(match[1], -1):
        raise invalid(f"The supplied release label is invalid: {label}.")
    return tuple(int(part) for part in match.group(2, 3, 4))


def _ami_version(text: str) -> Version:
    if text == "latest":
        return (2, 4, 2)
    if not re.fullmatch(r"[23](\.\d+){0,2}", text):
        raise invalid(f"The supplied ami version is invalid: {text}.")
    return (*(int(part) for part in text.split(".")), 0, 0)[:3]


def has_cluster_policies(version: Version) -> bool:
    """Managed scaling and the idle timeout."""
    return version >= (5, 30, 0) and version[:2] != (6, 0)


def has_fleets(version: Version) -> bool:
    return version >= (4, 8) and version[:2] != (5, 0)


def has_three_masters(version: Version, in_a_fleet: bool) -> bool:
    if not in_a_fleet:
        return version >= (5, 23)
    return version >= (6, 12) or version in ((5, 36, 1), (5, 36, 2), (6, 8, 1), (6, 9, 1), (6, 10, 1), (6, 11, 1))


def installed_applications(requested: list[Json], version: Version) -> list[Json]:
    """Sorted, in EMR's spelling. The release's number stands in for each application's version."""
    spark_release = version >= (8,)
    names = set()
    for application in requested or [{"Name": "Spark" if spark_release else "Hadoop"}]:
        name = _APPLICATIONS.get(application.get("Name", "").lower())
        if name is None or (spark_release and name in _NOT_IN_SPARK_RELEASES):
            raise invalid(f"Specified application: {application.get('Name')} is invalid.")
        names.add(name)
    return [{"Name": name, "Version": ".".join(map(str, version))} for name in sorted(names)]
