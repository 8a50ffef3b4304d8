"""A worker changes the catalog, and fails before the next job has its tasks."""

import pytest

from shardline.errors import Unavailable
from shardline.jobs import tasks
from shardline.queue.sqs import queue_at
from shardline.schema.jsontext import to_json
from shardline.table.heat import HotPartition
from tests.faults.faulty import Killed
from tests.moves.small import filled, read_all, schema, step_of, stored_readings


def fail_once(monkeypatch, kind, error):
    send, failed = tasks.send_tasks, []

    def failing(backend, catalog, waits):
        if not failed and any(catalog.jobs[name].kind == kind for name in waits):
            failed.append(kind)
            raise error
        send(backend, catalog, waits)

    monkeypatch.setattr(tasks, "send_tasks", failing)
    return failed


each_error = pytest.mark.parametrize("error", [Unavailable("SQS is down"), Killed()], ids=["fails", "dies"])


@each_error
@pytest.mark.parametrize("kind", ["flip", "sweep"])
def test_a_move_goes_on(kind, error, monkeypatch):
    with filled(schema()) as cloud:
        failed = fail_once(monkeypatch, kind, error)
        cloud.deploy(schema("shards = 4"))
        cloud.settle()
        assert failed and len(stored_readings(cloud)) == len(read_all(cloud)) == 30


@each_error
def test_a_split_goes_on(error, monkeypatch):
    with filled(schema("shards = [1, 4]")) as cloud:
        failed, backend = fail_once(monkeypatch, "copy", error), cloud.store.backend
        layout = backend.lease.current()
        address = layout.encoder("reading").address({"site": "north", "id": 0})
        table = layout.table("reading")
        partition = table.partition_in(address.partition_key)
        hot = HotPartition("reading", table.name, partition, 1, address.sort_key, address.sort_key)
        queue_at(backend, layout.catalog.resources.backfill_queue_url).send([to_json(hot)])
        cloud.wait(lambda: failed)
        cloud.settle()
        assert [one.shards for one in cloud.connect().operator.status().splits] == [4]
        assert step_of(cloud) is None and len(stored_readings(cloud)) == 30
