"""The messages of the workers' queue: one for each scan segment of each table."""

from collections.abc import Callable

import msgspec
from msgspec import Struct, field

from shardline.catalog.model import Catalog, Job
from shardline.queue.sqs import Queue, queue_at
from shardline.table.backend import Backend
from shardline.table.tables import Segment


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


def change_catalog(backend: Backend, following: Callable[[Catalog], Catalog]) -> bool:
    """And starts the jobs that this begins, each once no client can still follow the catalog before it.

    False if it found nothing to change, which may be because its own first try went through.
    """
    before, after = backend.catalogs.change(following)
    begun = [name for name, job in after.jobs.items() if job != before.jobs.get(name)]
    send_tasks(backend, after, dict.fromkeys(begun, after.timing.settle))
    return after is not before


def restart_jobs_after(backend: Backend, version: int) -> None:
    """For a worker that may have changed the catalog, and then failed or died before it sent their tasks."""
    catalog = backend.lease.current(max_age=0).catalog
    later = [name for name, job in catalog.jobs.items() if job.id > version and job.kind != "rollup"]
    send_tasks(backend, catalog, dict.fromkeys(later, catalog.timing.settle))
