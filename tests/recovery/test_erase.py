"""Erasures on a whole stage, with late messages, lagging streams and failing workers."""

import json
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline import Invalid, ShardlineError, Unavailable
from shardline.catalog import erasures
from shardline.catalog.compile import with_schema
from shardline.catalog.model import Catalog
from shardline.evolve.deploy import Refused
from shardline.format.router import Address
from shardline.queue.sqs import ingest_queue
from shardline.schema.conditions import parse_conditions
from shardline.schema.hashed import HashedCondition
from shardline.schema.parse import parse_schema
from shardline.schema.selection import Selection
from shardline.table.actions import Delete, Put
from tests.faults.faulty import Killed
from tests.support.cloud import Cloud, _streams
from tests.support.desk import DESK
from tests.support.engines import catalog_of
from tests.support.life import (
    ENTITIES,
    FAR,
    GONE,
    LIFE,
    ORGS,
    OTHERS,
    assert_rollups_exact,
    email,
    export,
    fill,
    holding,
    news,
)

TENANT = Selection(GONE)


@pytest.fixture
def cloud():
    with Cloud(LIFE, ingest_workers=1) as cloud:
        fill(cloud.store)
        yield cloud


def send(cloud, message, late=0, queue="in"):
    """`late`: for how many seconds SQS holds it back."""
    body = message if isinstance(message, str) else msgspec.json.encode(message).decode()
    entry = {"body": body, "sent": cloud.clock.time(), "due": cloud.clock.now + late, "received": 0}
    cloud.queues.messages[queue][f"sent {cloud.clock.random.random()}"] = entry


def letters(cloud):
    return [letter["body"] for letter in cloud.queues.messages["dead"].values()]


def traces(cloud, marker):
    return holding(marker, [*cloud.stored(), *letters(cloud), repr(cloud.catalog)])


def erase(cloud, selection):
    cloud.store.operator.erase(selection)
    cloud.settle()


@pytest.mark.parametrize("lag", [0.2, 40])
def test_nothing_of_a_tenant_remains_and_the_others_are_exact(cloud, lag):
    store = cloud.store
    store["user"].update({"org": GONE, "id": "u3"}, add={"score": 1}, idempotency_key="once")
    store["user"].delete(org=GONE, id="u4")
    store["device"].delete(org=GONE, n=4)
    store.operator.split("user", {"org": GONE}, 4)
    for message in (*news(GONE), *news("acme")):
        send(cloud, message)
    mixed = [{"org": org, "id": "late", "email": email(org, 8)} for org in ORGS]
    send(cloud, {"entity": "user", "put": mixed}, queue="dead")  # as SQS moves one
    cloud.settle()
    before, cloud.stream_lag = export(store, ENTITIES, OTHERS), lag
    assert holding(GONE, letters(cloud))
    store["visit"].put({"org": GONE, "n": 88, "email": email(GONE, 88), "until": FAR})
    for late in (5, 30, 60, 400):
        for message in news(GONE):
            send(cloud, message, late)

    erase(cloud, TENANT)
    assert traces(cloud, GONE) == []
    assert export(store, ENTITIES, OTHERS) == before
    assert_rollups_exact(store)
    assert (len(letters(cloud)), store["plan"].scan().count()) == (5, 1)
    assert not [item for item in cloud.stored() if "~e" in item or "~w" in item]

    assert store.operator.redrive().sent >= 2
    send(cloud, {"entity": "user", "put": [{"org": GONE, "id": "anew", "email": "anew"}]})
    cloud.settle()
    assert [user["org"] for user in export(store)["user"] if user["id"] in ("late", "anew")] == list(ORGS)
    store["user"].update({"org": GONE, "id": "u3"}, add={"score": 1}, idempotency_key="once")  # a late retry
    assert store["user"].get(org=GONE, id="u3") is None


