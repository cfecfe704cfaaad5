"""Whatever the input, loading ends in manifests or problems."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from emr_reconciler.manifest.normalize import fields_of
from emr_reconciler.manifest.spec import Document
from emr_reconciler.sources.source import SourceError
from tests.support.loading import WAREHOUSE, errors, load, only_error
from tests.support.manifests import cluster, fleet, fleets, group, groups, job, mrjob, step

ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
ALIAS_TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
VAR_BOMB = {"v0": "x" * 10} | {f"v{n + 1}": f"${{{{ vars.v{n} }}}}" * 10 for n in range(15)}
PAST_A_LIMIT = {
    "brackets": ("[" * 500_000, "64 levels"),
    "dashes": ("- " * 400_000, "64 levels"),
    "alias tower": (ALIAS_TOWER, "64 levels"),
    "alias bomb": (ALIAS_BOMB, "100,000 values"),
    "alias of itself": ("a: &a [*a]", "no anchor above"),
    "var bomb": (cluster(vars=VAR_BOMB, serviceRole="${{ vars.v15 }}"), "8 MB"),
    "open placeholder": (cluster(serviceRole="${{" + " " * 900_000), "no expressions"),
}


@pytest.mark.parametrize(("text", "message"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(text, message):
    assert message in only_error(text)


def test_too_many_manifests_are_refused():
    with pytest.raises(SourceError, match="20,001 manifests; the limit is 20,000"):
        load("---\n".join([WAREHOUSE] * 20_001))


@pytest.mark.parametrize("line", ["  field{}: a\n", "  logUri: s3://b{}\n", "    - name: [{}]\n"])
def test_a_flood_of_errors_is_cut_short(line):
    assert 100 <= len(errors(WAREHOUSE + "".join(map(line.format, range(2000))))) <= 101


def field_names(model, seen):
    for field in fields_of(model).values():
        if field.name not in seen:
            seen.add(field.name)
            if field.model:
                field_names(field.model, seen)
    return seen


WORDS = st.sampled_from(
    [
        *("", " ", "0", "-1", "off", "true", "1e999", "9" * 30, "core", "MASTER", "base", "Template", "./a", "-m"),
        *("${{ vars.a }}", "${{ slot.date }}", "${{ secrets.a }}", "${{", "@daily", "3.11.0", "mapper", "\0", "a/.."),
    ]
)
KEYS = st.sampled_from([*sorted(field_names(Document, set())), "a", "key", "value", "<<", ""])
VALUES = st.recursive(
    st.none() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
MRJOB = {"script": "s3://b/j.py", "input": "a", "output": "b", "stages": [["mapper"], ["reducer"]]}
STEPS = [
    step("a", "${{ vars.a }}"),
    {"name": "b", "mrjob": MRJOB},
    {"name": "c", "streaming": {"input": "a", "output": "b", "mapper": "cat"}},
    {"name": "d", "resize": {"group": "core", "instanceCount": 2}},
]
SEEDS = [
    cluster(instances=groups(group("CORE", 2)), steps=STEPS, vars={"a": "b"}, extends="base", tags={"a": "b"}),
    job(instances=fleets(fleet("CORE", 2)), lifecycle={"schedule": "@daily", "ignore": ["tags"]}),
    cluster(
        configurations=[{"classification": "a", "properties": {"b": "c"}}],
        bootstrapActions=[{"configureHadoop": ["-m a=1"]}, {"commands": ["ls"]}],
    ),
]
BASE = {"apiVersion": "emr-reconciler/v1", "kind": "Template", "metadata": {"name": "base"}, "spec": {"name": "a"}}


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def assert_accounted_for(*files):
    snapshot = load(*files)
    assert snapshot.problems or snapshot.manifests or not any("JobFlow" in str(file) for file in files)
    for manifest in snapshot.manifests.values():
        assert manifest.immutable
        assert manifest.work_digest


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(SEEDS), st.data())
def test_any_values_in_any_fields(seed, data):
    documents = copy.deepcopy([seed, BASE])
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(slots(documents))))
        added = isinstance(holder, dict) and data.draw(st.booleans())
        holder[data.draw(KEYS) if added else key] = data.draw(VALUES)
    assert_accounted_for(*(yaml.dump(document, Dumper=yaml.CSafeDumper) for document in documents))


PIECES = st.sampled_from([*"[]{}:,-?&*!|>'\"#%\t\n \\", "<<: ", "&a ", "*a ", "---\n", "\x85", "\ufeff"]).map(
    str.encode
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, len(WAREHOUSE)), st.integers(0, 9), PIECES | st.binary(max_size=2)), max_size=4)
)
def test_any_damage_to_the_text(edits):
    data = WAREHOUSE.encode()
    for start, length, piece in edits:
        data = data[:start] + piece + data[start + length :]
    assert_accounted_for(data)


def test_an_mrjob_with_too_many_arguments_is_refused_once_and_not_for_each_stage():
    counting = mrjob([["mapper", "reducer"]] * 100)
    counting["mrjob"]["args"] = ["--flag"] * 2000
    assert "these have 14,000 characters" in only_error(job(steps=[counting]))
