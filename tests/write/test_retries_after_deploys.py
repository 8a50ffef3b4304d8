"""A request is repeated with its idempotency key after the schema has changed."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from shardline import Invalid
from shardline.write import receipts
from tests.moves.small import schema
from tests.support.cloud import Cloud

AT = datetime(2027, 1, 1, 5, tzinfo=UTC)
FIELDS = (
    'site = "string", id = "int", at = "datetime", level = "int", rate = "float", kind = "string", '
    'label = { type = "string", from = "kind" }'
)
PLAIN = schema(fields=FIELDS, sort='["id", "at"]')
DAILY = PLAIN.replace("label =", 'day = { type = "date", from = "at" }, label =')
BY_DAY = DAILY.replace('["site"]', '["site", "day"]')
FOLDED = PLAIN.replace('from = "kind"', 'from = "kind", fold = true')
RENAMED = PLAIN.replace('level = "int"', 'height = { type = "int", was = "level" }')
REMOVED = PLAIN.replace('level = "int", ', "")
SHORT = "[entities", "[tables]\nshort_names = true\n[entities"
DEPLOYS = {
    "widened": (PLAIN, PLAIN.replace('level = "int"', 'level = "decimal"').replace("float", "decimal")),
    "key widened": (PLAIN, PLAIN.replace('id = "int"', 'id = "decimal"')),
    "renamed": (PLAIN, RENAMED),
    "renamed, with short names": (PLAIN, RENAMED.replace(*SHORT)),
    "renamed, from short names": (PLAIN.replace(*SHORT), RENAMED),
    "key renamed": (
        PLAIN,
        PLAIN.replace('"id"', '"n"').replace('id = "int"', 'n = { type = "int", was = "id" }'),
    ),
    "regrouped": (PLAIN, schema(fields=FIELDS, partition='["id"]', sort='["-at", "site"]')),
    "key gains a day": (PLAIN, BY_DAY),
    "key loses its day": (BY_DAY, DAILY),
    "folded": (PLAIN, FOLDED),
    "unfolded": (FOLDED, PLAIN),
    "no longer derived": (PLAIN, PLAIN.replace(', from = "kind"', "")),
    "removed": (PLAIN, REMOVED),
    "removed beside a folded one": (FOLDED, FOLDED.replace('level = "int", ', "")),
    "stricter": (PLAIN, PLAIN.replace('level = "int"', 'level = { type = "int", max = 5 }')),
    "append_only": (PLAIN, PLAIN + "append_only = true"),
}


def key(id):
    return {"site": "north", "id": id, "at": AT}


def item(id):
    return key(id) | {"level": 10, "rate": 0.1, "kind": "Rain"}


def requests(store, level="level", amount=10, label="Rain", **in_key):
    """Each gives ETags."""
    readings, test = store["reading"], {f"{level}__in": [10, amount], "rate__lt": 2.5, "label": label}
    both = [
        {"entity": "reading", "update": key(3) | in_key, "set": {level: amount}, "if": test},
        {"entity": "reading", "put": item(7)},
    ]
    whole = key(5) | {level: amount, "rate": 1.0, "kind": label, "label": label}
    add = {level: amount, "rate": 0.2}
    return [
        lambda: readings.put(whole, idempotency_key="put").etag,
        lambda: readings.create(whole | key(6), idempotency_key="create").etag,
        lambda: readings.update(key(1) | in_key, add=add, if_=test, idempotency_key="add").etag,
        lambda: readings.delete(key(2) | in_key, if_=test, idempotency_key="delete"),
        lambda: store.transact(both, idempotency_key="both"),
    ]


def answers(store, **words):
    return [request() for request in requests(store, **words)]


def deployed(cloud, source):
    cloud.deploy(source)
    cloud.settle()
    return cloud.connect()


@pytest.mark.parametrize(("before", "after"), DEPLOYS.values(), ids=DEPLOYS)
def test_only_the_same_request_gets_the_first_answer(before, after):
    in_key = {"day": AT.date()} if before == BY_DAY else {}
    with Cloud(before) as cloud:
        cloud.store["reading"].put_many(map(item, range(4)))
        first = answers(cloud.store, **in_key)
        store = deployed(cloud, after)
        stored = sorted(store["reading"].scan(), key=str)
        assert answers(store, **in_key) == first
        if "height" in after:
            assert answers(store, level="height") == first
        for other in (*requests(store, amount=11), *requests(store, label="Hail")):
            with pytest.raises(Invalid):
                other()
        assert sorted(store["reading"].scan(), key=str) == stored


def test_requests_that_are_nearly_the_same_are_refused():
    with Cloud(DEPLOYS["widened"][1]) as cloud:
        cloud.store["reading"].put_many(map(item, range(4)))
        answers(cloud.store)
        close = Decimal("10." + "0" * 35 + "1")
        for other in (*requests(cloud.store, amount=close), *requests(cloud.store, label="rain")):
            with pytest.raises(Invalid, match="a different request"):
                other()


def test_a_write_that_a_deploy_ruled_out_is_not_made_under_a_new_key():
    with Cloud(PLAIN) as cloud:
        readings = deployed(cloud, REMOVED)["reading"]
        with pytest.raises(Invalid, match="unknown field 'level'"):
            readings.put(item(1), idempotency_key="new")
        assert readings.get(key(1)) is None


@dataclass
class Reading:
    site: str
    id: int
    at: datetime
    level: int
    rate: float
    kind: str


def test_a_model_is_repeated_after_one_of_its_fields_is_removed():
    with Cloud(PLAIN) as cloud:
        first = cloud.store["reading"].put(Reading(**item(1)), idempotency_key="k")
        assert (
            deployed(cloud, REMOVED)["reading"].put(Reading(**item(1)), idempotency_key="k").etag
            == first.etag
        )


def test_the_first_answer_gets_a_field_that_has_been_derived_since():
    with Cloud(PLAIN) as cloud:
        first = cloud.store["reading"].put(item(1), idempotency_key="k")
        again = deployed(cloud, DAILY)["reading"].put(item(1), idempotency_key="k")
        assert again == first | {"day": date(2027, 1, 1)}


def test_a_receipt_still_has_the_hash_that_earlier_releases_compare(monkeypatch):
    with Cloud(PLAIN) as cloud:
        cloud.store["reading"].put_many(map(item, range(4)))
        first = answers(cloud.store)
        monkeypatch.setattr(receipts, "_GIVEN", "~unknown")
        assert answers(cloud.store) == first