def test_conditions_hold_against_late_versions_that_do_not_meet_them(cloud):
    store, marker = cloud.store, "zqada@example.com"
    earlier = {"org": "acme", "email": "zqada@earlier.example"}
    store["user"].create(earlier | {"id": "ada"}, idempotency_key="sign-up")
    send(
        cloud,
        {"entity": "user", "put": [earlier | {"id": "ada"}, {"org": "acme", "id": "b", "email": "b"}]},
        900,
    )
    send(cloud, {"entity": "device", "put": [earlier | {"n": 50, "version": 9}]}, 900)
    send(cloud, {"entity": "user", "put": [earlier | {"id": "ada", "score": "x"}]})
    cloud.sleep(1)
    ada = {"org": "acme", "email": marker}
    store["user"].put(ada | {"id": "ada", "email": marker.upper()})
    store["device"].put(ada | {"n": 50, "version": 1})
    store["visit"].put(visit := ada | {"n": 1000, "until": FAR})
    send(cloud, {"entity": "visit", "put": [visit, visit | {"n": 1001}]}, 900)
    for entity, field in (("user", "folded"), ("device", "email"), ("visit", "email")):
        store.operator.erase(Selection(None, entity, [(field, marker)]))
    cloud.settle()
    assert traces(cloud, "zqada") == []
    assert [len(items) for items in export(store, ENTITIES).values()] == [19, 18, 18]
    assert_rollups_exact(store)
    store["device"].put({"org": "acme", "n": 50, "version": 0, "email": "another"})


def test_what_expired_items_gave_a_rollup_goes_too(cloud):
    store, soon = cloud.store, datetime.fromtimestamp(cloud.clock.time() + 5, UTC)
    store["visit"].put_many(
        {"org": org, "n": 900 + n, "email": "x", "until": soon} for org in ORGS for n in range(2)
    )
    cloud.sleep(10)
    encoder = store.backend.lease.current().encoder("visit")
    store.backend.tables.write(Delete(encoder.address({"org": GONE, "n": 900})))  # as TTL does
    erase(cloud, TENANT)
    assert traces(cloud, GONE) == []
    assert [row["visits"] for row in store["visits"].scan(email="x")] == [2, 2]


def test_it_waits_for_a_move_and_no_move_or_split_starts_under_it(cloud):
    moved = LIFE.replace("shards = [2, 16]", "shards = [4, 16]")
    cloud.deploy(moved)
    name = cloud.store.operator.erase(TENANT)
    assert cloud.store.operator.job_status(name).state == "queued"
    cloud.wait(lambda: list(cloud.catalog.jobs) == [name])
    with pytest.raises(Refused, match=name):
        cloud.deploy(LIFE)
    with pytest.raises(Unavailable, match=name):
        cloud.store.operator.split("user", {"org": "acme"}, 8)
    cloud.settle()
    assert traces(cloud, GONE) == []
    assert len(export(cloud.store)["user"]) == 12
    assert_rollups_exact(cloud.store)


def test_it_reaches_removed_entities_and_the_blockers_of_other_jobs(cloud):
    cloud.store["user"].put({"org": GONE, "id": "long", "email": "x", "score": 1})
    cloud.store["visit"].put({"org": GONE, "n": 99, "email": "x" * 1500, "until": FAR})
    start, end = LIFE.index("[entities.device]"), LIFE.index("[entities.plan]")
    index = 'append_only = true\nindexes.who = { partition = ["org"], sort = ["email"] }'
    cloud.deploy((LIFE[:start] + LIFE[end:]).replace("append_only = true", index))
    cloud.wait(lambda: cloud.store.operator.job_status("visit.who").state == "blocked")
    cloud.sleep(60)
    cloud.queues.messages["jobs"].clear()  # or the backfill would itself forget the item
    assert holding(GONE, [item for item in cloud.stored() if item["~p"]["S"].startswith("~backfill")])
    name = cloud.store.operator.erase(TENANT)
    cloud.wait(lambda: name not in cloud.catalog.jobs)
    assert traces(cloud, GONE) == []
    assert len(holding('"N": "5"', [item for item in cloud.stored() if "version" in item])) == 12


