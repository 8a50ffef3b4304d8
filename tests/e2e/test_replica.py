"""On the local stack, a consumer that keeps each item's greatest revision ends equal to the table."""

import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Lock, Thread

import pytest

from shardline import Change, NotFound
from tests.feed.bus import replica

PARTS = """
name = "parts"
[entities.part]
partition = ["bin"]
sort = ["id"]
publish = true
fields = { bin = "int", id = "int", n = "int" }
"""
INDEXED = PARTS + 'indexes.by_n = { partition = ["bin"], sort = ["n"] }\n'
MOVED = INDEXED + "shards = 4\n[tables]\ncount = 2\n"
WRITES, WRITERS = 10_000, 3
ONE_IN = {"throttled call": 11, "failed entry": 37, "lost answer": 13}
EVENTS_BETWEEN_FAILED_BATCHES = 400


class FailingBus(ThreadingHTTPServer):
    """Stands between the feed function and the emulator's EventBridge."""

    def __init__(self, service):
        super().__init__(("127.0.0.1", 0), PutEvents)
        self.service, self.faults, self._chances, self._lock = service, Counter(), Counter(), Lock()
        self._events, self._taken, self._next_refusal = service.client("events"), set(), 1
        functions = service.client("lambda").list_functions()["Functions"]
        (self.function,) = (one["FunctionName"] for one in functions if ".feed." in one["Handler"])

    def attach(self):
        """Again after each deploy, which may put the function's settings back."""
        functions = self.service.client("lambda")
        known = functions.get_function_configuration(FunctionName=self.function)["Environment"]["Variables"]
        variables = known | {"AWS_ENDPOINT_URL_EVENTS": f"http://127.0.0.1:{self.server_port}"}
        functions.update_function_configuration(
            FunctionName=self.function, Environment={"Variables": variables}
        )

    def fail_batch(self):
        with self._lock:
            self._next_refusal = 0

    def answer(self, entries):
        if self._fails("throttled call"):
            return 400, {"__type": "ThrottlingException"}
        failed = [self._fails("failed entry") for _ in entries]
        passed = [entry for entry, fails in zip(entries, failed, strict=True) if not fails]
        results = iter(self._events.put_events(Entries=passed)["Entries"] if passed else ())
        with self._lock:
            self._taken.update(entry["Detail"] for entry in passed)
            if len(self._taken) >= self._next_refusal:  # the function gives up, with a part of its batch sent
                self._next_refusal = len(self._taken) + EVENTS_BETWEEN_FAILED_BATCHES
                self.faults["failed batch"] += 1
                return 400, {"__type": "ResourceNotFoundException"}
        if self._fails("lost answer"):
            return 500, {"__type": "InternalException"}
        return 200, {
            "Entries": [{"ErrorCode": "InternalFailure"} if one else next(results) for one in failed]
        }

    def _fails(self, fault):
        with self._lock:
            self._chances[fault] += 1
            self.faults[fault] += (fails := self._chances[fault] % ONE_IN[fault] == 0)
        return fails


class PutEvents(BaseHTTPRequestHandler):
    def do_POST(self):
        entries = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["Entries"]
        status, answer = self.server.answer(entries)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def failing_bus(service):
    with FailingBus(service) as bus:
        Thread(target=bus.serve_forever, daemon=True).start()
        try:
            bus.attach()
            yield bus
        finally:
            bus.shutdown()


