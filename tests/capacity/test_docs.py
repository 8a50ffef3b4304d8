"""docs/limits.md against the code, and the examples of docs/capacity.md."""

import re
import shlex
import time
from decimal import Decimal
from functools import reduce
from pathlib import Path

import pytest

from shardline.aws.retry import CALL_SECONDS
from shardline.capacity import units
from shardline.catalog.erasures import MAX_ERASED_VALUES
from shardline.errors import SchemaError, ShardlineError
from shardline.feed.bus import MAX_DETAIL_BYTES
from shardline.files.infer import MAX_COLUMNS
from shardline.files.text import MAX_ROW_CHARS
from shardline.format import keys, size, stamps
from shardline.functions.http import body, responses
from shardline.functions.http.problems import STATUSES
from shardline.functions.http.request import MAX_BODY_BYTES
from shardline.queue.messages import MAX_SECONDS_AHEAD, changes_of, parse_message, time_text
from shardline.queue.sqs import MAX_MESSAGE_BYTES
from shardline.read import pages, query, ranges
from shardline.rollups.recipe import MAX_TEXT
from shardline.schema import conditions, types
from shardline.schema.model import ApiSettings
from shardline.schema.parse import parse_schema
from shardline.store.entity import MAX_BATCH_GET_KEYS
from shardline.table.tables import MAX_ACTIONS
from shardline.write import batch, commit, receipts
from tests.capacity.planning import run
from tests.functions.gateway import Gateway
from tests.support.engines import ROOT, deploy

SCALES = {"KB": 2**10, "MB": 2**20, "GB": 2**30, "hours": 3600, "days": 86400}
ROW = re.compile(r"^\| (.+?) \| ([0-9,]*[0-9]) ?(\w*).*? \| (.+) \|$", re.MULTILINE)
LIMITS = {
    what: (int(number.replace(",", "")) * SCALES.get(unit, 1), error)
    for what, number, unit, error in ROW.findall((ROOT / "docs/limits.md").read_text("utf-8"))
}


def schema(*lines, name="s", entity="e"):
    fields = "".join(f'f{n} = "int", ' for n in range(30)) + 'text = "string?"'
    return "\n".join(
        [f'name = "{name}"', f"[entities.{entity}]", 'partition = ["f0"]', f"fields = {{ {fields} }}", *lines]
    )


def slim(name, attributes):
    include = [f"f{n}" for n in range(attributes - 2)]
    return f'indexes.{name} = {{ partition = ["f1"], include = {include} }}'


def rollup(count):
    values = ", ".join(f'v{n} = "min(f{n})"' for n in range(count))
    return f'[rollups.r]\nof = "e"\npartition = []\nvalues = {{ {values} }}'


SCHEMAS = {  # each gives a schema that goes as far as its argument
    "Schema file": lambda n: schema("#").ljust(n),
    "Name of a service or stage": lambda n: schema(name="s" * n),
    "Name of an entity, collection, rollup or index": lambda n: schema(entity="e" * n),
    "Name of a field": lambda n: schema().replace("text", "t" * n),
    "Tables": lambda n: schema(f"[tables]\ncount = {n}"),
    "Shards": lambda n: schema(f"shards = {n}"),
    "Global indexes": lambda n: schema(*(f"indexes.i{i}.partition = []" for i in range(n))),
    "Local indexes": lambda n: schema(
        *(f'indexes.i{i} = {{ local = true, sort = ["f1"] }}' for i in range(n))
    ),
    "Attributes of an index with `include`": lambda n: schema(slim("i", n)),
    "Attributes of all such indexes": lambda n: schema(
        *(slim(f"i{i}", 18) for i in range(5)), slim("j", n - 90)
    ),
    "Sources": lambda n: schema(*(f'[sources.s{i}]\nentity = "e"' for i in range(n))),
    "Keys in a source's path": lambda n: schema(f'[sources.s]\nentity = "e"\nrecord = "{".".join("k" * n)}"'),
    "Fields with a `min` or `max` in a rollup": lambda n: schema(rollup(n)),
}

SERVICE = """
name = "limits"

[entities.e]
partition = ["p"]
sort = ["s"]
shards = 64
fields = { p = "string", s = "string", text = "string?", number = "decimal?", nested = "json?" }
"""
KEY = {"p": "p", "s": "s"}


def put(**fields):
    return lambda store: store["e"].put(KEY | fields)


def page(pairs):
    return lambda store: store["e"].query_text([("p", "p"), *pairs]).page()


def aged(store):
    message = parse_message({"entity": "e", "put": [KEY], "at": "2001-01-01"}, 10**16)
    changes_of(store.backend.lease.current(), message, time.time())


def puts(count, text):
    return lambda store: store.transact(
        {"entity": "e", "put": {"p": "p", "s": str(n), "text": text}} for n in range(count)
    )


