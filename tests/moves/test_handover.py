"""A worker or an operator changes the catalog, and fails before the next job has its tasks."""

import pytest

from shardline.errors import Unavailable
from shardline.jobs import tasks
from shardline.queue.sqs import queue_at
from shardline.schema.jsontext import to_json
from shardline.schema.selection import Selection
from shardline.table.heat import HotPartition
from tests.faults.faulty import Killed
from tests.moves.small import FIELDS, filled, read_all, schema, step_of, stored_readings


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


GROWING = 'shards = [1, 4]\nindexes.by_kind = { partition = ["kind"], shards = [1, 4] }'
COMMANDS = {
    "copy": lambda operator: operator.split("reading", {"site": "north"}, 4),
    "growth": lambda operator: operator.split("reading", {"kind": "rain"}, 4, "by_kind"),
    "attributes": lambda operator: operator.sweep("reading.level"),
    "erase": lambda operator: operator.erase(Selection(entity="reading", conditions=(("id", "0"),))),
}


@each_error
@pytest.mark.parametrize("kind", COMMANDS)
def test_a_command_that_is_given_again_starts_its_job(kind, error, monkeypatch):
    with filled(schema(GROWING)) as cloud:
        cloud.deploy(schema(GROWING, FIELDS.removesuffix(', level = "int"')))
        cloud.settle()
        fail_once(monkeypatch, kind, error)
        with pytest.raises(type(error), match="do the same again" if type(error) is Unavailable else None):
            COMMANDS[kind](cloud.connect().operator)
        assert [job.kind for job in cloud.catalog.jobs.values()] == [kind]
        COMMANDS[kind](cloud.connect().operator)
        cloud.settle()
        assert not cloud.catalog.jobs and len(read_all(cloud)) == (29 if kind == "erase" else 30)


def test_another_split_is_not_taken_for_the_one_under_way():
    with filled(schema(GROWING)) as cloud:
        operator = cloud.connect().operator
        operator.split("reading", {"site": "north"}, 2)
        for site, shards in (("north", 4), ("south", 2)):
            with pytest.raises(Unavailable, match="must end first"):
                operator.split("reading", {"site": site}, shards)
