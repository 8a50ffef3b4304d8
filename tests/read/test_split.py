"""Reading one big shard in parallel, against a model of DynamoDB's paging and billing."""

import json
import random
import threading
import time
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from math import ceil

import pytest

from shardline.aws.transport import Reply
from shardline.catalog.items import catalog_item
from shardline.catalog.layout import Layout
from shardline.schema.records import check_records
from tests.support.engines import catalog_of, store_on

COUNT, PAGE_ITEMS, ITEMS_PER_UNIT = 14_000, 1000, 8
START = datetime(2019, 12, 1, tzinfo=UTC)


def bursts(rng):
    centres = [rng.uniform(0, 3e7) for _ in range(6)]
    return lambda: (
        START
        + timedelta(
            seconds=rng.choice(centres) + rng.expovariate(1 / 30)
            if rng.random() < 0.9
            else rng.uniform(0, 3e7)
        )
    )


KEYS = {
    "even ints": ("int", lambda rng: lambda: rng.randrange(-(10**6), 10**6)),
    "even times": ("datetime", lambda rng: lambda: START + timedelta(seconds=rng.uniform(0, 1e8))),
    "bursty times": ("datetime", bursts),
    "common prefix": (
        "string",
        lambda rng: (
            lambda: f"https://example.com/users/{rng.choice(['eu', 'us'])}/{rng.getrandbits(40):010x}"
        ),
    ),
    "non-Latin": (
        "string",
        lambda rng: lambda: "".join(chr(rng.randrange(0x4E00, 0x4F00)) for _ in range(4)),
    ),
    "long tail": ("float", lambda rng: lambda: rng.lognormvariate(0, 4)),
    "few values": ("bool", lambda rng: lambda: rng.random() < 0.8),
}


class OneShard:
    """A transport that pages through one partition, and records how many answers each request waited for."""

    def __init__(self, shape, delay=lambda items: 0, seed=5, sign=""):
        kind, draw = KEYS[shape][0], KEYS[shape][1](random.Random(seed))
        source = 'name = "s"\n[entities.e]\npartition = []\n'
        source += f'sort = ["{sign}k", "n"]\nfields = {{ k = "{kind}", n = "int" }}'
        self.catalog, self.delay = catalog_of(source), delay
        layout = Layout(self.catalog)
        records = sorted(
            ({"k": draw(), "n": n} for n in range(COUNT)), key=lambda record: (record["k"], record["n"])
        )
        records.sort(key=lambda record: record["k"], reverse=bool(sign))
        self.order = [record["n"] for record in records]
        encoded = layout.encoder("e").puts(check_records(layout.schema.entity("e"), records).columns, 0, 0)
        self.keys, self.items = encoded.sort_keys, encoded.items
        self.lock, self.running, self.widest, self.read, self.requests, self.throttles = (
            threading.Lock(),
            0,
            0,
            0,
            0,
            0,
        )
        self.store = store_on(self, "s-dev")
        self.passing = range(COUNT)  # the places of the items that a filter lets through

    def __call__(self, operation, body, timeout):
        if operation == "GetItem":
            return Reply(200, b'{"Item":%b}' % catalog_item(self.catalog))
        request = json.loads(body)
        values = request["ExpressionAttributeValues"]
        assert values[":low"]["S"] <= values[":high"]["S"]
        span = range(
            bisect_left(self.keys, values[":low"]["S"]), bisect_right(self.keys, values[":high"]["S"])
        )
        most = min(request["Limit"], PAGE_ITEMS)
        page = span[:: 1 if request["ScanIndexForward"] else -1][:most]
        with self.lock:
            if self.throttles:
                self.throttles -= 1
                return Reply(400, b'{"__type": "x#ProvisionedThroughputExceededException"}')
            self.running += 1
            self.widest, self.read, self.requests = (
                max(self.widest, self.running),
                self.read + len(page),
                self.requests + 1,
            )
        time.sleep(self.delay(len(page)))
        with self.lock:
            self.running -= 1
        rest = {
            "ScannedCount": len(page),
            "ConsumedCapacity": {"CapacityUnits": max(1, ceil(len(page) / ITEMS_PER_UNIT)) / 2},
        }
        if len(page) == most:
            rest["LastEvaluatedKey"] = {"~s": {"S": self.keys[page[-1]]}}
        items = b",".join(self.items[n] for n in page if n in self.passing)
        return Reply(200, b'{"Items":[%b],%b' % (items, json.dumps(rest).encode()[1:]))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("shape", KEYS)
