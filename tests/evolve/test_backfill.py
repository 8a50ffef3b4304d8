"""Backfills through the worker's handler: crashes, old writers, throttles and items that don't fit."""

import json
import time
from collections import Counter
from datetime import date

import pytest

from shardline import Invalid, Unavailable, names
from shardline.aws.transport import Reply
from shardline.catalog.model import Timing
from shardline.format.answers import raw_page
from shardline.jobs.runner import SMALLEST_PAGE
from shardline.table.tables import Segment
from tests.evolve.cases import BASE, BY_DAY, BY_NOTE, DAILY, SPEND, add, edit, order
from tests.evolve.harness import by_id

INDEXED = add("indexes", BY_DAY)
DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
THROTTLE = Reply(400, b'{"__type": "ProvisionedThroughputExceededException"}')


class Killed(BaseException):
    pass


def indexed(stage):
    return by_id(stage["order"].query(day__in=DAYS))


def failing_after(count, operation_to_count, failure):
    calls = Counter()

    def meddle(operation, request, send):
        calls[operation] += 1
        if calls[operation_to_count] > count:
            raise failure
        return send()

    return meddle


def scanned(stage, task):
    backend, segment = stage.store.backend, Segment(**json.loads(task.body)["segment"])
    return backend.tables.scan(segment, [backend.lease.current().table("order").prefixes], raw_page).items


def recording(calls):
    return lambda operation, request, send: calls.append((operation, request)) or send()


def test_a_new_index_answers_503_until_its_last_segment_is_done(new_stage):
    stage = new_stage(orders=60)
    stage.deploy(INDEXED)
    time.sleep(0.1)
    for number, task in enumerate(tasks := stage.tasks()):
        with pytest.raises(Unavailable) as refusal:
            indexed(stage)
        assert refusal.value.retry_after > 0
        assert stage["order"].count(customer="c1") == 15
        [progress] = stage.store.operator.status().backfills
        assert (progress.segments_done, progress.segments) == (number, len(tasks))
        assert stage.work(task)
    assert indexed(stage) == list(map(order, range(60)))
    assert stage.stored("~backfill") == []


def test_it_changes_no_etag_and_brings_back_nothing_deleted(stage):
    stage["order"].delete(customer="c0", id=0)
    etag = stage["order"].get(customer="c1", id=1).etag
    stage.deploy(INDEXED)
    stage.finish()
    assert stage["order"].get(customer="c1", id=1).etag == etag
    assert indexed(stage) == list(map(order, range(1, 12)))


def test_a_write_between_the_scan_and_the_update_wins(stage):
    def meddle(operation, request, send):
        reply = send()
        for item in json.loads(bytes(reply.body))["Items"] if operation == "Scan" else ():
            key = {"customer": item["customer"]["S"], "id": int(item["id"]["N"])}
            if key["id"] % 2:
                stage["order"].update(key, set={"placed": "2024-05-05T00:00:00Z"})
            else:
                stage["order"].delete(key)
        return reply

    stage.deploy(INDEXED)
    stage.meddle = meddle
    stage.finish()
    assert indexed(stage) == []
    assert [item["id"] for item in by_id(stage["order"].query(day="2024-05-05"))] == [1, 3, 5, 7, 9, 11]


def test_it_waits_for_a_writer_that_is_still_on_the_old_schema(new_stage):
    stage = new_stage(timing=Timing(lease=0.2, settle=1.0, refilter=0))
    old = stage.connect()
    layout = old.backend.lease.current()
    old.backend.lease.current = lambda *_, **__: layout
    stage.deploy(INDEXED)
    calls = []
    stage.meddle = recording(calls)
    for task in stage.tasks():
        assert not stage.work(task)
        stage.queue.hide([(task, 0)])
    assert "Scan" not in dict(calls)
    old["order"].put_many(map(order, range(20)))
    stage.finish()
    assert indexed(stage) == list(map(order, range(20)))


@pytest.mark.parametrize(
    "source, write", [(INDEXED, "UpdateItem"), (add("end", DAILY), "TransactWriteItems")]
)
def test_a_killed_worker_is_followed_from_its_checkpoint(new_stage, source, write):
    stage = new_stage(orders=400)
    stage.deploy(source)
    time.sleep(0.1)
    # A partition key's items share a segment, so some segments are empty.
    task, *others = sorted(stage.tasks(), key=lambda task: -len(scanned(stage, task)))
    stage.meddle = failing_after(SMALLEST_PAGE + 3 if write == "UpdateItem" else 1, write, Killed)
    with pytest.raises(Killed):
        stage.work(task)
    stage.meddle = recording(calls := [])
    stage.queue.hide([(other, 0) for other in others])
    assert stage.work(task)
    assert "ExclusiveStartKey" in next(request for operation, request in calls if operation == "Scan")
    stage.finish()
    if source is INDEXED:
        assert indexed(stage) == list(map(order, range(400)))
    else:
        assert [(row["day"].day, row["n"]) for row in stage["daily"].query()] == [
            (1, 134),
            (2, 133),
            (3, 133),
        ]


