"""Loads a JSON Lines file with dlt, types inferred. The destination comes from the environment."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import dlt
from dlt.common import json


# Pages and no child tables: both spare dlt work, and give the one table that the others make.
@dlt.resource(name="events", max_table_nesting=0)
def events() -> Iterator[list[Any]]:
    with open(sys.argv[1], "rb") as lines:
        while page := [json.loadb(line) for line in islice(lines, 5000)]:
            yield page


dlt.pipeline(pipeline_name="bench", destination="clickhouse", dataset_name="dlt").run(events())
