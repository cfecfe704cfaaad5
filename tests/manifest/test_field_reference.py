"""Keeps the docs on manifests true. To rewrite docs/fields.md: python -m tests.manifest.test_field_reference"""

import re
from pathlib import Path

from emr_reconciler.manifest.spec import Document
from tests.support.loading import load

DOCS = Path(__file__).parents[2] / "docs"
INTRODUCTION = """\
# Fields

Every field of a [manifest](manifests.md). **Bold** ones are required. Those without a note mean what they do in
[RunJobFlow](https://docs.aws.amazon.com/emr/latest/APIReference/API_RunJobFlow.html), or in the step's own tool.
`python -m tests.manifest.test_field_reference` writes this page from the models.
"""
PLAIN = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}


def type_of(schema, linked):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        linked += [name] * (name not in linked)
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(type_of(each, linked) for each in choices if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        limit = f"up to {schema['maxItems']} " if "maxItems" in schema else ""
        return f"list of {limit}{type_of(schema['items'], linked)}"
    if schema["type"] == "object":
        return f"map of {type_of(schema['additionalProperties'], linked)}"
    bounds = f" ({schema['minimum']} to {schema['maximum']})" if "maximum" in schema else ""
    return PLAIN[schema["type"]] + bounds


def section(name, model, linked):
    """Neighbours of one type and without a note share a row."""
    rows = []
    for field, schema in model["properties"].items():
        label = f"**`{field}`**" if field in model.get("required", ()) else f"`{field}`"
        default = schema.get("default")
        shown = f"Default `{str(default).lower() if default is False else default}`."
        note = f"{schema.get('description', '')} {shown * isinstance(default, str | int)}".strip()
        kind = type_of(schema, linked)
        if rows and not note and rows[-1][1:] == [kind, ""]:
            rows[-1][0] += f", {label}"
        else:
            rows.append([label, kind, note])
    width = 3 if any(row[2] for row in rows) else 2
    table = [["Field", "Type", "Note"], ["---"] * 3, *rows]
    return f"## {name}\n\n" + "".join(f"| {' | '.join(row[:width])} |\n" for row in table)


def reference():
    schema, linked = Document.model_json_schema(), []
    sections = [INTRODUCTION, section("Document", schema, linked)]
    for name in linked:
        sections.append(section(name, schema["$defs"][name], linked))
    return "\n".join(sections)


def test_the_field_reference_is_current():
    assert (DOCS / "fields.md").read_text() == reference(), __doc__


def test_the_guides_examples_are_valid():
    snapshot = load(*re.findall(r"```yaml\n(.*?)```", (DOCS / "manifests.md").read_text(), re.DOTALL))
    assert (snapshot.problems, list(snapshot.manifests)) == ((), ["warehouse", "nightly"])


if __name__ == "__main__":
    (DOCS / "fields.md").write_text(reference())
