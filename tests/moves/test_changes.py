"""Each change that a move makes, on virtual time."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from math import ceil

import pytest

from shardline import Conflict, Invalid, ShardlineError, Unavailable
from shardline.evolve.kinds import Kind
from shardline.schema.parse import parse_schema
from tests.faults.faulty import failure
from tests.moves.small import FIELDS, ROLLUP, filled, read_all, reading, schema, step_of, stored_readings
from tests.support.cloud import Cloud

INDEX = 'indexes.by_kind = {{ partition = ["kind"], sort = ["{}"], shards = {} }}\n'
EXPECTED = [reading(id, id) for id in range(30)]
DECIMALS = FIELDS.replace('"int"', '"decimal"')


def by_id(items):
    return sorted(items, key=lambda item: item["id"])


@pytest.mark.parametrize(
    ("before", "after", "query"),
    [
        (schema(), schema("shards = 16"), {"site": "north"}),
        (schema("shards = 16"), schema("shards = 3"), {"site": "north"}),
        (schema(), schema(head="tables.count = 3"), {"site": "north"}),
        (schema(), schema(partition="[]", sort='["id", "site"]'), {"id__gte": 0}),
        (schema(), schema(sort='["-id"]'), {"site": "north"}),
        (schema(), schema('collection = "sites"'), {"site": "north"}),
        (schema(), schema(fields=DECIMALS), {"site": "north", "id__gt": Decimal("-0.5")}),
        (schema("append_only = true"), schema(), {"site": "north"}),
        (schema(INDEX.format("level", 4)), schema(INDEX.format("level", 2)), {"kind": "rain"}),
        (schema(INDEX.format("id", 1)), schema(INDEX.format("level", 1)), {"kind": "rain", "_sort": "level"}),
    ],
    ids=[
        "up",
        "down",
        "tables",
        "regrouped",
        "reversed",
        "collection",
        "decimal",
        "editable",
        "index",
        "index keys",
    ],
)
def test_items_and_etags_are_kept_and_no_old_copy_is_left(before, after, query):
    with filled(before) as cloud:
        etag = cloud.connect()["reading"].get(site="north", id=3).etag
        cloud.deploy(after)
        assert step_of(cloud) == "mirror"
        cloud.settle()
        assert by_id(read_all(cloud, **query)) == EXPECTED
        assert len(stored_readings(cloud)) == len(EXPECTED)
        if "append_only" not in before:
            assert cloud.connect()["reading"].get(site="north", id=3).etag == etag
        cloud.connect()["reading"].put(reading(3, 99))
        assert cloud.connect()["reading"].get(site="north", id=3)["level"] == 99


@pytest.mark.parametrize("step", ["mirror", "flip", None])
def test_deploying_the_earlier_schema_undoes_a_move_and_keeps_what_was_written_meanwhile(step):
    with filled(schema(ROLLUP)) as cloud:
        first = cloud.catalog.entities["reading"].table.placement
        cloud.deploy(schema("shards = 8" + ROLLUP))
        cloud.wait(lambda: step_of(cloud) == step)
        cloud.connect()["reading"].put(reading(30, 30))
        cloud.connect()["reading"].delete(site="north", id=0)
        cloud.deploy(schema(ROLLUP))
        cloud.settle()
        assert read_all(cloud) == [reading(id, id) for id in range(1, 31)]
        assert len(stored_readings(cloud)) == 30
        assert cloud.connect()["kinds"].get(kind="rain")["total"] == sum(range(31))
        assert (cloud.catalog.entities["reading"].table.placement == first) == (step is not None)


def test_a_tombstone_moves_too_so_a_late_message_stays_dead():
    with filled(schema('newest_by = "level"')) as cloud:
        cloud.connect()["reading"].delete(site="north", id=5)
        cloud.deploy(schema('newest_by = "level"\nshards = 4'))
        cloud.settle()
        cloud.connect().ingest({"entity": "reading", "put": [reading(5, 4)]})
        cloud.settle()
        assert cloud.connect()["reading"].get(site="north", id=5) is None


def test_an_item_that_does_not_fit_blocks_the_flip_until_it_is_gone():
    with filled(schema(partition='["site", "kind"]')) as cloud:
        long = reading(1, kind="x" * 1500)
        cloud.store["reading"].put(long)
        cloud.deploy(schema(sort='["kind", "id"]'))
        cloud.sleep(300)
        [job] = cloud.connect().operator.status().backfills
        assert (job.state, step_of(cloud), len(job.blockers)) == ("blocked", "mirror", 1)
        cloud.connect()["reading"].delete(site="north", kind=long["kind"], id=1)
        cloud.settle()
        assert read_all(cloud) == EXPECTED


def test_a_longer_expiry_keeps_what_is_live_and_brings_nothing_back():
    def expiring(days):
        return schema(f'expires = {{ field = "at", after = "{days}d" }}', FIELDS + ', at = "datetime"')

    with Cloud(expiring(1)) as cloud:
        now = datetime.fromtimestamp(cloud.clock.time(), UTC)
        cloud.store["reading"].put_many(reading(h, at=now - timedelta(hours=h)) for h in (1, 23, 25, 100))
        cloud.deploy(expiring(30))
        cloud.settle()
        cloud.sleep(3700)
        assert [item["id"] for item in read_all(cloud)] == [1, 23]
        cloud.deploy(expiring(1))
        cloud.settle()
        assert [item["id"] for item in read_all(cloud)] == [1]


@pytest.mark.parametrize("held_up", [0, 200, 1500])
@pytest.mark.parametrize(
    "longer", ['expires = { field = "until", after = "30d" }', ""], ids=["longer", "none"]
)
def test_an_item_that_expires_during_a_move_to_a_longer_expiry_stays_gone(longer, held_up):
    def source(expires):
        return schema(INDEX.format("level", 1) + expires, FIELDS + ', until = "int"')

    with Cloud(source('expires = { field = "until" }')) as cloud:
        client, start, seen = cloud.connect()["reading"], int(cloud.clock.time()), []
        due = [*range(5, 200, 10), *range(200, 2400, 100), 9000]
        client.put_many(reading(n, until=start + n) for n in due[::2])
        cloud.deploy(source(longer))
        client.put_many(reading(n, until=start + n) for n in due[1::2])
        usual, until = cloud.meddle, cloud.clock.now + held_up

        def slow_scans(role, operation, body, send):
            if operation == "Scan" and cloud.clock.now < until:
                return failure("ProvisionedThroughputExceededException")
            return usual(role, operation, body, send)

        def look():
            for query in ({"site": "north"}, {"kind": "rain"}):
                seen.append({item["id"] for item in client.query(query)})
            return not cloud.catalog.jobs

        cloud.meddle = slow_scans
        cloud.wait(look, every=3 + held_up / 100)
        assert all(later <= earlier for earlier, later in pairwise(seen))
        assert seen[-1] >= {n for n in due if start + n > cloud.clock.time()}  # and none goes early
        cloud.sleep(500)
        assert {n for n in due if start + n > cloud.catalog.flipped_at + 400} <= {
            i["id"] for i in read_all(cloud)
        }


def test_an_entity_that_becomes_append_only_refuses_changes_from_the_flip_on():
    with filled(schema()) as cloud:
        cloud.deploy(schema("append_only = true"))
        cloud.connect()["reading"].put(reading(1, 50))
        cloud.settle()
        with pytest.raises(Conflict):
            cloud.connect()["reading"].put(reading(1, 51))
        assert cloud.connect()["reading"].get(site="north", id=1)["level"] == 50


def test_a_derived_field_reaches_stored_items_and_may_join_the_key():
    fields, at = FIELDS + ', at = "datetime"', datetime(2024, 5, 6, 7, tzinfo=UTC)
    with Cloud(schema(fields=fields, sort='["at"]')) as cloud:
        cloud.store["reading"].put(reading(1, at=at))
        day = fields + ', day = { type = "date", from = "at" }'
        cloud.deploy(schema(fields=day, partition='["site", "day"]', sort='["at"]'))
        with pytest.raises(Unavailable):
            read_all(cloud, site="north", day=at.date())
        cloud.settle()
        assert read_all(cloud, site="north", day=at.date()) == [reading(1, at=at, day=at.date())]


def test_a_changed_rollup_answers_as_it_was_until_the_new_one_is_complete():
    with filled(schema(ROLLUP)) as cloud:
        before, answers, client = len(cloud.stored()), [], cloud.connect()
        cloud.deploy(schema(ROLLUP.replace("sum(level)", "count")))
        cloud.wait(
            lambda: answers.append(client["kinds"].get(kind="rain")["total"]) or not cloud.catalog.jobs
        )
        assert list(dict.fromkeys(answers)) == [sum(range(30)), 30]
        assert len([item for item in cloud.stored() if "~job" not in item["~p"]["S"]]) <= before + 2


def test_a_removed_field_is_swept_only_when_asked_for_by_name():
    without = schema(fields=FIELDS.replace(', level = "int"', ""))
    with filled(schema()) as cloud:
        cloud.deploy(without)
        cloud.settle()
        assert all("level" in item for item in stored_readings(cloud))
        assert cloud.connect().operator.sweepable() == ["reading.level"]
        with pytest.raises(Invalid):
            cloud.connect().operator.sweep("reading.kind")
        cloud.connect().operator.sweep("reading.level")
        again = schema(fields=FIELDS.replace('level = "int"', 'level = "string?"'))
        with pytest.raises(ShardlineError, match="swe"):
            cloud.deploy(again)
        cloud.settle()
        assert not any("level" in item for item in stored_readings(cloud))
        cloud.deploy(again)
        assert read_all(cloud) == [reading(id, None) for id in range(30)]


def test_a_removed_entity_is_swept_only_when_asked_for_by_name():
    other = '[entities.other]\npartition = ["id"]\nfields = { id = "int" }\n'
    with filled(schema(other)) as cloud:
        cloud.store["other"].put({"id": 1})
        cloud.deploy('name = "moves"\n' + other)
        cloud.settle()
        assert len(stored_readings(cloud)) == 30
        cloud.connect().operator.sweep("reading")
        cloud.settle()
        assert not stored_readings(cloud)
        assert cloud.connect()["other"].get(id=1) == {"id": 1}


def test_a_removed_index_leaves_no_keys_behind():
    with filled(schema(INDEX.format("level", 1))) as cloud:
        attribute = cloud.catalog.entities["reading"].paths["by_kind"].partition_attribute
        cloud.deploy(schema())
        cloud.settle()
        assert not any(attribute in item for item in stored_readings(cloud))


def write_units(operation, body):
    """At most: an item's JSON is longer than the item."""
    request = json.loads(body)
    if operation == "BatchWriteItem":
        writes = [write for some in request["RequestItems"].values() for write in some]
    else:
        writes = 2 * request.get("TransactItems", []) or [request] * (operation[:3] in ("Put", "Upd", "Del"))
    return sum(ceil(len(json.dumps(write)) / 1024) for write in writes)