def test_it_outlasts_workers_that_die_and_writers_that_race_it(cloud):
    users, random = cloud.connect("test")["user"], cloud.clock.random

    def meddle(role, operation, body, send):
        if role == "jobs" and operation == "PutItem" and b'"~e"' in body and random.random() < 0.3:
            users.query(org=GONE).update(add={"score": 1})
        reply = send()
        if role in ("jobs", "stream") and random.random() < 0.04:
            raise Killed
        return reply

    cloud.meddle = meddle
    erase(cloud, TENANT)
    assert traces(cloud, GONE) == []
    assert_rollups_exact(cloud.store)


def test_it_is_not_done_until_a_stalled_stream_has_caught_up(cloud):
    cloud.settle()
    until = cloud.clock.now + 400

    def meddle(role, operation, body, send):
        cloud.clock.sleep(max(0, until - cloud.clock.now) * (role == "stream"))
        return send()

    cloud.meddle = meddle
    cloud.store["visit"].put({"org": GONE, "n": 88, "email": email(GONE, 88), "until": FAR})
    name = cloud.store.operator.erase(TENANT)
    cloud.sleep(350)
    assert "the rollups have yet" in cloud.store.operator.job_status(name).trouble
    cloud.wait(lambda: name not in cloud.catalog.jobs)
    assert traces(cloud, GONE) == []
    assert_rollups_exact(cloud.store)


def test_a_tombstone_that_the_stream_passed_by_is_sent_again(cloud):
    cloud.store.operator.erase(Selection(None, "user", [("org", GONE), ("id", "u1")]))
    cloud.store["user"].delete(org=GONE, id="u1")
    record, lost = cloud._record, []
    for table in cloud._tables:
        _streams[table] = lambda table, old, new: (
            lost.append(new) if new and "~e" in new and not lost else record(table, old, new)
        )
    cloud.settle()
    assert lost
    assert not [item for item in cloud.stored() if "~e" in item or "~w" in item]


def test_a_writer_that_holds_an_old_message_learns_of_the_erasure(cloud):
    until = cloud.clock.now + 20

    def meddle(role, operation, body, send):
        if role == "ingest" and operation == "BatchWriteItem" and cloud.clock.now < until:
            raise ConnectionError("down")
        assert not (role == "ingest" and GONE.encode() in body)
        return send()

    cloud.meddle = meddle
    ingest_queue(cloud.store.backend).send([msgspec.json.encode(news(GONE)[2])])
    cloud.sleep(2)
    erase(cloud, TENANT)
    assert traces(cloud, GONE) == []


def test_many_dead_letters_take_several_turns(cloud):
    for n in range(60):
        send(cloud, {"entity": "user", "put": [{"org": ORGS[n % 3], "id": str(n)}]}, queue="dead")
    receive = cloud.queues.ReceiveMessage
    cloud.queues.ReceiveMessage = lambda queue, request: (
        cloud.clock.sleep(25 * (request["QueueUrl"] == "dead" and len(queue) > 40)) or receive(queue, request)
    )
    erase(cloud, TENANT)
    assert (len(letters(cloud)), traces(cloud, GONE)) == (40, [])


def test_the_catalog_holds_a_bounded_number_for_36_days(monkeypatch):
    monkeypatch.setattr(erasures, "MAX_ERASED_VALUES", 2)
    catalog = catalog_of(LIFE)
    for day in (0, 1):
        catalog = msgspec.structs.replace(erasures.with_erasure(catalog, TENANT, 4, day * 86400), jobs={})
    with pytest.raises(ShardlineError, match="try again on 1970-02-07"):
        erasures.with_erasure(catalog, TENANT, 4, 35 * 86400)
    assert len(erasures.with_erasure(catalog, TENANT, 4, 36.5 * 86400).erasures) == 2
    for selection, cause in (
        (Selection(None, "scores"), "is a rollup"),
        (Selection("acme", "plan"), "has no `tenant`"),
        (Selection(None, "user", [("email__gt", "a")]), "no range"),
    ):
        with pytest.raises(Invalid, match=cause):
            erasures.with_erasure(catalog, selection, 4, 0)


