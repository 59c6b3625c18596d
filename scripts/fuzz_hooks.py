"""Keeps what Schemathesis makes up inside the scratch server, and leads most calls to resources that exist."""

import os
from typing import Any
from urllib.parse import urlsplit

import schemathesis

SERVER = os.environ["FUZZED_URL"]
# Every text that the server would connect to or open, and what it gets instead.
PLACES = {"host": "127.0.0.1", "url": "rows.jsonl", "notify_url": f"{SERVER}/notified", "ca_cert": "rows.jsonl"}
EXISTING = {"source": "seed", "destination": "default", "table": "default.rows"}


def is_mostly(text: str) -> bool:
    """True for three texts in four, and always the same for one text."""
    return sum(map(ord, text)) % 4 != 1


def confine(body: Any) -> None:
    if not isinstance(body, dict):
        return
    for key, value in body.items():
        confine(value)
        if isinstance(value, str | int | float) and key in PLACES:
            body[key] = PLACES[key]
        elif isinstance(value, str) and key in EXISTING and is_mostly(value):
            body[key] = EXISTING[key]
    if "host" in body or "port" in body:
        body["port"] = urlsplit(SERVER).port


def before_call(context: schemathesis.HookContext, case: Any, kwargs: Any) -> None:
    confine(case.body)
    name = (case.path_parameters or {}).get("name")
    if isinstance(name, str) and case.method != "DELETE" and is_mostly(name):
        case.path_parameters["name"] = "seed"


schemathesis.hook(before_call)
