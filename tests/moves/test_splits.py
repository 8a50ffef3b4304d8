"""Shards that grow, against a model of throttling, on virtual time with AWS's timings."""

import pytest

from shardline import Invalid, Unavailable
from shardline.jobs import splitting
from shardline.jobs.ranges import SPLITS
from tests.moves.heat import HOT, KINDS, Heated
from tests.moves.small import ROLLUP, filled, read_all, reading, schema, stored_readings
from tests.support.cloud import Cloud

SMALL = 1 / 200  # of the rates, so that a run takes seconds


def splits(cloud):
    return cloud.connect().operator.status().splits


@pytest.mark.parametrize("kind", KINDS)
def test_a_hot_partition_takes_nine_tenths_of_its_writes_within_two_minutes(kind, long, report):
    with Heated(kind, scale=1 if long else SMALL) as stage:
        stage.send_for(120)
        report(kind, [round(stage.rate(second, second + 10)) for second in range(0, 120, 10)])
        assert stage.rate(100, 120) >= 0.9 * stage.demand
        stage.check()


def test_so_does_one_whose_writes_are_conditional_within_five():
    with Heated("rising", SMALL, append_only=False) as stage:
        stage.send_for(300)
        assert stage.rate(270, 300) >= 0.9 * stage.demand
        stage.check()


@pytest.mark.parametrize("kind", ["rising", "falling"])
def test_a_time_series_leaves_its_older_items_where_they_are(kind, monkeypatch):
    monkeypatch.setattr(splitting, "_NEAR_ITEMS", 300)
    with Heated(kind, SMALL) as stage:
        stage.cloud.meddle, throttle = lambda role, operation, body, send: send(), stage.cloud.meddle
        old = [{"device": HOT, "id": -number, "value": 0} for number in range(1, 1000)]
        stage.cloud.store["event"].put_many(old)
        stage.sent |= {(HOT, item["id"]): 0 for item in old}
        stage.cloud.meddle = throttle
        stage.send_for(120)
        assert stage.rate(100, 120) >= 0.9 * stage.demand
        stage.check()
        assert stage.cloud.calls["jobs", "PutItem"] < 500
        before = stage.cloud.calls["client", "Query"]
        assert len(list(stage.cloud.connect()["event"].query(device=HOT, id__lt=-900))) == 99
        assert stage.cloud.calls["client", "Query"] == before + 1


def test_one_hot_item_splits_nothing():
    with Heated("rising", SMALL * 4, append_only=False) as stage:
        stage.limit = 2
        stage.send_for(90, lambda: stage.record() | {"id": 1})
        assert stage.refusals > 50
        assert not splits(stage.cloud) and not stage.cloud.catalog.jobs


@pytest.mark.parametrize("reasons", [True, False], ids=["DynamoDB names the limit", "it does not"])
def test_a_full_table_splits_nothing(reasons):
    with Heated("rising", SMALL) as stage:
        stage.limit, stage.table_limit, stage.reasons = 1000, stage.demand / 4, reasons
        stage.send_for(
            120, lambda: stage.record() | {"device": stage.clock.random.choice([HOT, HOT, 1, 2, 3])}
        )
        assert stage.refusals > 1000
        assert not splits(stage.cloud) and not stage.cloud.catalog.jobs


def test_random_throttles_split_nothing():
    with Heated("rising", SMALL) as stage:
        stage.limit, stage.noise = 1000, 0.2
        stage.send_for(120)
        assert stage.refusals > 500
        assert not splits(stage.cloud) and not stage.cloud.catalog.jobs


def test_a_cursor_from_before_a_split_goes_on_after_it():
    with filled(schema("shards = [1, 16]")) as cloud:
        first = cloud.connect()["reading"].query(site="north", _limit=10).page()
        cloud.connect().operator.split("reading", {"site": "north"}, 8)
        cloud.settle()
        rest = read_all(cloud, site="north", _cursor=first.cursor)
        assert first.items + rest == [reading(id, id) for id in range(30)]
        assert [one.shards for one in splits(cloud)] == [8]
        assert len(stored_readings(cloud)) == 30


def test_a_move_keeps_splits_and_nothing_names_a_partition_once_they_are_gone():
    def source(shards, sort="level"):
        return schema(
            f'shards = {shards}\nindexes.by_kind = {{ partition = ["kind"], sort = ["{sort}"], shards = {shards} }}'
        )

    with filled(source("[1, 16]")) as cloud:
        for partition, index in (({"site": "north"}, None), ({"kind": "rain"}, "by_kind")):
            cloud.connect().operator.split("reading", partition, 12, index)
            with pytest.raises(Unavailable, match="must end first"):
                cloud.connect().operator.split("reading", dict.fromkeys(partition, "refused"), 12, index)
            cloud.settle()
        for changed, kept in (
            (source("[1, 16]", "id"), [12, 12]),
            (source("[2, 8]"), [8, 8]),
            (source(3), []),
        ):
            cloud.deploy(changed)
            cloud.settle()
            assert [one.shards for one in splits(cloud)] == kept
            assert read_all(cloud) == read_all(cloud, kind="rain") == [reading(id, id) for id in range(30)]
            assert len(stored_readings(cloud)) == 30
            assert sum(item["~p"]["S"] == SPLITS for item in cloud.stored()) == bool(kept)