TEXTS, NUMBERS = st.text("ab", max_size=3), st.integers(-2, 2) | st.just(100)
TIMES = st.sampled_from([datetime(2024, 1, day, hour, tzinfo=UTC) for day in (1, 2) for hour in (0, 9)])
ORDERED = ["eq", "ne", "lt", "lte", "gt", "gte"]
CASES = st.one_of(
    st.tuples(st.just("subject"), st.sampled_from(["eq", "ne", "prefix", "contains"]), TEXTS, TEXTS),
    st.tuples(st.just("price"), st.sampled_from(ORDERED), NUMBERS, NUMBERS | st.none()),
    st.tuples(st.just("created_at"), st.sampled_from(ORDERED), TIMES | TIMES.map(datetime.date), TIMES),
    st.tuples(st.just("tags"), st.just("contains"), TEXTS, st.lists(TEXTS)),
    st.tuples(st.just("price"), st.just("exists"), st.booleans(), NUMBERS | st.none()),
    st.tuples(
        st.just("details.a"),
        st.sampled_from(["eq", "ne"]),
        TEXTS,
        st.fixed_dictionaries({}, optional={"a": TEXTS}),
    ),
)
TICKET = parse_schema(DESK).entities["ticket"]


@given(CASES)
def test_a_hashed_condition_means_what_the_plain_one_does(case):
    name, op, operand, value = case
    [plain] = parse_conditions(TICKET, [(f"{name}__{op}", operand)])
    field = TICKET.fields[plain.field]
    value = None if value is None else field.type.coerce(value)
    assert HashedCondition.of(field, plain, "salt").holds(field, value, "salt") == plain.holds(value)


@pytest.mark.parametrize("name", ["scores", "old-scores"])
def test_generations_that_the_first_release_left_behind_go_too(name):
    def first(schema, resources):
        return with_schema(Catalog(schema, {}, 1, resources=resources, generations={name: 1}), schema)

    with Cloud(LIFE, first=first) as cloud:
        fill(cloud.store)
        for address in (
            Address(1, f"{name}#0#0#{GONE}#", f"{name}#"),
            Address(0, f"~{name}#0#3#x", f"~{GONE}#x"),
        ):
            cloud.store.backend.tables.write(Put(address, address.item()))
        erase(cloud, TENANT)
        assert traces(cloud, GONE) == []
        assert_rollups_exact(cloud.store)


def test_a_source_s_letters_keep_only_the_records_of_others():
    with Cloud(LIFE + '[sources.signups]\nentity = "user"\nrecord = "users"') as cloud:
        users = [{"org": org, "id": "a", "email": "a", "score": score} for org in ORGS for score in (1, "x")]
        head = {"reason": GONE, "at": "2020-01-01T00:00:00Z", "message_id": "1", "source": "signups"}
        found = {"entity": "user", "record": "users", "positions": [1, 5]}
        send(cloud, head | found | {"body": json.dumps({"users": users})}, queue="dead")
        send(cloud, head | {"body": json.dumps({"people": users[4:]})}, queue="dead")
        erase(cloud, TENANT)
        [letter] = map(json.loads, letters(cloud))
        assert (json.loads(letter["body"]), letter["positions"]) == ({"users": users[:4]}, [1])
        assert traces(cloud, GONE) == []


def test_a_receipt_from_before_the_key_gained_a_derived_field_loses_its_item():
    head = 'name = "life"\n[entities.note]\nsort = ["at"]\n'
    fields = 'fields = { who = "string", at = "datetime"'
    with Cloud(f'{head}partition = ["who"]\n{fields} }}') as cloud:
        cloud.store["note"].put({"who": GONE, "at": "2020-01-01T00:00:00Z"}, idempotency_key="k")
        cloud.deploy(f'{head}partition = ["who", "day"]\n{fields}, day = {{ type = "date", from = "at" }} }}')
        cloud.settle()
        erase(cloud, Selection(None, "note", [("who", GONE)]))
        assert not [item for item in cloud.stored() if GONE in str(item)]


def test_status_says_how_many_erasures_it_leaves_out():
    with Cloud(LIFE) as cloud:
        for number in range(7):
            cloud.store.operator.erase(Selection(f"org{number}"))
        cloud.settle()
        assert list(cloud.store.operator.status().lines())[-1] == "  and 2 more, which --json lists"