def test_an_idle_move_costs_at_most_two_and_a_half_write_units_an_item(report):
    units = []
    with filled(schema(), 1000) as cloud:
        cloud.meddle = lambda role, operation, body, send: (
            units.append(write_units(operation, body)) or send()
        )
        cloud.deploy(schema("shards = 16"))
        cloud.settle()
    report(f"a move of 1,000 items: {sum(units):,} write units")
    assert 2000 <= sum(units) <= 2500


@pytest.mark.parametrize("aggregate", ["max", "sum"])
def test_check_lists_the_rollups_that_are_rebuilt_when_append_only_is_turned_off(aggregate):
    rollup = ROLLUP.replace("sum", aggregate)
    with filled(schema("append_only = true" + rollup)) as cloud:
        changes = cloud.connect().operator.changes_to(parse_schema(schema(rollup), cloud.stage))
        cloud.deploy(schema(rollup))
        listed = [change.where for change in changes if change.kind.verdict == "backfilled"]
        assert listed == [f"rollups.{name}" for name in cloud.catalog.successors]
        assert bool(listed) == (aggregate == "max")


def test_a_query_that_waits_for_a_move_is_not_told_to_add_an_index():
    with filled(schema(INDEX.format("id", 1))) as cloud:
        cloud.deploy(schema(INDEX.format("level", 1)))
        with pytest.raises(Unavailable, match=r"still being built; see `shardline status`$"):
            read_all(cloud, kind="rain", _sort="level")


