"""The messages of the workers' queue: one for each scan segment of each table."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from shardline.catalog.model import Catalog, Job
from shardline.catalog.moving import scanned_by
from shardline.errors import ShardlineError
from shardline.jobs.progress import Progress
from shardline.queue.sqs import Queue, queue_at
from shardline.table.backend import Backend
from shardline.table.tables import Segment

# In place of a job's name. The task's id is then a version of the catalog, and older workers drop it.
REMINDER = ""
_NEVER_STORED_SECONDS = 900  # the longest that a worker lives


class Task(Struct, frozen=True):
    job: str = field(name="part")
    id: int = field(name="backfill")  # the job's
    segment: Segment | None  # None if there is nothing to scan
    not_before: float  # epoch seconds by which writers of the earlier catalog are done
    waiting_since: float = 0  # epoch seconds, if that was before its message was sent


def segments_of(job: Job, catalog: Catalog) -> list[Segment]:
    tables = range(1 if job.split else catalog.settings.table_count)
    return [Segment(table, number, job.segments) for number in range(job.segments) for table in tables]


def job_queue(backend: Backend, catalog: Catalog) -> Queue:
    return queue_at(backend, catalog.resources.backfill_queue_url)


def send_tasks(backend: Backend, catalog: Catalog, waits: dict[str, float]) -> None:
    """Call once `catalog` is stored: each job's wait, in seconds, counts from now. A repeated task does no harm."""
    tasks = []
    for name, wait in waits.items():
        job, start = catalog.jobs[name], backend.now() + wait
        segments: list[Segment | None] = [*segments_of(job, catalog)]
        tasks += [Task(name, job.id, segment, start) for segment in segments or [None]]
    if tasks:
        job_queue(backend, catalog).send(list(map(msgspec.json.encode, tasks)))


def start_jobs(backend: Backend, before: Catalog, after: Catalog, names: Iterable[str]) -> None:
    """Each waits for the writers of the earlier catalog, and for Lambda if a stream's filter is changing."""
    old, settle = before.schema, max(before.timing.settle, after.timing.settle)
    streamed = {of for name, of in old.source_by_rollup.items() if before.entities[name].table.ready}
    waits = {}
    for name in names:
        job = after.jobs[name]
        refiltered = job.kind == "rollup" and old.rollups and scanned_by(after, name) not in streamed
        waits[name] = 0 if only_awaits_index(job) else settle + after.timing.refilter * bool(refiltered)
    send_tasks(backend, after, waits)


def only_awaits_index(job: Job) -> bool:
    return job.kind == "index" and not job.segments


def change_catalog(backend: Backend, following: Callable[[Catalog], Catalog]) -> Catalog:
    """And starts the jobs that this begins. A reminder goes first, so they start even if the caller gets no further."""

    def reminded(before: Catalog) -> Catalog:
        after, version = following(before), before.version + 1
        if _begun_by(version, after):
            reminder = Task(REMINDER, version, None, backend.now() + before.timing.lease)
            job_queue(backend, before).send([msgspec.json.encode(reminder)])
        return after

    before, after = backend.catalogs.change(reminded)
    begun = _begun_by(before.version + 1, after)
    with suppress(ShardlineError):  # the change is stored, and the reminder sees to the rest
        start_jobs(backend, before, after, begun)
        for name in begun:
            Progress(backend.tables, name, after.version).note_started()
    return after


def follow_reminder(backend: Backend, catalog: Catalog, reminder: Task) -> bool:
    """Starts those jobs of its version whose tasks may not all have been sent. False if it must look again."""
    overdue = backend.now() - reminder.not_before
    if catalog.version < reminder.id:
        return overdue > _NEVER_STORED_SECONDS
    begun = _begun_by(reminder.id, catalog)
    left = [name for name in begun if not Progress(backend.tables, name, reminder.id).was_started()]
    if left and overdue < 0:
        return False
    start_jobs(backend, catalog, catalog, left)
    return True


def _begun_by(version: int, catalog: Catalog) -> list[str]:
    return [name for name, job in catalog.jobs.items() if job.id == version]