def test_a_big_shard_is_read_in_pieces_in_order_for_few_more_units(shape, descending):
    shard = OneShard(shape, delay=lambda items: 0.002)
    results = shard.store["e"].query(_fields="n", _sort="-k" if descending else "k")
    assert [item["n"] for item in results] == shard.order[:: -1 if descending else 1]
    assert shard.widest > 1
    assert results.read_units <= 1.15 * COUNT / ITEMS_PER_UNIT / 2


@pytest.mark.parametrize("shape", KEYS)
def test_a_descending_key_is_read_in_pieces_too(shape):
    shard = OneShard(shape, delay=lambda items: 0.002, sign="-")
    results = shard.store["e"].query(_fields="n")
    assert [item["n"] for item in results] == shard.order
    assert shard.widest > 1
    assert results.read_units <= 1.15 * COUNT / ITEMS_PER_UNIT / 2


@pytest.mark.parametrize("shape", KEYS)
def test_a_later_read_without_a_limit_is_cut_sooner_and_one_with_a_limit_is_as_before(shape):
    shard, pages = OneShard(shape), []
    assert shard.store["e"].count() == COUNT
    shard.delay = lambda items: pages.append(items) or 0
    results = shard.store["e"].query(_fields="n")
    assert [item["n"] for item in results] == shard.order
    assert pages[0] == ceil(PAGE_ITEMS / 16)
    assert results.read_units <= 1.15 * COUNT / ITEMS_PER_UNIT / 2
    pages.clear()
    shard.store["e"].query(_limit=900).page()
    assert pages == [901]


@pytest.mark.parametrize(
    "passing",
    [set(range(COUNT)) - set(range(7, COUNT, 100)), range(3, COUNT, 50), range(700, COUNT, 1500), ()],
    ids=["nearly all", "few", "under one a page", "none"],
)
@pytest.mark.parametrize("shape", ["even times", "common prefix"])
def test_a_filter_does_not_multiply_the_requests(shape, passing):
    shard = OneShard(shape)
    shard.passing = passing
    found = [item["n"] for item in shard.store["e"].query(_fields="n")]
    assert found == [n for place, n in enumerate(shard.order) if place in passing]
    assert shard.requests <= 8 * COUNT / PAGE_ITEMS  # twice the pieces that it should take


def test_short_reads_after_a_long_one_are_one_request_again():
    shard = OneShard("even ints")
    assert shard.store["e"].count() == COUNT
    for _ in range(2):
        shard.requests = 0
        found = [item["n"] for item in shard.store["e"].query(k__lt=-980_000)]
        assert PAGE_ITEMS / 16 < len(found) < PAGE_ITEMS / 4 and found == shard.order[: len(found)]
    assert shard.requests == 1


def test_a_read_that_fits_one_page_is_one_request():
    shard = OneShard("even ints")
    assert len(shard.store["e"].query(_limit=900).page().items) == 900
    assert (shard.requests, shard.read) == (1, 901)


@pytest.mark.parametrize(
    ("shape", "seed"), [*((shape, 5) for shape in KEYS), *(("bursty times", n) for n in range(5))]
)
def test_a_limit_bounds_what_is_read_ahead(shape, seed):
    shard = OneShard(shape, seed=seed)
    assert [item["n"] for item in shard.store["e"].query(_limit=5000).page().items] == shard.order[:5000]
    assert shard.read <= (5500 if shape.startswith("even") else 6500)
    shard.read = 0
    page = shard.store["e"].query(_sort="-k", _limit=5000).page()
    assert [item["n"] for item in page.items] == shard.order[:-5001:-1]
    assert shard.read <= 6500


def test_a_stream_reads_a_bounded_distance_ahead_of_its_reader(monkeypatch):
    monkeypatch.setattr("shardline.read.ahead.WINDOW_ROWS", 1500)
    shard, given = OneShard("bursty times"), 0
    for rows in shard.store["e"].query().runs():
        assert shard.read - given <= 4 * 1500
        given += len(rows)
    assert given == COUNT


def test_throttling_narrows_the_read():
    shard = OneShard("even ints", delay=lambda items: 0.002)
    shard.throttles = 5
    assert len(shard.store["e"].query(_limit=4000).page().items) == 4000
    assert shard.widest <= 6
