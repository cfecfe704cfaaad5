import hashlib
import tracemalloc

import pytest

from emr_reconciler.sources.location import open_source
from emr_reconciler.state.findings import Reason
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, job

STAGING = ("--staging", "s3://code/emr/")
LOAD = {"name": "load", "hive": {"script": "./load.hql"}}


@pytest.fixture
def s3(moto_services):
    client = moto_services[0]
    client.create_bucket(Bucket="code")
    client.put_bucket_versioning(Bucket="code", VersioningConfiguration={"Status": "Enabled"})
    return client


def uploads(s3):
    """Every PutObject, since the bucket keeps versions."""
    versions = s3.list_object_versions(Bucket="code").get("Versions", ())
    return sorted(
        (each["Key"], s3.get_object(Bucket="code", Key=each["Key"])["Body"].read().decode()) for each in versions
    )


def key(name, content):
    return f"emr/{hashlib.sha256(content.encode()).hexdigest()}/{name}"


def test_every_kind_of_path_is_uploaded_once_and_addressed_by_content(world, s3):
    names = ["boot.sh", "j.jar", "x.sh", "load.hql", "r.pig", "app.py", "dep.jar", "lib.zip", "data", "m.py", "job.py"]
    for name in names:
        world.write_file(f"code/{name}", f"the content of {name}")
    ends = {"input": "s3://b/in", "output": "s3://b/out"}
    bodies = [
        {"hadoopJarStep": {"jar": "../code/j.jar"}},
        {"script": {"path": "../code/x.sh"}},
        {"hive": {"script": "../code/load.hql"}},
        {"pig": {"script": "../code/r.pig"}},
        {"spark": {"application": "../code/app.py", "jars": ["../code/dep.jar"], "pyFiles": "../code/lib.zip"}},
        {"streaming": {**ends, "mapper": "../code/m.py", "reducer": "../code/m.py -r", "files": "../code/data#d"}},
        {"mrjob": {**ends, "script": "../code/job.py", "stages": [["mapper"], ["reducer"]]}},
    ]
    spec = {
        "applications": ["Hadoop", "Hive", "Pig", "Spark"],
        "bootstrapActions": [{"scriptBootstrapAction": {"path": "../code/boot.sh"}}],
        "steps": [{"name": f"step {number}", **body} for number, body in enumerate(bodies)],
    }
    world.write_file("flows/both.yaml", f"{as_text(cluster(**spec))}\n---\n{as_text(job(**spec))}")
    assert world.plan(*STAGING).code == 0
    assert uploads(s3) == []

    assert world.settle(*STAGING).code == 0
    assert uploads(s3) == sorted((key(name, f"the content of {name}"), f"the content of {name}") for name in names)
    for sent in (str(world.sent("RunJobFlow")), str(world.sent("RunJobFlow") + world.sent("AddJobFlowSteps"))):
        assert all(f"s3://code/{address}" in sent for address, _ in uploads(s3))
        assert "../" not in sent
    world.assert_quiet(*STAGING)


def test_an_edit_to_the_file_is_an_edit_to_the_step(world, s3):
    world.write_file("load.hql", "broken")
    world.sim.fail_steps("load", times=1)
    assert world.apply(cluster(steps=[LOAD]), options=STAGING).code == 3

    world.write_file("load.hql", "mended")
    assert world.settle(*STAGING).code == 0
    assert world.steps() == [("load", "FAILED"), ("load", "COMPLETED")]
    assert key("load.hql", "mended") in str(world.sent("AddJobFlowSteps")[-1])

    world.write_file("load.hql", "polished")
    world.settle(*STAGING)
    assert len(world.steps()) == 2
    assert Reason.EDITED_AFTER_RUN in world.codes("warehouse")


def test_another_staging_prefix_is_no_edit(world, s3):
    world.write_file("load.hql", "select 1")
    boot = [{"scriptBootstrapAction": {"path": "./load.hql"}}]
    world.apply(cluster(steps=[LOAD], bootstrapActions=boot), options=STAGING)
    world.assert_quiet("--staging", "s3://code/elsewhere")
    assert world.findings("warehouse") == ""


def test_an_expired_object_is_uploaded_again(world, s3):
    world.write_file("load.hql", "select 1")
    world.apply(cluster(steps=[LOAD]), options=STAGING)
    s3.delete_object(Bucket="code", Key=key("load.hql", "select 1"))
    world.apply(cluster(steps=[LOAD | {"runId": "2"}]), options=STAGING)
    assert s3.get_object(Bucket="code", Key=key("load.hql", "select 1"))["Body"].read() == b"select 1"


def test_a_path_in_a_template_is_relative_to_the_template(world, s3):
    template = {"apiVersion": "emr-reconciler/v1", "kind": "Template", "metadata": {"name": "base"}}
    world.write_file("shared/base.yaml", as_text(template | {"spec": {"steps": [LOAD]}}))
    world.write_file("shared/load.hql", "the template's")
    world.write_file("load.hql", "the job flow's")
    world.apply(job(extends="base", steps=None), options=STAGING)
    assert [content for _, content in uploads(s3)] == ["the template's"]


def test_nothing_is_launched_until_its_code_is_there(world, s3):
    world.write_file("load.hql", "select 1")
    world.write(job(steps=[LOAD]))
    unset, missing = world.once(), world.once("--staging", "s3://later")
    assert (unset.code, missing.code, world.clusters) == (1, 1, [])
    assert "pass --staging" in unset.err
    assert "cannot upload load.hql to s3://later" in missing.err
    assert "create the bucket" in missing.err

    s3.create_bucket(Bucket="later")
    assert world.settle("--staging", "s3://later").code == 0
    assert world.steps() == [("load", "COMPLETED")]


@pytest.mark.parametrize("source", ["directory", "git"])
def test_a_large_file_is_streamed_and_never_held_whole(tmp_path, source):
    repo, size = Repo(tmp_path / "repo"), 40 << 20
    repo.commit({"big.jar": bytes(size)})
    tracemalloc.start()
    try:
        file = open_source(repo.url if source == "git" else str(repo.path)).fetch().job_file("big.jar")
        with (tmp_path / "copy").open("wb") as copy:
            file.copy_to(copy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (file.sha256, (tmp_path / "copy").stat().st_size) == (hashlib.sha256(bytes(size)).hexdigest(), size)
    assert peak < size / 4
