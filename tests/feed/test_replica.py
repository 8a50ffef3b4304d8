"""A consumer that keeps each item's greatest revision ends equal to the table, whatever fails or moves."""

from itertools import pairwise

import pytest

from shardline import Unavailable
from shardline.schema.jsontext import parse_json, to_json
from tests.feed.bus import Bus, replica
from tests.moves.ordeal import Ordeal, schema
from tests.support.cloud import Cloud

COUNTER = """
name = "counter"
[entities.counter]
partition = ["id"]
publish = true
fields = { id = "string", n = "int" }
shards = [1, 8]
"""
MOVED = COUNTER.replace("[1, 8]", "[4, 8]")


def published(shards, more="", regrouped=False):
    return schema(shards, regrouped).replace("\nindexes.", f"\npublish = true\n{more}\nindexes.", 1)


def readings(items):
    return sorted((item["site"], item["at"], item["kind"], item["level"]) for item in items)


def run(seed, keys, rest, least_writes=0):
    ordeal, index = Ordeal(seed, keys, source=published(1)), 'indexes.levels = { partition = ["level"] }'
    with ordeal.cloud as cloud:
        bus = Bus(cloud, failing=0.2)
        ordeal.start(rest)
        for source in (published(1, index), published(8, index), published(4, index, regrouped=True)):
            cloud.sleep(15)
            cloud.deploy(source)
            cloud.wait(lambda: not cloud.catalog.jobs, every=5)
        cloud.wait(lambda: ordeal.writes >= least_writes)
        ordeal.finish()
        stored = parse_json(to_json(list(ordeal.check().values())))
    assert readings(replica(bus.changes)) == readings(stored)
    assert min(bus.faults[what] for what in ("call", "answer", "entry", "batch")) > 10
    return ordeal, bus


def test_through_faults_a_backfill_and_two_moves():
    run(1, 36, 40)


@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.long
def test_the_same_with_10_000_writes(seed, report):
    ordeal, bus = run(seed, 400, 4, least_writes=10_000)
    report(f"{ordeal.writes:,} writes, {len(bus.changes):,} events; faults: {dict(bus.faults)}")


def move(cloud):
    cloud.deploy(MOVED)


def split(cloud):
    cloud.store.operator.split("counter", {"id": "a"}, 4)


def move_and_undo(cloud):
    cloud.deploy(MOVED)
    cloud.wait(lambda: cloud.catalog.move.step == "flip")
    cloud.sleep(7)
    cloud.deploy(COUNTER)


@pytest.mark.parametrize("change", [move, split, move_and_undo])
def test_an_item_that_is_written_many_times_a_second_keeps_its_order_as_it_changes_sides(change):
    with Cloud(COUNTER) as cloud:
        bus, going = Bus(cloud), [True]
        cloud.store["counter"].put({"id": "a", "n": 0})

        def count(store):
            if going:
                store["counter"].update({"id": "a"}, add={"n": 1})
            return cloud.clock.random.uniform(0, 0.8) if going else 1000

        for _ in range(4):  # their leases end at different times
            cloud.keep_running("writer", count)
            cloud.sleep(2.3)
        change(cloud)
        cloud.wait(lambda: cloud.catalog.move is None)
        going.clear()
        cloud.sleep(15)
        changes = bus.take()
        assert [change.new["n"] for change in changes] == list(
            range(cloud.store["counter"].get(id="a")["n"] + 1)
        )
        places = [change.revision.split(".")[1:3] for change in changes]
        assert any(one != other for one, other in pairwise(places))


def test_a_paused_write_that_lands_where_its_item_no_longer_is_sends_nothing():
    with Cloud(COUNTER) as cloud:
        bus, paused = Bus(cloud), cloud.connect("paused")
        paused["counter"].put({"id": "a", "n": 0})

        def outlast_a_move(role, operation, body, send):
            if role == "paused" and operation == "PutItem":
                cloud.deploy(MOVED)
                cloud.settle()
            return send()

        cloud.meddle = outlast_a_move
        with pytest.raises(Unavailable):
            paused["counter"].put({"id": "a", "n": 1})
        assert (
            [change.new for change in bus.take()]
            == [cloud.store["counter"].get(id="a")]
            == [{"id": "a", "n": 0}]
        )
