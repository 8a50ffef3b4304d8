"""Rollups equal a recount while a field that they use becomes a decimal."""

from decimal import Decimal

import pytest

from shardline import Unavailable
from shardline.jobs.move import Copy
from shardline.jobs.rollup_backfill import RollupBackfill
from tests.moves.small import schema, step_of
from tests.support.cloud import Cloud

ROLLUPS = """
[rollups.ends]
of = "reading"
partition = ["site"]
values = { low = "min(level)", high = "max(level)" }
[rollups.sums]
of = "reading"
partition = ["site"]
values = { total = "sum(level)" }
[rollups.levels]
of = "reading"
partition = ["site", "level"]
values = { items = "count" }
"""
PLACES = {
    "index": {"more": 'indexes.by_level = { partition = ["site"], sort = ["level"] }' + ROLLUPS},
    "key": {"more": ROLLUPS, "sort": '["id", "level"]'},
    "rollups": {"more": ROLLUPS},
    "sum": {"more": ROLLUPS[ROLLUPS.index("[rollups.sums]") : ROLLUPS.index("[rollups.levels]")]},
}


def source(kind, **options):
    return schema(fields=f'site = "string", id = "int", level = "{kind}"', **options)


def drain(cloud):
    cloud.wait(lambda: not any(cloud.records.values()))


def hold_up(cloud, monkeypatch, step):
    """So that the other jobs are done long before this one."""
    apply, until = step.apply, cloud.clock.now + 150

    def late(*arguments):
        if cloud.clock.now < until:
            raise Unavailable("held up")
        return apply(*arguments)

    monkeypatch.setattr(step, "apply", late)


@pytest.mark.parametrize("slow", [RollupBackfill, Copy])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["int", "float"])
def test_rollups_equal_a_recount_throughout(kind, place, slow, monkeypatch):
    with Cloud(source(kind, **PLACES[place])) as cloud:
        client, levels = cloud.connect(), {}

        def put(id, level):
            client["reading"].put({"site": "north", "id": id, "level": level})
            levels[id] = level

        def delete(pick):
            id = pick(levels, key=levels.get)
            key = {"site": "north", "id": id} | ({"level": levels[id]} if place == "key" else {})
            client["reading"].delete(key)
            del levels[id]

        def check():
            drain(cloud)
            now = list(levels.values())
            for name, key, expected in [
                ("ends", {}, {"low": min(now), "high": max(now)}),
                ("sums", {}, {"total": sum(now)}),
                ("levels", {"level": now[-1]}, {"level": now[-1], "items": now.count(now[-1])}),
            ]:
                if name in client.schema.entities:
                    found = client[name].get(site="north", **key)
                    assert {field: Decimal(str(found[field])) for field in expected} == expected

        def churn():
            id = max(levels) + 1
            delete(max if id % 2 else min)
            try:
                put(id, 20 + Decimal(id) / 1000 + Decimal("1e-20"))
            except Unavailable:
                put(id, 20)
            check()
            return not cloud.catalog.jobs

        for id in range(40):
            put(id, id * 7 % 40 + Decimal("0.1") * (kind == "float"))
        check()
        hold_up(cloud, monkeypatch, slow)
        cloud.deploy(source("decimal", **PLACES[place]))
        assert bool(step_of(cloud)) == (place != "sum")
        cloud.wait(churn, every=10)
        while len(levels) > 1:
            delete(max if len(levels) % 2 else min)
            check()


def test_keys_that_round_to_one_float_count_apart_also_after_an_earlier_move():
    rollup = '[rollups.sites]\nof = "reading"\npartition = ["site"]\nvalues = { items = "count" }'
    with Cloud(source("float", more=rollup, sort='["level"]')) as cloud:
        cloud.store["reading"].put({"site": "north", "id": 0, "level": 0.1})
        for kind in ("float", "decimal"):
            cloud.deploy(source(kind, more="shards = 2\n" + rollup, sort='["level"]'))
            cloud.settle()
        client = cloud.connect()
        client["reading"].put({"site": "north", "id": 0, "level": Decimal("0.10000000000000000001")})
        client["reading"].put({"site": "north", "id": 1, "level": 0.1})
        drain(cloud)
        assert client["sites"].get(site="north")["items"] == 2


@pytest.mark.parametrize("step", ["mirror", "flip"])
def test_rollups_stay_exact_when_the_widening_is_undone(step):
    with Cloud(source("int", **PLACES["index"])) as cloud:
        client = cloud.connect()
        client["reading"].put_many({"site": "north", "id": id, "level": id} for id in range(20))
        cloud.deploy(source("decimal", **PLACES["index"]))
        cloud.wait(lambda: step_of(cloud) == step)
        cloud.deploy(source("int", **PLACES["index"]))
        for id in range(19, 0, -1):
            client["reading"].delete(site="north", id=id)
            cloud.sleep(15)
            assert client["ends"].get(site="north") == {"site": "north", "low": 0, "high": id - 1}
            assert client["sums"].get(site="north")["total"] == sum(range(id))
        assert not cloud.catalog.jobs
