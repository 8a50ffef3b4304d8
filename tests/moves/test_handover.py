"""A worker or an operator changes the catalog, and fails before the next job has its tasks."""

from contextlib import contextmanager, suppress
from unittest.mock import Mock

import pytest

from shardline.aws.failures import AwsError
from shardline.errors import Unavailable
from shardline.jobs import tasks
from shardline.queue.sqs import Queue, queue_at
from shardline.schema.jsontext import to_json
from shardline.schema.selection import Selection
from shardline.table.catalogs import Catalogs
from shardline.table.heat import HotPartition
from tests.faults.faulty import Killed
from tests.moves.small import FIELDS, ROLLUP, filled, read_all, schema, step_of, stored_readings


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
    "attributes": lambda operator: operator.sweep("reading.note"),
    "rollup": lambda operator: operator.rebuild("kinds"),
    "erase": lambda operator: operator.erase(Selection(entity="reading", conditions=(("id", "0"),))),
}


@contextmanager
def ready_for_commands():
    with filled(schema(GROWING + ROLLUP, f'{FIELDS}, note = "string?"')) as cloud:
        cloud.deploy(schema(GROWING + ROLLUP))
        cloud.settle()
        yield cloud


@pytest.mark.parametrize("error", [Unavailable("SQS is down"), AwsError(400, "AccessDenied", ""), Killed()])
@pytest.mark.parametrize("kind", COMMANDS)
def test_the_job_of_a_command_that_is_cut_off_ends_by_itself(kind, error, monkeypatch):
    with ready_for_commands() as cloud:
        failed = fail_once(monkeypatch, kind, error)
        with suppress(Killed):
            COMMANDS[kind](cloud.connect().operator)
        assert failed and [job.kind for job in cloud.catalog.jobs.values()] == [kind]
        cloud.settle()
        assert not cloud.catalog.jobs and len(read_all(cloud)) == (29 if kind == "erase" else 30)


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_command_that_cannot_reach_the_queue_changes_nothing(kind, monkeypatch):
    with ready_for_commands() as cloud:
        before = cloud.catalog
        monkeypatch.setattr(Queue, "send", Mock(side_effect=Unavailable("SQS is down")))
        with pytest.raises(Unavailable, match="SQS is down"):
            COMMANDS[kind](cloud.connect().operator)
        assert cloud.catalog == before


def test_a_reminder_repeats_no_task_that_was_sent(monkeypatch):
    with ready_for_commands() as cloud:
        monkeypatch.setattr(tasks, "send_tasks", send := Mock(wraps=tasks.send_tasks))
        COMMANDS["rollup"](cloud.connect().operator)
        cloud.settle()
        started = [(name, call.args[1].jobs[name].id) for call in send.mock_calls for name in call.args[2]]
        assert started and len(started) == len(set(started))
        assert not [item for item in cloud.stored() if "~backfill#" in str(item)]


def test_a_reminder_of_a_change_that_was_never_stored_leaves_the_queue(monkeypatch):
    with ready_for_commands() as cloud:
        monkeypatch.setattr(Catalogs, "publish", Mock(side_effect=Killed))
        with pytest.raises(Killed):
            COMMANDS["rollup"](cloud.connect().operator)
        assert cloud.queues.messages["jobs"]
        cloud.settle()
        assert not cloud.queues.messages["jobs"]