@pytest.mark.parametrize("index", [None, "by_day"])
def test_a_split_by_hand_finds_the_partition_of_a_date(index):
    more = 'shards = [1, 4]\nindexes.by_day = { partition = ["day"], sort = ["level"], shards = [1, 4] }'
    with Cloud(schema(more, 'day = "date", id = "int", level = "int"', '["day"]')) as cloud:
        cloud.connect().operator.split("reading", {"day": "2027-01-02"}, 4, index)
        cloud.settle()
        query = cloud.connect()["reading"].query(day="2027-01-02", _sort="level" if index else "id")
        assert query.explain()["fan_out"] == 4


@pytest.mark.parametrize(
    ("shards", "cause"), [(4, "has 8 shards already"), (16, r"deploy shards = \[8, 16\]")]
)
def test_a_split_by_hand_advises_a_range_only_where_one_would_help(shards, cause):
    with Cloud(schema("shards = 8")) as cloud, pytest.raises(Invalid, match=cause):
        cloud.connect().operator.split("reading", {"site": "north"}, shards)


@pytest.mark.parametrize(
    ("name", "partition", "cause"),
    [
        ("reading", {"site": ""}, "site: a key field cannot be empty"),
        ("kinds", {"kind": "rain"}, "is a rollup"),
    ],
)
def test_a_split_by_hand_refuses_what_cannot_be_split(name, partition, cause):
    with Cloud(schema("shards = [1, 4]" + ROLLUP)) as cloud:
        with pytest.raises(Invalid, match=cause):
            cloud.connect().operator.split(name, partition, 4)
        assert not splits(cloud) and not cloud.catalog.move


def test_at_the_bound_a_split_whose_items_are_gone_makes_room(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_SPLIT_PARTITIONS", 1)
    with Heated("rising", SMALL) as stage:
        stage.cloud.connect().operator.split("event", {"device": "-1"}, 4)
        stage.cloud.settle()
        stage.send_for(240)
        assert [one.shards for one in splits(stage.cloud)] == [16]
        stage.check()


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 6))])
def test_paging_over_random_splits_gives_each_item_once_and_in_order(seed):
    indexes = """
        indexes.by_level = { local = true, sort = ["level"] }
        indexes.by_kind = { partition = ["kind"], sort = ["level"], shards = [1, 16] }
    """
    with Cloud(schema("shards = [1, 16]" + indexes), seed) as cloud:
        draw, readings = cloud.clock.random, cloud.connect()["reading"]
        items = [reading(id, level) for id, level in enumerate(draw.sample(range(500), 120))]
        readings.put_many(items)
        walks = [
            ({"site": "north"}, "id"),
            ({"site": "north"}, "level"),
            ({"kind": "rain"}, "level"),
            ({"site": "north", "id__gte": 50}, "id"),
        ]
        going = [(query, sign + field, [], [None]) for query, field in walks for sign in ("", "-")]

        def turn_pages():
            for query, sort, seen, cursors in going:
                page = readings.query(
                    query, _sort=sort, _limit=draw.randint(1, 9), _cursor=cursors[-1]
                ).page()
                seen += page.items
                cursors.append(page.cursor)
                if page.cursor is None:
                    wanted = [item for item in items if item["id"] >= query.get("id__gte", 0)]
                    assert seen == sorted(wanted, key=lambda i: i[sort.lstrip("-")], reverse=sort[0] == "-")
                    seen.clear()
            return not cloud.catalog.jobs

        for shards in sorted(draw.sample(range(2, 17), 3)):
            backend = cloud.connect().backend
            layout = backend.lease.current()
            keys = [layout.encoder("reading").address(item).sort_key[:-1] for item in draw.sample(items, 2)]
            span = draw.choice(
                [(min(keys), max(keys)), (min(keys), splitting.TOP), (splitting.BOTTOM, keys[0])]
            )
            path = layout.table("reading")
            partition = path.partition_in(layout.encoder("reading").address(items[0]).partition_key)
            splitting.split(backend, "reading", path, partition, shards, span)
            cloud.wait(turn_pages, every=3)
            cloud.connect().operator.split("reading", {"kind": "rain"}, shards, "by_kind")
            cloud.wait(turn_pages, every=3)
            readings.put_many(draw.sample(items, 40))
        assert all(None in cursors[1:] for *_, cursors in going)
        assert len(stored_readings(cloud)) == len(items)
