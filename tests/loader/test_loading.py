import json

import pytest
import yaml

from emr_reconciler.loader.loader import Loader
from tests.support.loading import WAREHOUSE, edited, errors, load, only_error, request
from tests.support.manifests import cluster, step

SAME_MANIFEST = {
    "byte-order mark": WAREHOUSE.encode("utf-8-sig"),
    "CRLF": WAREHOUSE.replace("\n", "\r\n"),
    "PowerShell": WAREHOUSE.replace("\n", "\r\n").encode("utf-16"),
    "accents": "# Entrepôt de données\n" + WAREHOUSE,
    "separators": f"---\n{WAREHOUSE}---\n",
    "quoted number": edited("Count: 3", "Count: '3'"),
    "quoted boolean": edited("true", '"True"'),
    "PascalCase": edited("releaseLabel", "ReleaseLabel"),
    "snake_case": edited("instanceCount", "instance_count"),
    "tag list": edited("{team: data}", "[{Key: team, Value: data}]"),
    "application objects": edited("[Spark, Hive]", "[{Name: Spark}, {Name: Hive}]"),
    "empty values": WAREHOUSE + "  configurations: []\n  autoScalingRole:\n  kerberosAttributes: {}\n",
    "merges": edited("{team: data}", "{<<: [{team: data}, {team: other}]}"),
    "overridden merge": edited("{team: data}", "{team: data, <<: {team: other}}"),
    "anchors": edited("m5.xlarge\n    slaveInstanceType: m5.xlarge", "&t m5.xlarge\n    slaveInstanceType: *t"),
    "JSON with tabs": json.dumps(yaml.load(WAREHOUSE, yaml.BaseLoader), indent="\t"),
}


@pytest.mark.parametrize("text", SAME_MANIFEST.values(), ids=SAME_MANIFEST)
def test_every_way_of_writing_it_gives_the_same_request(text):
    assert request(text) == request(WAREHOUSE)


@pytest.mark.parametrize("value", ["3.10", "010", "no", "1e3", "2027-01-04", "12:30", "0x1F", "Zoë"])
def test_text_stays_as_typed(value):
    assert request(edited("2027-01-04", value))["Steps"][0]["HadoopJarStep"]["Args"][-1] == f"DAY={value}"


def test_json_escapes_are_read_as_json_reads_them():
    args = ["\N{ROCKET}", "\\ud83d\\ude80", "a/b"]
    assert request(cluster(steps=[step("a", *args)]), suffix="json")["Steps"][0]["HadoopJarStep"]["Args"][1:] == args


