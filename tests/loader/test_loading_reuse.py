import pytest

from emr_reconciler.loader.loader import Loader
from tests.support.loading import WAREHOUSE, edited, errors, load, only_error, request
from tests.support.manifests import cluster, step


def template(name, body=""):
    return f"apiVersion: emr-reconciler/v1\nkind: Template\nmetadata: {{name: {name}}}\n{body}\n"


def test_maps_merge_deeply_lists_are_replaced_and_later_layers_win():
    base = template("base", "spec: {Tags: {team: x, cost: a}, applications: [Pig], CustomAmiId: one}")
    more = template("more", "spec: {extends: base, customAmiId: two, instances: {ec2KeyName: key}}")
    sent = request(WAREHOUSE + "  extends: [more, base]\n", base, more)
    assert {tag["Key"]: tag["Value"] for tag in sent["Tags"]} == {"team": "data", "cost": "a"}
    assert sent["Applications"] == [{"Name": "Spark"}, {"Name": "Hive"}]
    assert (sent["CustomAmiId"], sent["Instances"]["Ec2KeyName"]) == ("two", "key")


def test_a_job_flow_sets_the_vars_that_its_template_uses():
    base = template("base", "vars: {size: 10, env: dev, role: 'r-${{ vars.env }}'}")
    base += "spec:\n  ebsRootVolumeSize: ${{ vars.size }}\n  customAmiId: ${{vars.role}}\n"
    sent = request(WAREHOUSE + "  extends: base\nvars: {env: prod}\n", base)
    assert (sent["EbsRootVolumeSize"], sent["CustomAmiId"]) == (10, "r-prod")


def test_other_dollars_stay_literal_and_secrets_wait():
    args = ["${emr.clusterId}", "$HOME", "${hivevar:x}", "{{ ds }}", "${{ secrets.prod/db#password }}"]
    assert request(cluster(steps=[step("a", *args)]))["Steps"][0]["HadoopJarStep"]["Args"][1:] == args


def test_an_edit_to_a_template_reaches_a_job_flow_that_was_loaded_before():
    loader, text = Loader(), WAREHOUSE + "  extends: base\n"
    for role in ("one", "two"):
        assert request(text, template("base", f"spec: {{customAmiId: {role}}}"), loader=loader)["CustomAmiId"] == role


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("spec: {ebsRootVolumeSize: big}", "1.yaml:4:27: ebsRootVolumeSize must be a whole number"),
        ("spec: {serviceRoll: a}", "1.yaml:4:8: unknown field"),
        ("spec: {tags: {a: '#'}}", "1.yaml:4:18: EMR refuses '#'"),
        ("spec: {lifecycle: {state: absent}}", "state cannot be shared"),
        ("spec: {lifecycle: {adopt: j-A}}", "adopt cannot be shared"),
        ("spec: {extends: base}", "extends itself"),
        ("spec: {extends: bass}", "no Template is called 'bass'; did you mean base?"),
        ("spec: a: b", "1.yaml:4:8: "),
    ],
)
def test_a_fault_in_a_template_is_reported_there_once(body, message):
    assert message in only_error(cluster("a", extends="base"), template("base", body), cluster("b", extends="base"))


def test_an_unused_template_is_checked():
    assert "whole number" in only_error(template("base", "spec: {ebsRootVolumeSize: big}"))


def test_no_job_flow_is_built_on_a_template_that_is_declared_twice():
    snapshot = load(cluster(extends="base"), template("base"), template("base"))
    assert (snapshot.manifests, [problem.file for problem in snapshot.problems]) == ({}, ["1.yaml", "2.yaml"])


def test_a_bad_value_is_reported_at_the_var_that_holds_it():
    text = edited("Count: 3", "Count: ${{ vars.count }}") + "  extends: base\nvars: {count: '${{ vars.n }}'}"
    assert only_error(text, template("base", "vars: {n: many}")).startswith("1.yaml:4:11: instanceCount must be")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (cluster(releaseLabel="${{ vars.relase }}", vars={"release": "a"}), "did you mean vars.release?"),
        (cluster(releaseLabel="${{ release }}", vars={"release": "a"}), "did you mean vars.release?"),
        (cluster(releaseLabel="${{ vars.a }}", vars={"a": "${{ vars.b }}"}), "vars.b }} is not defined"),
        (cluster(releaseLabel="${{ vars.a }}", vars={"a": "${{ vars.a }}"}), "refers to itself"),
        (cluster(releaseLabel="${{ vars.a }}", vars={"a": ["b"]}), "must be text"),
        (cluster(serviceRole="${{ env.HOME }}"), "takes vars.NAME"),
        (cluster(serviceRole="${{ vars.a | upper }}"), "no expressions"),
        (cluster("${{ vars.a }}", vars={"a": "b"}), "metadata is the job flow's identity"),
        (cluster(tags={"a": "${{ secrets.db }}"}), "works only in"),
        (cluster(steps=[step("${{ secrets.db }}", "a")]), "works only in"),
        (cluster(steps=[step("a", "${{ slot.date }}")]), "needs a schedule"),
    ],
)
def test_a_bad_substitution_gives_one_error(manifest, message):
    assert message in only_error(manifest)


def chain(length):
    return [template(f"t{n}", f"spec: {{extends: t{n + 1}}}" * (n + 1 < length)) for n in range(length)]


def test_extends_is_limited_in_depth_and_width():
    assert errors(cluster(extends="t0"), *chain(16)) == []
    assert "more than 16 templates deep" in only_error(cluster(extends="t0"), *chain(17))
    names = [f"t{n}" for n in range(65)]
    assert errors(cluster(extends=names[:64]), *map(template, names)) == []
    assert "at most 64 templates" in only_error(cluster(extends=names), *map(template, names))