class Writers:
    """They meet on a few keys at a time and move on, so every stage of the run leaves items as they will end."""

    def __init__(self, service):
        self.service, self.done, self.stop, self._numbers = service, [], Event(), count()
        self.put = set()  # the id and `n` of each put that is sure to have been stored

    def run(self, seed):
        dice = random.Random(seed)
        with self.service.connect() as store:
            while not self.stop.wait(0.02):
                kind = dice.choice(["put", "add", "add", "delete", "transact", "put_many", "ingest", "http"])
                n = next(self._numbers)
                ids = dice.sample(
                    range(n // 3, n // 3 + 30), 3 if kind in ("transact", "put_many", "ingest") else 1
                )
                with suppress(NotFound):
                    self._write(store, kind, [{"bin": id % 7, "id": id} for id in ids], n)
                    self.done += [kind] * len(ids)
                    if kind in ("put", "put_many", "transact", "http"):
                        self.put.add((ids[-1], n))

    def _write(self, store, kind, keys, n):
        parts, items = store["part"], [key | {"n": n} for key in keys]
        match kind:
            case "put":
                parts.put(items[0])
            case "add":
                parts.update(keys[0], add={"n": 1})
            case "delete":
                parts.delete(keys[0])
            case "transact":
                puts = [{"entity": "part", "put": item} for item in items[1:]]
                store.transact([{"entity": "part", "delete": keys[0]}, *puts])
            case "put_many":
                parts.put_many(items)
            case "ingest":
                store.ingest({"entity": "part", "put": items})
            case "http":
                answer = self.service.http(
                    "PUT", "/v1/part/item?bin={bin}&id={id}".format(**keys[0]), items[0]
                )
                assert answer.status < 300, answer.body


def subscribe(service):
    """The URL of a queue that an ordinary rule fills."""
    events, sqs, bus = service.client("events"), service.sqs, {"EventBusName": service.event_bus}
    url = sqs.create_queue(QueueName="replica")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    events.put_rule(Name="replica", EventPattern='{"source": ["shardline.parts"]}', **bus)
    events.put_targets(Rule="replica", Targets=[{"Id": "queue", "Arn": arn}], **bus)
    return url


def changes_in(sqs, url):
    while messages := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
        receipts = [{"Id": one["MessageId"], "ReceiptHandle": one["ReceiptHandle"]} for one in messages]
        sqs.delete_message_batch(QueueUrl=url, Entries=receipts)
        yield from (Change.from_event(one["Body"]) for one in messages)


def redeliver_oldest_batch(service, function):
    """As the manual has a saved batch sent: long after its time."""
    streams = service.client("dynamodbstreams")
    arn = service.client("dynamodb").describe_table(TableName=service.tables[0])["Table"]["LatestStreamArn"]
    shard = streams.describe_stream(StreamArn=arn)["StreamDescription"]["Shards"][0]["ShardId"]
    start = streams.get_shard_iterator(StreamArn=arn, ShardId=shard, ShardIteratorType="TRIM_HORIZON")
    records = streams.get_records(ShardIterator=start["ShardIterator"], Limit=300)["Records"]
    payload = json.dumps({"Records": records}, default=lambda moment: moment.timestamp())
    answer = service.client("lambda").invoke(FunctionName=function, Payload=payload)
    return "FunctionError" not in answer


def stored_parts(service):
    scan = service.client("dynamodb").get_paginator("scan").paginate
    items = (item for table in service.tables for page in scan(TableName=table) for item in page["Items"])
    return [{name: int(item[name]["N"]) for name in ("bin", "id", "n")} for item in items if "n" in item]


@pytest.mark.long
def test_through_10_000_writes_failing_events_repeated_batches_a_backfill_and_a_move(start_service, report):
    service = start_service(PARTS)
    url, writers, store = subscribe(service), Writers(service), service.connect()
    with store, failing_bus(service) as bus, ThreadPoolExecutor(WRITERS) as threads:
        running = [threads.submit(writers.run, seed) for seed in range(WRITERS)]

        def wait(until):
            deadline = time.monotonic() + 300
            while not until():
                assert time.monotonic() < deadline
                for writer in filter(lambda writer: writer.done(), running):
                    writer.result()
                time.sleep(0.2)

        try:
            wait(lambda: len(writers.done) >= WRITES // 10)
            for source, job in ((INDEXED, "index"), (MOVED, "copy")):
                service.change_schema(source)
                bus.attach()
                faults, writes = bus.faults.copy(), len(writers.done)
                bus.fail_batch()
                assert job in [one.kind for one in store.operator.status().backfills]
                wait(lambda: not store.operator.status().backfills)
                assert set(bus.faults - faults) == {*ONE_IN, "failed batch"}, (
                    f"some faults missed the {job} job"
                )
                report(f"{len(writers.done) - writes:,} writes during the {job} job")
            wait(lambda: len(writers.done) >= WRITES)
        finally:
            writers.stop.set()
        for writer in running:
            writer.result()
        service.drain(120)
        failed_batches = service.emulator.log.read_text().count("failed processing DynamoDB stream batch")
        assert failed_batches >= 10
        changes = list(changes_in(service.sqs, url))
        assert any(redeliver_oldest_batch(service, bus.function) for _ in range(2))
        late = list(changes_in(service.sqs, url))

    distinct = {(change.key["id"], change.revision): change for change in changes}
    assert len(late) > 100 and all(distinct[one.key["id"], one.revision] == one for one in changes + late)
    assert len(changes) > len(distinct)
    assert writers.put <= {(change.new["id"], change.new["n"]) for change in changes if change.new}
    assert len({change.revision.split(".")[1] for change in changes}) == 2, "both sides of the move sent some"
    kept, stored = (
        sorted(items, key=lambda item: item["id"])
        for items in (replica(changes + late), stored_parts(service))
    )
    assert kept == stored
    # No change is missing, not even one that a later one hides.
    latest = defaultdict(lambda: None)
    for (id, _), change in sorted(distinct.items()):
        assert change.old == latest[id], change
        latest[id] = change.new
    report(
        f"{len(writers.done):,} writes, {len(stored):,} items, {len(distinct):,} changes in {len(changes + late):,} "
        f"events; {failed_batches} stream batches retried; faults: {dict(bus.faults)}"
    )