MISTAKES = [
    (edited("releaseLabel", "releaseLable"), "6:3: unknown field 'releaseLable'; did you mean releaseLabel?"),
    (edited("slaveInstanceType", "coreInstanceType"), "did you mean slaveInstanceType?"),
    (edited("logUri: s3://logs/emr", "LogUri.$: $.Logs"), "Step Functions"),
    (edited("      hive:", "      sql:"), "19:7: unknown field 'sql'"),
    (edited("    keepJob", "  keepJob"), "it belongs under spec.instances"),
    (edited("    keepJobFlowAliveWhenNoSteps: true\n", ""), "10:3: keepJobFlowAliveWhenNoSteps is required: true for"),
    (edited("[Spark, Hive]", "Spark, Hive"), "for example, applications: [Spark, Hive]"),
    (edited("[Spark, Hive]", "[Spark Hive]"), "an item of its own"),
    (edited("Count: 3", "Count: three"), "13:20: instanceCount must be a whole number, not 'three'"),
    (edited("Count: 3", "Count:3"), "13:5: a colon needs a space"),
    (edited("{team: data}", "{team:data}"), "put a space after its colon"),
    (edited("2027-01-04", "monday,tuesday"), "quote a value that holds a comma"),
    (edited("2027-01-04", "{{ ds }}"), "{{ placeholder }}"),
    (edited("2027-01-04", "${{ vars.day }}"), "must be in quotes"),
    (edited("name: load", "name: load: daily"), "a colon and a space"),
    (edited("  logUri", "\tlogUri"), "8:1: a tab is used to indent"),
    (edited("s3://logs/emr", "\u201cs3://logs/emr\u201d"), "8:11: a smart quote"),
    (edited("  logUri", "<<<<<<< HEAD\n=======\n>>>>>>> theirs\n  logUri"), "8:1: this is a merge-conflict mark"),
    (edited("Hive]", "\n<<<<<<< HEAD\n Hive,\n=======\n Pig,\n>>>>>>> theirs\n ]"), "merge-conflict mark"),
    (edited("apiVersion: ", "apiVersion:\xa0"), "1:12: the line holds a no-break space"),
    (edited("JobFlow\nmeta", "JobFlw\nmeta"), "did you mean JobFlow?"),
    (WAREHOUSE + "  logUri: s3://other\n", "22:3: 'logUri' is given twice"),
    (WAREHOUSE + "  log_uri: s3://other\n", "in two spellings"),
    (WAREHOUSE + "  lifecycle: {state: abzent}\n", "did you mean absent?"),
    (f"```yaml\n{WAREHOUSE}```\n", "Markdown"),
    ((WAREHOUSE + "# é").encode("latin-1"), "save the file as UTF-8"),
    ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS pointer"),
    ("services: {web: {image: nginx}}", ".emrignore"),
    ("# nothing yet\n", "the file is empty"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_one_mistake_gives_one_error_that_names_it(text, message):
    assert message in only_error(text)


@pytest.mark.parametrize("odd", ['// first\n"run"', "None"])
def test_what_only_yaml_would_accept_is_refused_in_a_json_file(odd):
    text = json.dumps(cluster(steps=[step("a")])).replace('"run"', odd)
    assert "not valid JSON" in only_error(text, suffix="json")


def test_faults_of_spelling_type_substitution_and_rule_come_together():
    text = (
        edited("emr-7.13.0", "seven")
        .replace("Spark, Hive", "Spark")
        .replace("s3://logs/emr", "${{ vars.logs }}")
        .replace("team: data", "team: a&b")
        .replace("Count: 3", "Count: many")
        .replace("  steps:\n", "  steps:\n    - {name: a, comand: [ls]}\n")
    )
    assert [problem.line for problem in load(text).problems] == [6, 8, 9, 13, 18, 19]


@pytest.mark.parametrize(
    "setting",
    [
        "kdcAdminPassword: *hunter22",
        "kdcAdminPassword: !hunter22",
        "kdcAdminPassword:hunter22",
        "kdcAdminPassword=hunter22: x",
        "kdcAdminPassword: a,hunter22",
        "kdcAdminPassword: [hunter22]",
        "kdcAdminPassword: @hunter22",
        "kdcAdminPassword: 'a${{hunter22}}'",
        f"kdcAdminPassword: {'hunter22' * 40}",
        "kdcAdminPasword: hunter22",
    ],
)
def test_no_error_quotes_a_password(setting):
    found = errors(f"{WAREHOUSE}  kerberosAttributes: {{realm: A, {setting}}}\n")
    assert found
    assert "hunter22" not in "".join(found)


def test_a_bad_document_spares_the_others():
    snapshot = load(f"{WAREHOUSE}---\n{edited('name: warehouse', 'name: b').replace('Count: 3', 'Count: x')}", "[")
    assert list(snapshot.manifests) == ["warehouse"]
    assert [(problem.file, problem.line) for problem in snapshot.problems] == [("0.yaml", 35), ("1.yaml", 2)]


def test_neither_of_two_manifests_with_one_id_counts():
    snapshot = load(WAREHOUSE, cluster("other", id="warehouse"))
    assert not snapshot.manifests
    assert "duplicate id 'warehouse': it is also declared at 1.yaml" in snapshot.problems[0].message


def test_neither_of_two_manifests_that_adopt_one_cluster_counts_until_one_gives_way():
    loader, adopt = Loader(), {"adopt": "j-ABC"}
    snapshot = load(cluster("a", lifecycle=adopt), cluster("b", lifecycle=adopt), cluster("c"), loader=loader)
    assert list(snapshot.manifests) == ["c"]
    assert ["also adopted at" in problem.message for problem in snapshot.problems] == [True, True]
    assert list(load(cluster("a", lifecycle=adopt), cluster("b"), loader=loader).manifests) == ["a", "b"]
