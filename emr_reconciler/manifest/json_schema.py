"""The JSON Schema for editors.

An editor reads YAML with its own types and sees one document at a time, so the schema is looser than
`validate`: any scalar may stand for text, and a document that is or extends a template may be partial.
"""

from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.manifest.spec import Document

_SUBSTITUTED = {"type": "string", "pattern": r"\$\{\{"}
_FROM_A_TEMPLATE = ("Spec", "Instances", "KerberosAttributes", "ComputeLimits")


def manifest_schema() -> Json:
    schema: Json = _loosened(Document.model_json_schema())
    definitions = schema["$defs"]
    for name in _FROM_A_TEMPLATE:
        definitions[name].pop("required", None)
    definitions["Application"] = {"anyOf": [{"type": "string"}, definitions["Application"]]}
    schema["required"].remove("spec")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "emr-reconciler manifest"}


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _loosened(value) for key, value in node.items() if key not in ("title", "default")}
    described = {"description": node.pop("description")} if isinstance(node.get("description"), str) else {}
    if node.get("const") == "off":  # which YAML 1.1 reads as false
        node = {"enum": ["off", False]}
    elif "enum" in node or node.get("type") in ("integer", "number", "boolean"):
        node = {"anyOf": [node, _SUBSTITUTED]}
    elif node.get("type") == "string" and "const" not in node:
        node["type"] = ["string", "number", "boolean"]
    elif node.get("type") == "object" and isinstance(node.get("additionalProperties"), dict):
        node = {"anyOf": [node, {"type": "array", "items": {"type": "object"}}]}
    return node | described
