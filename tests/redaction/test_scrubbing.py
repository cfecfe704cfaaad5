import random
from itertools import pairwise

import pytest

from emr_reconciler.redaction.log_stream import Scrubber

GIVEN_AWAY = [
    "KdcAdminPassword=@",
    "java -Djavax.jdo.option.ConnectionPassword=a;b,c&@ Main",
    "javax.jdo.option.ConnectionPassword = two words @",
    "spark.ssl.keyPassword    @",
    "  (spark.hadoop.fs.s3a.secret.key,@)",
    "INFO Conf: fs.s3a.access.key -> @",
    "kdc_admin_password => 'a b @',",
    "set ADDomainJoinPassword: @",
    '{"KdcAdminPassword": "a\\"b @", "Realm": "X"}',
    '"{\\"password\\":\\"a @\\"}"',
    '{"Key": "db.password", "Value": "a @"}',
    "{Key: db.password,Value: @}",
    "<property><name>ssl.keystore.password</name><value>a @</value></property>",
    "<name>ConnectionPassword</name>\r\n    <description>d</description>\r\n    <value>\r\n  @\r\n</value>",
    "<name>db.password</name><value><![CDATA[a<@]]></value>",
    "<KdcAdminPassword>a @</KdcAdminPassword>",
    '<property name="db.password" value="a @"/>',
    "sqoop import --password @ --table t",
    "run --kdc-admin-password 'a @'",
    "run --password -@",
    "schematool -passWord @",
    "Command '['load', '--api-key', '@']' returned 1",
    "args: [load, --password, @]",
    "a bad token --password @",
    'kadmin -p kadmin/admin -w @ -q "addprinc -pw @ hive"',
    "+ kdb5_util create -s -P @",
    "beeline -u jdbc:hive2://h -n hive -p @",
    "mysql -h db -p@ hive",
    "jdbc:mysql://hive:@@db:3306/hive",
    "pass\x1b[0mword=@",
]


def scrubbed(text, secrets=()):
    return b"".join(Scrubber(secrets).stream([text.encode()])).decode()


@pytest.mark.parametrize("form", GIVEN_AWAY)
def test_a_password_is_known_by_what_stands_before_it(form):
    line = form.replace("@@", "\0").replace("@", "hunter2").replace("\0", "hunter2@")
    text = scrubbed(f"before\n{line}\nafter\n")
    assert "unter" not in text
    assert text.startswith("before\n")
    assert text.endswith("\nafter\n")


@pytest.mark.parametrize(
    "line",
    [
        "Access denied for user 'hive' (using password: YES)",
        "The password is wrong, and the token has expired",
        "duplicate key: 7 in s3://bucket/a:b@c",
        "INFO security.TokenCache: Got dt for hdfs://ip-10-0-0-1:8020",
        "<name>hadoop.security.token</name><value>true</value>",
        "mysql -u hive -p hive",
        "\tat é.Main(Main.java:3)",
    ],
)
def test_the_rest_is_left_as_it_is(line):
    assert scrubbed(line) == line


@pytest.mark.parametrize("form", ['a "é"&b/c', 'a \\"\\u00e9\\"&b/c', "a%20%22%C3%A9%22%26b%2Fc", 'a "é"&amp;b/c'])
def test_a_known_secret_is_masked_however_it_is_escaped(form):
    assert scrubbed(f"[{form}]", ['a "é"&b/c']) == "[********]"


def test_secrets_that_overlap_or_span_lines_leave_nothing():
    assert scrubbed("abcdef", ["abcd", "cdef"]) == "********"
    assert scrubbed("INFO line-one\nINFO line-two", ["line-one\nline-two"]) == "INFO ********\nINFO ********"


def test_terminal_codes_are_removed():
    assert scrubbed("\x1b[31ma\x1b[0m\x1b]52;c;eA==\x07b\x1bc\x08\x9b2J\r\n50%\r99%") == "ab?2J\n50%\n99%"


def test_where_a_log_is_cut_into_blocks_changes_nothing():
    chance, scrubber = random.Random(1), Scrubber(["known value"])
    forms = [form for form in GIVEN_AWAY if not {"\r", "\x1b"} & set(form)] + ["a known value", "INFO fine"]
    log = "\n".join(chance.choices(forms, k=5000)).replace("@", "hunter2").encode()
    cuts = [0, *sorted(chance.sample(range(len(log)), 200)), len(log)]
    blocks = list(scrubber.stream(log[start:end] for start, end in pairwise(cuts)))
    assert len(blocks) > 5
    assert b"".join(blocks) == scrubbed(log.decode(), ["known value"]).encode()
