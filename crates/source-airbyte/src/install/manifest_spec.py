"""Prints a manifest's own spec as a SPEC message. The CDK's `spec` command ignores the manifest."""

import importlib
import json
import sys
from typing import Any


def resolve(node: Any, manifest: Any) -> Any:
    """Replaces references such as "#/definitions/x" with what they name."""
    if isinstance(node, str) and node.startswith("#/"):
        target = manifest
        for key in node[2:].split("/"):
            if not isinstance(target, dict) or key not in target:
                return node
            target = target[key]
        return resolve(target, manifest)
    if isinstance(node, list):
        return [resolve(item, manifest) for item in node]
    if isinstance(node, dict):
        members = {key: resolve(value, manifest) for key, value in node.items()}
        base = members.pop("$ref", None)
        return {**base, **members} if isinstance(base, dict) else members
    return node


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        manifest = importlib.import_module("yaml").safe_load(file)
    schema = resolve(manifest["spec"], manifest)["connection_specification"]
    message = {"type": "SPEC", "spec": {"connectionSpecification": schema}}
    print(json.dumps(message, default=str))


main()
