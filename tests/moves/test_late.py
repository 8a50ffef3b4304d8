"""A writer is paused until the copier has passed its item, and dies as its write lands."""

from contextlib import nullcontext

import pytest

from shardline import Store, Unavailable
from shardline.schema.jsontext import parse_json, to_json
from tests.faults.faulty import Killed
from tests.feed.bus import Bus, replica
from tests.moves.small import (
    FIELDS,
    KEY,
    filled,
    in_background,
    intercept,
    level,
    read_all,
    reading,
    schema,
    step_of,
    stored_readings,
)

BEFORE, AFTER = schema("publish = true"), schema("publish = true\nshards = 4")
WRITES = {
    "put": lambda readings: readings.put(reading(0, 1), idempotency_key="k"),
    "create": lambda readings: readings.put(reading(1, 1), idempotency_key="k"),
    "add": lambda readings: readings.update(KEY, add={"level": 1}, idempotency_key="k"),
    "delete": lambda readings: readings.delete(KEY, idempotency_key="k"),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


def land_late(cloud, write, after=AFTER):
    """Returns just before the flip, with what readers see."""
    landed = []

    def late(send):
        cloud.wait(lambda: len(stored_readings(cloud)) == 2, every=0.05)
        landed.append(send())
        raise Killed

    intercept(cloud, "paused", late)
    in_background(cloud, write)
    cloud.deploy(after)
    cloud.wait(lambda: landed, every=0.05)
    assert step_of(cloud) == "mirror" and read_all(cloud) != [reading(0)]
    return read_all(cloud)


@each_write
def test_a_retry_before_the_flip_makes_the_write_hold(write):
    with filled(BEFORE, 1) as cloud:
        seen = land_late(cloud, write)
        write(cloud.connect()["reading"])
        cloud.settle()
        assert read_all(cloud) == seen


@each_write
@pytest.mark.parametrize("step", ["flip", None])
def test_a_retry_after_the_flip_is_not_told_that_it_was_stored(write, step):
    with filled(BEFORE, 1) as cloud:
        land_late(cloud, write)
        cloud.wait(lambda: step_of(cloud) == step)
        assert read_all(cloud) == [reading(0)]
        with pytest.raises(Unavailable, match="may or may not"):
            write(cloud.connect()["reading"])


def test_nor_is_it_once_another_has_added_to_the_item():
    with filled(BEFORE, 1) as cloud:
        land_late(cloud, WRITES["add"])
        cloud.settle()
        cloud.connect()["reading"].update(KEY, add={"level": 10})
        with pytest.raises(Unavailable, match="may or may not"):
            WRITES["add"](cloud.connect()["reading"])
        assert level(cloud) == 10


@each_write
@pytest.mark.parametrize("after", [AFTER, schema("publish = true", sort='["-id"]')], ids=["shards", "keys"])
def test_the_feed_takes_the_write_back(write, after):
    with filled(BEFORE, 0) as cloud:
        bus = Bus(cloud)
        cloud.store["reading"].put(reading(0))
        land_late(cloud, write, after)
        changes = bus.take()
        assert len(changes) == 3
        assert replica(changes) == parse_json(to_json(read_all(cloud))) == [reading(0)]


@each_write
@pytest.mark.parametrize("then", ["nothing", "a write before the move", "a write after it"])
def test_the_receipt_of_a_write_that_was_in_time_outlasts_a_move(write, then):
    with filled(BEFORE, 1) as cloud:
        first = write(cloud.store["reading"])
        if then == "a write before the move":
            cloud.store["reading"].put_many([reading(0, 7), reading(1, 7)])
        if then == "a write after it" and write is WRITES["add"]:
            cloud.sleep(1000)  # too long for its request to have been late
        cloud.deploy(AFTER)
        cloud.settle()
        if then == "a write after it":
            cloud.connect()["reading"].put_many([reading(0, 7), reading(1, 7)])
        before = read_all(cloud)
        assert write(cloud.connect()["reading"]) == first
        assert read_all(cloud) == before


def two_creates(readings):
    writes = [{"entity": "reading", "put": reading(number, 1)} for number in (1, 2)]
    return Store(readings._context.link).transact(writes, idempotency_key="k")


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("write", "items"), [(WRITES["create"], 1), (two_creates, 2)], ids=["put", "transact"]
)
def test_a_retry_finds_the_items_whose_keys_were_generated(late, write, items):
    def source(more):
        return schema(more, FIELDS + ', serial = { type = "string", generate = "uuid7" }', sort='["serial"]')

    with filled(source(""), 1) as cloud:
        if late:
            land_late(cloud, write, source("shards = 4"))
        else:
            first = write(cloud.store["reading"])
            cloud.deploy(source("shards = 4"))
        cloud.settle()
        with pytest.raises(Unavailable, match="may or may not") if late else nullcontext():
            assert write(cloud.connect()["reading"]) == first
        assert len(read_all(cloud)) == (1 if late else 1 + items)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("version", [0, 5])
def test_a_delete_that_changes_nothing_is_not_taken_for_the_next_one(late, version):
    before, after = schema('newest_by = "level"'), schema('newest_by = "level"\nshards = 4')
    gone = KEY | {"id": 9, "level": version}

    def write(readings):
        repeat = {"entity": "reading", "delete": gone, "if_none_match": "*"}  # read first, so one try does it
        writes = [repeat, {"entity": "reading", "delete": KEY | {"level": 1}}]
        return Store(readings._context.link).transact(writes, idempotency_key="k")

    with filled(before, 1) as cloud:
        cloud.store["reading"].delete(gone)
        if late:
            land_late(cloud, write, after)
        else:
            write(cloud.store["reading"])
            cloud.deploy(after)
        cloud.settle()
        assert read_all(cloud) == ([reading(0)] if late else [])
        with pytest.raises(Unavailable, match="may or may not") if late else nullcontext():
            write(cloud.connect()["reading"])
