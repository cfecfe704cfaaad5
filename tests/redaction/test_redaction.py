import json

import pytest

from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import Redactor


@pytest.mark.parametrize(
    "data",
    [
        {"KdcAdminPassword": "hunter22"},
        {"fs.s3.awsSecretAccessKey": "hunter22"},
        {"DB_PASS": "hunter22"},
        {"password": "a${hunter22"},
        [{"Key": "db.password", "Value": "hunter22"}],
        ["--db-password", "hunter22"],
        ["--password=a b;hunter22"],
        ["spark.db.password=a&hunter22"],
        ["PGPASSWORD=hunter22 psql"],
        ["load --dbPassword hunter22 --fast"],
        ["load --password 'a hunter22'"],
        ["jdbc:mysql://db/hive?user=a&password=hunter22&ssl=true"],
        ["postgres://me:a@hunter22@db/x"],
        ['{"apiKey": "hunter22"}'],
        [f'token="{"x" * 600} hunter22"'],
        ["curl -H 'Authorization: Bearer hunter22'"],
        {"password": "hunter22", "args": ["setup.sh", "hunter22", "mysql -phunter22", "s3://b/hunter22.txt"]},
    ],
    ids=lambda data: str(data)[:50],
)
def test_a_secret_is_masked(data):
    shown = json.dumps(Redactor().data(data))
    assert "hunter22" not in shown
    assert MASK in shown


@pytest.mark.parametrize(
    "data",
    [
        {"spark.authenticate.secret": "true", "other": "true"},
        ["--conf", "spark.authenticate.secret=true"],
        {"hadoop.security.token.lifetime": "3600", "password.file": "/a/b"},
        {"password": "${{ secrets.db }}", "args": ["--password=${{ secrets.db }}", "a.token=x-${{ secrets.db }}"]},
        ["PGPASSWORD=$DB_PASSWORD psql --password $(cat f)", "x.password=${env:PW}"],
        ["--no-password", "--verbose"],
        ["--secret", "arn:aws:secretsmanager:us-east-1:1:secret:db"],
        ["PWD=/home/hadoop", "cat /etc/passwd | wc", "bypass=cache", "https://host:8080/a@b"],
    ],
    ids=lambda data: str(data)[:50],
)
def test_an_ordinary_value_is_left_alone(data):
    assert Redactor().data(data) == data


def test_a_password_that_is_a_word_is_masked_only_where_it_stands_alone():
    names = ["hadoop-streaming", "/home/hadoop/lib", "org.apache.hadoop.fs", "hadoop.tmp.dir", "s3://hadoop/in"]
    redactor = Redactor().knowing({"password": "hadoop"})
    assert redactor.data(names) == names
    for text in ("hadoop", "denied for hadoop.", '["-x", "hadoop"]', "mysql -phadoop", "me:hadoop@db"):
        assert redactor.text(text) == text.replace("hadoop", MASK)


def test_a_very_short_password_is_masked_only_as_a_whole_value():
    redactor = Redactor(["a1"])
    assert [redactor.text(text) for text in ("a1", '["a1"]', "a1 a1.large")] == [MASK, f'["{MASK}"]', "a1 a1.large"]


def test_a_secret_is_masked_in_its_json_spelling_too():
    secret = 'line"one\ntwo'
    assert Redactor([secret]).text(json.dumps([f"x{secret}"])) == f'["x{MASK}"]'


@pytest.mark.parametrize("count", [20, 2000])
def test_each_of_many_secrets_is_masked_whole(count):
    redactor = Redactor(f"key-no-{number}" for number in range(10, count))
    assert redactor.text(f"key-no-10 and key-no-{count - 1}") == f"{MASK} and {MASK}"