def test_a_worker_that_runs_out_of_time_queues_the_rest(new_stage):
    stage = new_stage(orders=200)
    stage.deploy(INDEXED)
    stage.meddle = lambda operation, request, send: time.sleep(0.1 * (operation == "Scan")) or send()
    stage.work_once(seconds=0.1)
    [progress] = stage.store.operator.status().backfills
    assert progress.state == "scanning" and 0 < progress.items < 200
    stage.meddle = recording([])
    stage.finish()
    assert indexed(stage) == list(map(order, range(200)))


def test_tasks_that_come_twice_count_nothing_twice(stage):
    stage.deploy(add("end", DAILY))
    stage.deploy(add("end", DAILY) + "# and again")
    stage.finish()
    assert [row["n"] for row in stage["daily"].query()] == [4, 4, 4]


def test_a_throttle_makes_it_rest_and_start_again_slowly(new_stage):
    stage = new_stage(edit("count = 2", "count = 1"), orders=400)
    stage.deploy(edit("count = 2", "count = 1", INDEXED))
    limits = []

    def meddle(operation, request, send):
        if operation == "Scan":
            limits.append(request["Limit"])
        if operation == "UpdateItem" and len(limits) == 3 and not throttled:
            throttled.append(True)
            return THROTTLE
        return send()

    throttled, stage.meddle = [], meddle
    stage.finish()
    assert limits[:5] == [SMALLEST_PAGE * times for times in (1, 2, 4, 1, 2)]
    assert indexed(stage) == list(map(order, range(400)))


def test_a_fault_shows_in_the_status(stage):
    stage.deploy(INDEXED)
    stage.meddle = lambda operation, request, send: (
        Reply(400, b'{"__type": "AccessDeniedException"}') if operation == "Scan" else send()
    )
    with pytest.raises(Exception, match="AccessDenied"):
        stage.work_once()
    assert "held up: AwsError: AccessDeniedException" in "\n".join(stage.store.operator.status().lines())


@pytest.mark.parametrize("mend", ["patch", "delete"])
def test_an_item_too_long_for_the_key_blocks_the_index_until_it_is_mended(stage, mend):
    key = {"customer": "c1", "id": 1}
    stage["order"].update(key, set={"note": "x" * 3000})
    stage.deploy(add("indexes", BY_NOTE))
    stage.work_once()
    stage.work_once()
    report = "\n".join(stage.store.operator.status().lines())
    assert "blocked" in report and '{"customer":"c1","id":1}: note: too long' in report
    with pytest.raises(Unavailable):
        stage["order"].count(note="gift")
    if mend == "patch":
        stage["order"].update(key, set={"note": "gift"})
    else:
        stage["order"].delete(key)
    stage.finish()
    assert stage["order"].count(note="gift") == 6 + (mend == "patch")


def test_an_item_with_no_room_for_the_keys_blocks_the_index(new_stage):
    source = edit('by_total = { local = true, sort = ["total"] }\n')
    stage = new_stage(source)
    stage["order"].put(order(3) | {"note": "x" * 409_225})
    stage.deploy(add("indexes", BY_DAY.replace('["total"]', '["placed", "total", "customer"]'), source))
    stage.work_once()
    [progress] = stage.store.operator.status().backfills
    assert (progress.state, list(progress.blockers)) == ("blocked", ['{"customer":"c3","id":3}'])


def test_an_index_that_is_removed_and_added_again_has_no_stale_entries(new_stage):
    keeper = edit(
        'fields = { word = "string" }', 'fields = { word = "string" }\nindexes.by_day = { partition = [] }'
    )
    stage = new_stage(add("indexes", 'by_day = { partition = ["note"], sort = ["total"] }', keeper))
    stage["order"].update({"customer": "c2", "id": 2}, set={"note": "Oslo"})
    stage["order"].update({"customer": "c0", "id": 0}, set={"note": "Oslo"})  # it has no city
    stage.deploy(keeper)
    stage["order"].delete(customer="c0", id=4)
    stage["order"].update({"customer": "c3", "id": 7}, set={"city": "Rome"})
    stage.deploy(add("indexes", 'by_day = { partition = ["city"], sort = ["placed"] }', keeper))
    stage.finish()
    found = stage["order"].query(city="Oslo", _sort="placed")
    assert found.explain()["index"] == "by_day"
    assert [item["id"] for item in by_id(found)] == [1, 10]


