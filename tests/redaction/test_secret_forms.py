"""Whatever masks a manifest, a message or a log goes by one definition."""

import json
import time

import pytest

from emr_reconciler.digest import digest
from emr_reconciler.emr import sealed_values
from emr_reconciler.manifest.normalize import excerpt
from emr_reconciler.manifest.problems import Problem
from emr_reconciler.redaction.log_stream import Scrubber
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import Redactor, literal_secrets
from tests.redaction.secret_samples import ARGUMENTS, KEY_ID, NAMES, SECRET, SECRET_KEY, texts
from tests.support.manifests import cluster, step

MASKERS = {
    "message": Redactor().text,
    "manifest": lambda text: Redactor().data({"args": [text]})["args"][0],
    "log": lambda text: b"".join(Scrubber().stream([text.encode()])).decode(),
    "source problem": lambda text: Problem("a.yaml", 1, 1, text).message,
}


@pytest.mark.parametrize("mask", [*MASKERS.values(), excerpt], ids=[*MASKERS, "quoted"])
def test_every_name_is_masked_in_every_form(mask):
    assert [text for text in texts() if SECRET[:4] in mask(text.replace("§", SECRET))] == []
    assert "EXAMPLE" not in mask(f"aws configure {KEY_ID} {SECRET_KEY}")


def test_every_form_gives_the_value_itself_so_that_its_copies_are_masked_too():
    for text in texts():
        found = {value for _, value in literal_secrets(text.replace("§", SECRET))}
        assert found & {SECRET, f"a {SECRET}", f"two words {SECRET}"}, text


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=" ".join)
def test_arguments_are_masked_as_a_list_and_as_a_log_prints_them(arguments):
    arguments = [each.replace("§", SECRET) for each in arguments]
    assert Redactor().data(arguments) == [each.replace(SECRET, MASK) for each in arguments]
    for printed in (" ".join(arguments), str(arguments), json.dumps(arguments)):
        assert MASKERS["log"](printed) == printed.replace(SECRET, MASK)


@pytest.mark.parametrize("name", NAMES)
def test_a_manifests_own_spelling_is_masked(name):
    for properties in ({name: SECRET}, [{"key": name, "value": SECRET}], {f"{name}={SECRET}": ""}):
        document = cluster(steps=[{"name": "a", "hadoopJarStep": {"jar": "a.jar", "properties": properties}}])
        assert SECRET not in json.dumps(Redactor().data(document))


def test_a_header_in_a_map_and_a_key_file_in_an_argument_are_masked():
    assert Redactor().data({"http.Authorization": f"Bearer {SECRET}"}) == {"http.Authorization": f"Bearer {MASK}"}
    assert Redactor().data(["--private-key", f"-----BEGIN X-----\n{SECRET}"]) == ["--private-key", MASK]


def test_a_document_without_a_password_is_unchanged():
    document = cluster(
        kerberosAttributes={"realm": "A", "kdcAdminPassword": "${{ secrets.prod/kdc#password }}"},
        lifecycle={"ignore": ["kerberosAttributes.kdcAdminPassword", "tags"]},
        steps=[
            step("Refresh token: daily", "--token", "${{ secrets.arn:aws:secretsmanager:us-east-1:1:secret:db }}"),
            step("b", "mysql", "-P3306", "-p${{ secrets.db }}", "--no-password", "host"),
        ],
    )
    assert Redactor().data(document) == document


@pytest.mark.parametrize("masker", MASKERS)
@pytest.mark.parametrize(
    "text",
    [
        "db.password must be text, not a list",
        "'db.password' is given twice; remove one",
        "unknown field '--password' here; it belongs under spec",
        "kerberosAttributes.kdcAdminPassword, name cannot change",
        "tag api-token: not as declared",
        "Unexpected token: select",
        "usage: load <password> [options]",
        "mysql -h db -P3306 hive && cp -pr a b",
        "psql --no-password -h db",
        "./get-token prod",
        "jdbc:mysql://db/hive?password=&ssl=true",
        'export PWD="/mnt1/yarn/usercache"',
        "curl -H 'Authorization: Bearer ${{ secrets.api }}'",
        f'["--password", "{MASK}", "url?password={MASK}&ssl=true"]',
    ],
)
def test_what_only_looks_like_a_secret_is_left_alone(masker, text):
    assert MASKERS[masker](text) == text


