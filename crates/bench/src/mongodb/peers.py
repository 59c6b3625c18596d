"""Reads so many events from MongoDB: into ClickHouse with dlt, or as raw batches that are thrown away."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pymongo import MongoClient

tool, url, count = sys.argv[1:]
client: MongoClient[dict[str, Any]] = MongoClient(url)
collection = client.get_default_database().events


def events() -> Iterator[list[Any]]:
    documents = collection.find(limit=int(count))
    while page := [document | {"_id": str(document["_id"])} for document in islice(documents, 5000)]:
        yield page


if tool == "dlt":
    import dlt

    # No child tables, which spares dlt work and gives the one table that the others make.
    pipeline = dlt.pipeline(pipeline_name="bench", destination="clickhouse", dataset_name="dlt")
    pipeline.run(dlt.resource(events, name="events", max_table_nesting=0))
else:
    for _ in collection.find_raw_batches():
        pass
