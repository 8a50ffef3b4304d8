"""While a key moves to decimal, it takes only the numbers that both sides hold exactly."""

from decimal import Decimal

import pytest

from shardline import Incomplete, Invalid, Unavailable
from tests.moves.small import FIELDS, KEY, ROLLUP, filled, read_all, reading, schema, step_of
from tests.support.cloud import Cloud

INDEX = 'indexes.by_level = { partition = ["kind"], sort = ["level"] }'
COUNT = '\n[rollups.kinds]\nof = "reading"\npartition = ["kind"]\nvalues = { items = "count" }'
CLOSE = [Decimal("0.10000000000000000001"), Decimal("0.10000000000000000002")]


def typed(kind):
    return schema(INDEX + COUNT, FIELDS.replace('"int"', f'"{kind}"'))


@pytest.mark.parametrize("step", ["mirror", "flip"])
@pytest.mark.parametrize("kind", ["int", "float"])
@pytest.mark.parametrize("field", ["id", "level"])
def test_a_number_that_the_old_type_would_round_waits_for_the_move(step, kind, field):
    records = [reading(50 + n) | {field: number} for n, number in enumerate(CLOSE)]
    with filled(typed(kind), 3) as cloud:
        cloud.deploy(typed("decimal"))
        cloud.wait(lambda: step_of(cloud) == step)
        readings = cloud.connect()["reading"]
        with pytest.raises(Unavailable, match="must wait"):
            readings.put(records[0])
        readings.put(reading(Decimal(7), Decimal("7.0")))
        cloud.settle()
        assert len(read_all(cloud)) == 4
        cloud.connect()["reading"].put_many(records)
        assert [item for item in read_all(cloud) if item[field] in CLOSE] == records
        cloud.settle()
        assert cloud.connect()["kinds"].get(kind="rain")["items"] == 6


@pytest.mark.parametrize("kind", ["int", "float"])
def test_a_batch_is_told_why_and_no_read_finds_a_neighbour(kind):
    with filled(typed(kind), 3) as cloud:
        cloud.deploy(typed("decimal"))
        readings, almost_one = cloud.connect()["reading"], Decimal("1.00000000000000000001")
        with pytest.raises(Incomplete, match=r"1 record written; 2 rejected.*move to decimal"):
            readings.put_many([reading(9), *map(reading, CLOSE)])
        with pytest.raises(Unavailable):
            readings.get(site="north", id=almost_one)
        with pytest.raises(Unavailable):
            readings.count(site="north", id=almost_one)


def test_a_sum_is_exact_or_waits():
    with filled(typed("float"), 0) as cloud:
        cloud.store["reading"].put(reading(0, 0.1))
        cloud.deploy(typed("decimal"))
        readings, key = cloud.connect()["reading"], {"site": "north", "id": 0}
        readings.update(key, add={"level": Decimal("0.2")})
        with pytest.raises(Unavailable, match="must wait"):
            readings.update(key, add={"level": 1e-30})
        cloud.settle()
        assert read_all(cloud) == [reading(0, Decimal("0.3"))]


@pytest.mark.parametrize("step", ["mirror", "flip"])
def test_a_float_rounds_again_once_the_move_is_undone(step):
    with filled(typed("float"), 0) as cloud:
        cloud.deploy(typed("decimal"))
        cloud.wait(lambda: step_of(cloud) == step)
        cloud.deploy(typed("float"))
        cloud.settle()
        assert cloud.connect()["reading"].put(reading(CLOSE[0]))["id"] == 0.1


def test_the_earlier_name_of_a_field_works_while_it_is_widened():
    fields = FIELDS.replace('level = "int"', 'depth = { type = "decimal", was = "level" }')
    with filled(schema(INDEX), 0) as cloud:
        cloud.deploy(schema(INDEX.replace('"level"', '"depth"'), fields))
        assert step_of(cloud) == "mirror"
        assert cloud.connect()["reading"].put(reading(1, 5))["depth"] == 5


def test_a_derived_field_that_a_rollup_sums_can_be_widened():
    def source(kind):
        fields = FIELDS.replace(
            'level = "int"', f'more = "json", level = {{ type = "{kind}", from = "more.x" }}'
        )
        return schema(INDEX + ROLLUP, fields)

    with Cloud(source("float")) as cloud:
        key = {"site": "north", "kind": "rain"}
        cloud.store["reading"].put(key | {"id": 0, "more": {"x": 0.5}})
        cloud.deploy(source("decimal"))
        cloud.settle()
        cloud.connect()["reading"].put(key | {"id": 1, "more": {"x": CLOSE[0]}})
        cloud.settle()
        assert cloud.connect()["kinds"].get(kind="rain")["total"] == Decimal("0.5") + CLOSE[0]


@pytest.mark.parametrize(
    "write",
    [
        lambda readings, number: readings.put(reading(0, number), idempotency_key="k"),
        lambda readings, number: readings.update(KEY, add={"level": number}, idempotency_key="k"),
        lambda readings, number: readings.delete(KEY, if_={"level__lt": number}, idempotency_key="k"),
    ],
    ids=["put", "add", "condition"],
)
def test_a_retry_is_known_although_a_float_had_rounded_its_number(write):
    with filled(schema(fields=FIELDS.replace('level = "int"', 'level = "float"')), 1) as cloud:
        write(cloud.store["reading"], CLOSE[0])
        cloud.deploy(schema(fields=FIELDS.replace('level = "int"', 'level = "decimal"')))
        before = read_all(cloud)
        write(cloud.connect()["reading"], CLOSE[0])
        assert read_all(cloud) == before
        with pytest.raises(Invalid, match="different request"):
            write(cloud.connect()["reading"], CLOSE[1])