@pytest.mark.parametrize("form", ["--token §", "token=§", 'token="a §"'])
def test_a_very_long_value_is_masked_to_its_end(form):
    assert "end" not in Redactor().text(form.replace("§", "x" * 6000 + "end"))


@pytest.mark.parametrize(
    "piece", ["token=${", "token=a;", 'token="\\', "mysql ", "<token>", "PRIVATE KEY-----", "AKIA"]
)
def test_repetitive_text_takes_no_great_time(piece):
    started = time.process_time()
    MASKERS["log"](piece * 20_000)
    assert time.process_time() - started < 3


def test_in_a_log_a_password_that_is_a_word_is_masked_only_where_it_stands_alone():
    scrubber = Scrubber(passwords=["hadoop", "l0ng/enough"])
    log = b"org.apache.hadoop.fs refused hadoop and xl0ng%2Fenough"
    assert b"".join(scrubber.stream([log])).decode() == f"org.apache.hadoop.fs refused {MASK} and x{MASK}"


PATH = "bootstrapActions[0].scriptBootstrapAction.args"
KEY_FILE = "-----BEGIN PRIVATE KEY-----\nMIIEvQ1\nBADAN2\n-----END PRIVATE KEY-----"


def stored(text, shown):
    """As a release that masked it to `shown` would have stored it."""
    return text if shown == text else f"{shown}\0{digest(PATH, text)}"


def declared(text):
    return sealed_values.sealed({PATH: text}, Redactor().knowing(json.loads(text)))[PATH]


@pytest.mark.parametrize("beside", ["plain", "${{ secrets.db }}"])
def test_an_unchanged_value_is_the_same_whatever_an_earlier_release_masked(beside):
    for form in texts(["password", "db-pass"]):
        text = json.dumps([form.replace("§", SECRET), beside])
        for shown in (text, text.replace(SECRET, MASK), MASK):
            assert sealed_values.same(PATH, stored(text, shown), declared(text))
            assert sealed_values.same(PATH, declared(text), stored(text, shown))
            assert not sealed_values.same(PATH, stored(text, shown), declared(text.replace(SECRET, "an0ther-one")))


@pytest.mark.parametrize(
    ("shown", "now", "same"),
    [
        ('["--token", "#", "kadmin -w abc1 -q x"]', '["--token", "§", "kadmin -w abc1 -q x"]', True),
        ('["--token", "#", "beeline", "-p", "a b1"]', '["--token", "§", "beeline", "-p", "a b1"]', True),
        ('["--token", "#", "--no-password", "#"]', '["--token", "§", "--no-password", "host"]', True),
        ('["--token", "#", "kadmin -w abc1 -q x"]', '["--token", "§", "kadmin -w abc1 -q y"]', False),
        ('["--token", "#", "a.token = # b1"]', '["--token", "§", "a.token = abc1 b1"]', True),
        (json.dumps(["--token", "#", KEY_FILE]), json.dumps(["--token", "§", KEY_FILE], ensure_ascii=False), True),
        ('["load --token #"]', '["load --token § --fast"]', False),
        ('["url?token=#"]', '["url?token=§&ssl=true"]', False),
        ('["--token", "#"]', '["--token", "x-§"]', False),
        ('["--token", "#", "a"]', '["--token", "§", "§"]', False),
    ],
)
def test_a_password_that_moved_to_secrets_manager_stays_no_change_when_more_or_less_is_masked(shown, now, same):
    launched = stored(shown.replace("#", SECRET), shown.replace("#", MASK))
    assert sealed_values.same(PATH, launched, declared(now.replace("§", "${{ secrets.db }}"))) is same


def test_a_password_that_an_earlier_release_stored_in_clear_is_not_shown():
    assert sealed_values.shown(f'["kadmin", "-w", "{SECRET}"]') == f'["kadmin", "-w", "{MASK}"]'
