"""A tuned copy from OpenSearch: two processes, a slice per shard, sorted by _doc, large pages, orjson.

Arguments: port, shards, page size, indices. Without CLICKHOUSE_INSERT in the environment, pages are thrown away unread.
"""

import os
import re
import sys
from http.client import HTTPConnection
from multiprocessing import get_context

import orjson

PORT, SHARDS, PAGE = map(int, sys.argv[1:4])
INSERT = os.environ.get("CLICKHOUSE_INSERT")


def call(port: int, method: str, path: str, body: bytes) -> bytes:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        raise RuntimeError(text[:1000])
    return text


def copy(index: str, shard: int) -> None:
    search: dict[str, object] = {"size": PAGE, "sort": ["_doc"]}
    if SHARDS > 1:
        search["slice"] = {"id": shard, "max": SHARDS}
    page = call(PORT, "POST", f"/{index}/_search?scroll=5m", orjson.dumps(search))
    scroll = re.findall(rb'"_scroll_id":"([^"]+)"', page[:4096])[0].decode()
    while not page.endswith(b'"hits":[]}}'):
        if INSERT:
            rows = b"\n".join([orjson.dumps(hit["_source"]) for hit in orjson.loads(page)["hits"]["hits"]])
            call(int(os.environ["CLICKHOUSE_PORT"]), "POST", INSERT, rows)
        page = call(PORT, "POST", "/_search/scroll", orjson.dumps({"scroll": "5m", "scroll_id": scroll}))
    call(PORT, "DELETE", "/_search/scroll", orjson.dumps({"scroll_id": scroll}))


with get_context("fork").Pool(2) as pool:
    pool.starmap(copy, [(index, shard) for index in sys.argv[4:] for shard in range(SHARDS)], chunksize=1)
    pool.close()
    pool.join()