CALLS = {  # the constant, and a call that goes past it: in Python, or as an HTTP request line and body
    "Item, with its local index entries": (size.MAX_ITEM_BYTES, put(text="x" * size.MAX_ITEM_BYTES)),
    "Partition key, as [encoded](storage-format.md)": (keys.MAX_PARTITION_KEY_BYTES, put(p="x" * 2048)),
    "Sort key, as encoded": (keys.MAX_SORT_KEY_BYTES, put(s="x" * 1024)),
    "Significant digits of a number": (types.MAX_DIGITS, put(number=Decimal("1" * 39))),
    "Exponent of a number": (types.MAX_EXPONENT, put(number=Decimal("1e126"))),
    "Nesting of a `json` value": (types.MAX_JSON_DEPTH, put(nested=reduce(lambda v, _: [v], range(32), 0))),
    "Writes in a transaction": (MAX_ACTIONS, puts(101, "")),
    "Items of a transaction": (commit.MAX_TRANSACTION_BYTES, puts(11, "x" * 400_000)),
    "Idempotency key": (
        receipts.MAX_KEY_LENGTH,
        lambda store: store["e"].update(KEY, set={"text": ""}, idempotency_key="k" * 256),
    ),
    "Request body, once unpacked": (MAX_BODY_BYTES, ("PUT /v1/e/item", " " * (MAX_BODY_BYTES + 1))),
    "Queued record, as JSON": (
        MAX_MESSAGE_BYTES,
        lambda store: store.ingest({"entity": "e", "put": [KEY | {"text": "\x01" * 200_000}]}),
    ),
    "A message's `at`, ahead": (
        MAX_SECONDS_AHEAD,
        lambda store: store.ingest(
            {"entity": "e", "put": [KEY], "at": time_text(int((time.time() + 90) * 1e6))}
        ),
    ),
    "A message's `at`, behind": (stamps.MAX_MESSAGE_AGE, aged),
    "`_limit` of a page": (query.MAX_LIMIT, page([("_limit", "100001")])),
    "Conditions": (conditions.MAX_CONDITIONS, page([("text__ne", str(n)) for n in range(32)])),
    "Values of all `in` conditions": (
        conditions.MAX_IN_VALUES,
        page([("s__in", str(n)) for n in range(101)]),
    ),
    "Shards that one query reads": (
        ranges.MAX_LANES,
        lambda store: store["e"].query(p__in=list(map(str, range(65)))).page(),
    ),
    "Keys of an HTTP batch-get": (MAX_BATCH_GET_KEYS, ("POST /v1/e/batch-get", {"keys": [KEY] * 1001})),
}

CONSTANTS = {what: constant for what, (constant, _) in CALLS.items()} | {
    "Time for a page": pages.PAGE_SECONDS,
    "Items in a response": responses.MAX_PAGE_BYTES,
    "Items in a response, before gzip": body.MAX_UNPACKED_BYTES,
    "Time for one call to DynamoDB, with retries": CALL_SECONDS,
    "Time without progress in a bulk write": batch.PATIENCE_SECONDS,
    "Life of an idempotency key": receipts.RECEIPT_SECONDS,
    "Detail of an event": MAX_DETAIL_BYTES,
    "Text that is a rollup's `min` or `max`": MAX_TEXT,
    "Row of a data file": MAX_ROW_CHARS,
    "Columns for `shardline init`": MAX_COLUMNS,
    "Requests a second to the API": ApiSettings().rate,
    "The same, of items that are being moved": MAX_ACTIONS // 2,
    "Values that a stage's erasures name, in 36 days": MAX_ERASED_VALUES,
    "Writes to one shard of a partition": units.PARTITION_WRITES,
    "Reads of one shard of a partition": units.PARTITION_READS,
    "Reads or writes of a table or global index": units.TABLE_UNITS,
    "Writes to a new on-demand table": units.NEW_TABLE_WRITES,
    "Reads of a new on-demand table": units.NEW_TABLE_READS,
    "Provisioned in an account and region": units.ACCOUNT_UNITS,
    "One shard of a partition, if there is a local index": units.LOCAL_INDEX_BYTES,
}


def pattern(error):
    return ".*".join(map(re.escape, error.split("`")[1].split("…")))


@pytest.fixture(scope="module")
def store(ministack):
    return deploy(ministack, SERVICE, queues=True)


def test_every_listed_limit_is_the_codes():
    assert {what: limit for what, (limit, _) in LIMITS.items() if what not in SCHEMAS} == CONSTANTS


@pytest.mark.parametrize("what", SCHEMAS)
def test_a_schema_may_reach_a_limit_and_gets_the_listed_error_past_it(what):
    limit, error = LIMITS[what]
    parse_schema(SCHEMAS[what](limit))
    with pytest.raises(SchemaError, match=pattern(error)):
        parse_schema(SCHEMAS[what](limit + 1))


@pytest.mark.parametrize("what", CALLS)
def test_a_call_past_a_limit_gets_the_listed_error(store, what):
    error, call = LIMITS[what][1], CALLS[what][1]
    status = int(error[:3])
    if callable(call):
        with pytest.raises(ShardlineError, match=pattern(error)) as raised:
            call(store)
        assert STATUSES[raised.type] == status
    else:
        assert re.search(pattern(error), Gateway(store)(*call).problem(status)["detail"])


def test_the_examples_of_the_capacity_page_run():
    text = (ROOT / "docs/capacity.md").read_text("utf-8")
    traffic, prices = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    Path("traffic.toml").write_text(traffic)
    Path("prices.toml").write_text(prices)
    Path("ratings.csv").write_text("movie_id,user_id,stars,rated_on\n1,2,4.5,2020-01-01\n")
    commands = re.findall(r"^shardline plan(.*)$", text, re.MULTILINE)
    assert len(commands) == 5
    for command in commands:
        result = run(
            (ROOT / "schema.toml").read_text(), *shlex.split(command, comments=True), "--prices=prices.toml"
        )
        assert result.exit_code == 0, result.output
