"""Checks the messages on standard input against Airbyte's protocol models, and a config against the spec among them."""

import json
import sys

import jsonschema
from airbyte_protocol.models import AirbyteMessage

BODIES = {"SPEC": "spec", "CONNECTION_STATUS": "connectionStatus", "STATE": "state", "TRACE": "trace", "LOG": "log"}


def main(config_path: str) -> None:
    kinds: set[str] = set()
    for line in sys.stdin:
        message = AirbyteMessage.model_validate_json(line)
        assert getattr(message, BODIES[message.type.value]) is not None, line
        kinds.add(message.type.value)
        if message.spec:
            with open(config_path) as config:
                jsonschema.validate(json.load(config), message.spec.connectionSpecification)
    print(*sorted(kinds))


main(sys.argv[1])