def test_a_scan_that_a_move_overtakes_is_unavailable():
    with filled(schema()) as cloud:
        scan = iter(cloud.connect()["reading"].scan())
        next(scan)
        cloud.deploy(schema("shards = 4"))
        cloud.settle()
        with pytest.raises(Unavailable, match="start it again"):
            list(scan)


@pytest.mark.parametrize(
    ("meanwhile", "kind"),
    [
        ({}, Kind.ENTITY_RESTORED),
        ({"head": "tables.count = 3"}, Kind.ENTITY_BEHIND),
        ({"sort": '["-id"]'}, Kind.ENTITY_BEHIND),
    ],
    ids=["nothing", "tables", "collection"],
)
def test_check_says_whether_an_entity_that_is_added_again_moves(meanwhile, kind):
    shared = 'collection = "sites"\n'
    both = shared + '[entities.site]\npartition = ["site"]\nfields = { site = "string" }\n' + shared
    with filled(schema(both)) as cloud:
        cloud.deploy(schema(shared, **meanwhile))
        cloud.settle()
        again = schema(both, **meanwhile)
        [change] = cloud.connect().operator.changes_to(parse_schema(again, cloud.stage))
        cloud.deploy(again)
        assert change.kind is kind
        assert bool(step_of(cloud)) == (kind.verdict == "moved")
