"""Holds the models against botocore's description of RunJobFlow, in both directions."""

import botocore.session
import pytest

from emr_reconciler.manifest.spec import Spec

OURS_ALONE = {
    "": {"Extends", "Lifecycle", "Debugging"},
    ".BootstrapActions": {"Commands", "ConfigureHadoop"},
    ".Steps": {
        *("Command", "Script", "Spark", "Hive", "Pig", "Streaming", "Mrjob", "S3DistCp", "Resize"),
        *("Run", "RunId", "Retries", "Timeout", "Schedule", "TimeZone", "OnUnknown"),
    },
}
# We fill these in.
OPTIONAL_HERE = {".Name", ".Steps.HadoopJarStep", ".BootstrapActions.Name", ".BootstrapActions.ScriptBootstrapAction"}
# The API marks these optional, but their holders mean nothing without them.
REQUIRED_HERE = {
    ".Instances.KeepJobFlowAliveWhenNoSteps",
    ".Applications.Name",
    ".NewSupportedProducts.Name",
    ".AutoTerminationPolicy.IdleTimeout",
}
NEVER_EMPTY = {".Name", ".Steps.Name", ".Steps.HadoopJarStep.Jar", ".BootstrapActions.ScriptBootstrapAction.Path"}
KEY_VALUE_LISTS = {".Tags", ".Steps.HadoopJarStep.Properties"}
TYPES = {"structure": "object", "map": "object", "list": "array", "long": "integer", "double": "number"}

SCHEMA = Spec.model_json_schema(mode="serialization")


def resolved(schema):
    """Less references, null and `off`."""
    if "$ref" in schema:
        return SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        [kept] = [each for each in choices if each.get("type") != "null" and each.get("const") != "off"]
        return resolved(kept)
    return schema


def pairs(path, shape, schema):
    schema = resolved(schema)
    yield path, shape, schema
    if path in KEY_VALUE_LISTS:
        return
    if shape.type_name == "list":
        yield from pairs(path, shape.member, schema["items"])
    elif shape.type_name == "map":
        yield from pairs(f"{path}.*", shape.value, schema["additionalProperties"])
    elif shape.type_name == "structure" and not path.endswith(".Configurations.Configurations"):
        for name in shape.members.keys() & schema["properties"].keys():
            yield from pairs(f"{path}.{name}", shape.members[name], schema["properties"][name])


@pytest.fixture(scope="module")
def fields():
    shape = botocore.session.get_session().get_service_model("emr").operation_model("RunJobFlow").input_shape
    found = list(pairs("", shape, SCHEMA))
    assert len(found) > 200
    return found


def of_type(fields, *names):
    return [field for field in fields if field[1].type_name in names]


def test_names(fields):
    for path, shape, schema in of_type(fields, "structure"):
        assert set(schema["properties"]) == set(shape.members) | OURS_ALONE.get(path, set()), path


def test_types(fields):
    for path, shape, schema in fields:
        expected = "object" if path in KEY_VALUE_LISTS else TYPES.get(shape.type_name, shape.type_name)
        assert schema["type"] == expected, path


def test_enums(fields):
    for path, shape, schema in of_type(fields, "string"):
        assert set(schema.get("enum", [schema["const"]] if "const" in schema else [])) == set(shape.enum), path


def test_required_fields(fields):
    ours, theirs = set(), set()
    for path, shape, schema in of_type(fields, "structure"):
        ours |= {f"{path}.{name}" for name in schema.get("required", ()) if shape.name != "Configuration"}
        theirs |= {f"{path}.{name}" for name in shape.required_members}
    assert (ours - theirs, theirs - ours) == (REQUIRED_HERE, OPTIONAL_HERE)


def test_lengths(fields):
    for path, shape, schema in of_type(fields, "string"):
        shortest = 1 if path in NEVER_EMPTY else shape.metadata.get("min", 0)
        assert (schema.get("minLength", 0), schema.get("maxLength")) == (shortest, shape.metadata.get("max")), path


def test_ranges_that_the_api_states(fields):
    for path, shape, schema in of_type(fields, "integer", "long", "double"):
        for theirs, ours in (("min", "minimum"), ("max", "maximum")):
            if theirs in shape.metadata:
                assert schema[ours] == shape.metadata[theirs], path