def test_a_cursor_from_a_removed_index_does_not_resume_in_its_successor(new_stage):
    stage = new_stage(INDEXED)
    cursor = stage["order"].query(day=DAYS[0], _limit=1).page().cursor
    stage.deploy(BASE)
    stage.deploy(INDEXED.replace('sort = ["total"], shards', 'sort = ["placed"], shards'))
    stage.finish()
    with pytest.raises(Invalid, match="start again"):
        stage["order"].query(day=DAYS[0], _cursor=cursor).page()


def test_a_long_read_fails_rather_than_go_on_in_an_index_that_writers_have_left(new_stage):
    shared = 'by_city = { partition = [], sort = ["city"], include = ["total"] }'
    stage = new_stage(source := edit('by_city = { partition = ["city"], include = ["total"] }', shared))
    stage["depot"].put({"id": "a", "city": "Oslo", "total": 1})
    rows = stage.connect()["depot"].query().runs()
    stage.deploy(edit(f"indexes.{shared}\n", "", source))
    stage["depot"].put({"id": "a", "city": "Oslo", "total": 2})
    with pytest.raises(Unavailable, match="start it again"):
        list(rows)


def test_a_rollup_that_exists_can_gain_an_index(stage):
    stage.deploy(source := add("end", DAILY))
    stage.finish()
    stage.deploy(edit(DAILY, DAILY + '\nindexes.best = { partition = [], sort = ["top"] }', source))
    assert stage["daily"].count() == 3
    stage.finish()
    assert [row["top"] for row in stage["daily"].query(_sort="-top")] == [77, 70, 63]


def test_a_rebuild_corrects_a_rollup_and_its_indexes(new_stage):
    stage = new_stage(edit(SPEND, SPEND + 'indexes.most = { partition = [], sort = ["orders"] }\n'))
    for last in (12, 13):  # no stream is read here, so the rollup misses every write
        before = list(stage["spend"].query())
        stage["order"].put_many(map(order, range(last)))
        stage.store.operator.rebuild("spend")
        assert list(stage["spend"].query()) == before
        stage.finish()
    assert [row["orders"] for row in stage["spend"].query(_sort="-orders")] == [4, 3, 3, 3]


@pytest.mark.parametrize("had_totals", [False, True])
def test_an_index_that_a_rollup_gains_while_it_is_rebuilt_is_whole(new_stage, had_totals):
    stage = new_stage()
    stage.store.operator.rebuild("spend")
    if had_totals:
        stage.finish()
        stage.store.operator.rebuild("spend")
    time.sleep(0.1)
    *first, last = [task for batch in iter(stage.tasks, []) for task in batch]
    assert all(map(stage.work, first))
    stage.queue.delete([*first, last])
    stage.deploy(edit(SPEND, SPEND + 'indexes.most = { partition = [], sort = ["orders"] }\n'))
    time.sleep(0.1)
    tasks = [task for batch in iter(stage.tasks, []) for task in batch]
    for task in sorted(tasks, key=lambda task: "spend.most" not in task.body):
        stage.work(task)
        stage.queue.hide([(task, 0)])
    stage.finish()
    assert [row["orders"] for row in stage["spend"].query(_sort="-orders")] == [3, 3, 3, 3]


def test_a_rollup_of_a_new_source_waits_for_the_streams_filter(new_stage):
    stage = new_stage(timing=Timing(lease=0.02, settle=0.05, refilter=60))
    stage.deploy(
        add("end", DAILY + '\n[rollups.depots]\nof = "depot"\npartition = ["city"]\nvalues = { n = "count" }')
    )
    stage.work_once()
    assert stage.building == ("depots",)
    assert stage["daily"].get(day=date(2024, 1, 1))["n"] == 4


def test_bookkeeping_stays_out_of_every_index(stage):
    stage.deploy(INDEXED)
    time.sleep(0.1)
    stage.work(stage.tasks()[0])
    [checkpoint] = stage.stored("~backfill")
    assert checkpoint.keys() == {names.PARTITION_KEY, names.SORT_KEY, names.STAMP, "~v"}
