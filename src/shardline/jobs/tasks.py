"""The messages of the workers' queue: one for each scan segment of each table."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct, field

from shardline.catalog.model import Catalog, Job
from shardline.catalog.moving import scanned_by
from shardline.errors import Unavailable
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


def start_jobs(backend: Backend, before: Catalog, after: Catalog, names: Iterable[str]) -> None:
    """Each waits for the writers of the earlier catalog, and for Lambda if a stream's filter is changing."""
    old, settle = before.schema, max(before.timing.settle, after.timing.settle)
    streamed = {of for name, of in old.source_by_rollup.items() if before.entities[name].table.ready}
    waits = {}
    for name in names:
        job = after.jobs[name]
        refiltered = job.kind == "rollup" and old.rollups and scanned_by(after, name) not in streamed
        waits[name] = 0 if only_awaits_index(job) else settle + after.timing.refilter * bool(refiltered)
    try:
        send_tasks(backend, after, waits)
    except Unavailable as error:
        raise Unavailable(f"{', '.join(waits)} has not been started ({error}); do the same again") from error


def only_awaits_index(job: Job) -> bool:
    return job.kind == "index" and not job.segments


def change_catalog(backend: Backend, following: Callable[[Catalog], Catalog]) -> tuple[Catalog, Catalog]:
    """And starts the jobs that this begins. Returns before and after.

    They are one if it found nothing to change, which may be because its own first try went through.
    """
    before, after = backend.catalogs.change(following)
    start_jobs(backend, before, after, [n for n, job in after.jobs.items() if job != before.jobs.get(n)])
    return before, after


def restart_jobs(backend: Backend, chosen: Callable[[str, Job], bool]) -> bool:
    """For a caller that may have changed the catalog, and then failed or died before it sent their tasks.

    False if there are no such jobs.
    """
    catalog = backend.lease.current(max_age=0).catalog
    names = [name for name, job in catalog.jobs.items() if chosen(name, job)]
    start_jobs(backend, catalog, catalog, names)
    return bool(names)
