"""A worker's turn at one task: scan on from the segment's checkpoint, and end the job when all of it is done."""

from contextlib import suppress
from math import ceil

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.catalog.model import Catalog
from shardline.errors import Unavailable
from shardline.format.paths import partition_hash
from shardline.jobs.erasure import EraseItems
from shardline.jobs.erasure_traces import EraseLetters, EraseTotals, EraseTraces
from shardline.jobs.index_backfill import IndexBackfill
from shardline.jobs.move import Copy, Flip, Growth
from shardline.jobs.progress import Checkpoint, Progress
from shardline.jobs.rollup_backfill import RollupBackfill
from shardline.jobs.splitting import heed
from shardline.jobs.step import Step
from shardline.jobs.sweep import AttributeSweep, Sweep
from shardline.jobs.tasks import REMINDER, Task, change_catalog, follow_reminder, job_queue, segments_of
from shardline.jobs.unique_backfill import UniqueBackfill
from shardline.queue.sqs import Received
from shardline.table.backend import Backend
from shardline.table.heat import HotPartition
from shardline.table.tables import Segment

STEPS: dict[str, type[Step]] = {
    "index": IndexBackfill,
    "rollup": RollupBackfill,
    "unique": UniqueBackfill,
    "copy": Copy,
    "flip": Flip,
    "sweep": Sweep,
    "attributes": AttributeSweep,
    "growth": Growth,
    "erase": EraseItems,
    "traces": EraseTraces,
    "totals": EraseTotals,
    "letters": EraseLetters,
}

SMALLEST_PAGE, LARGEST_PAGE = 10, 500  # items
_LONGEST_DELAY_SECONDS = 600
_RENEW_AFTER_RECEIVES = 90  # short of the queue's limit, which is for crashes
_BLOCKERS_RECHECKED = 100


class TaskReport(Struct):
    """What a worker did with one message."""

    job: str
    items: int = 0
    left_out: int = 0  # items that no group of a rollup can hold
    waiting_for: str = ""
    waited: float = 0  # seconds since an unfinished task last advanced
    acknowledge: bool = True
    split: str = ""  # what became of a writer's report of a hot partition


def run_task(backend: Backend, message: Received, deadline: float) -> TaskReport:
    """Starts no new page after `deadline`. Any number may run on one task at once."""
    catalog = backend.lease.current(max_age=0).catalog
    if "partition" in msgspec.json.decode(message.body):
        hot = msgspec.json.decode(message.body, type=HotPartition)
        name = f"{hot.entity} partition {partition_hash(hot.partition)}"
        return TaskReport(name, split=heed(backend, catalog, hot))
    task = msgspec.json.decode(message.body, type=Task)
    if task.job == REMINDER:
        report = TaskReport("reminder")
        if follow_reminder(backend, catalog, task):
            return report
    else:
        worker = _Worker(backend, task, deadline)
        report = worker.report
        if worker.run():
            return report
        since = 0 if worker.advanced else task.waiting_since or message.sent_at / 1e6
        report.waited = since and max(0, backend.now() - since)
        if worker.advanced or message.receive_count >= _RENEW_AFTER_RECEIVES:
            job_queue(backend, catalog).send([msgspec.json.encode(replace(task, waiting_since=since))])
            return report
    if (delay := task.not_before - backend.now()) <= 0:
        delay = catalog.timing.lease * message.receive_count
    job_queue(backend, catalog).hide([(message, ceil(min(delay, _LONGEST_DELAY_SECONDS)))])
    return replace(report, acknowledge=False)


class _Worker:
    def __init__(self, backend: Backend, task: Task, deadline: float) -> None:
        self.report, self.advanced = TaskReport(task.job), False
        self._backend, self._scheduler = backend, backend.scheduler
        self._task, self._deadline = task, deadline
        self._progress = Progress(backend.tables, task.job, task.id)

    def run(self) -> bool:
        """Whether the task is over."""
        segment = self._task.segment
        try:
            over = self._may_start() and (segment is None or self._scan(segment)) and self._finish()
        except Unavailable as error:
            self.report.waiting_for, over = str(error), False
        if self._layout() is None:
            self._progress.clear()
            return True
        return over

    def _layout(self) -> Layout | None:
        """None once the job has ended, or has been dropped or begun anew."""
        layout = self._backend.lease.current()
        return layout if self._is_in(layout.catalog) else None

    def _is_in(self, catalog: Catalog) -> bool:
        job = catalog.jobs.get(self._task.job)
        return job is not None and job.id == self._task.id

    def _step(self, patient: bool = True) -> Step | None:
        if (layout := self._layout()) is None:
            return None
        layout.check_writer()
        return STEPS[layout.catalog.jobs[self._task.job].kind](self._backend, layout, self._task.job, patient)

    def _may_start(self) -> bool:
        if step := self._step():
            if self._backend.now() < self._task.not_before:
                self.report.waiting_for = "writers that still follow the earlier schema"
            elif awaited := step.awaited():
                self.report.waiting_for = ", ".join(awaited)
        return not self.report.waiting_for

    def _scan(self, segment: Segment) -> bool:
        """Whether the segment is done.

        Throttles hit live traffic as hard as the job, so it rests at the first, and starts again with small pages.
        """
        meter, size, rests = self._backend.meter, SMALLEST_PAGE, 0
        point: Checkpoint | None = self._progress.checkpoint(segment)
        while point and not point.done and self._time_left() and (step := self._step(size == SMALLEST_PAGE)):
            throttles = meter.throttles
            reached = self._page(step, segment, point, size)
            point = self._progress.save(segment, reached)
            if reached.trouble or meter.throttles > throttles:
                # A split is what ends the throttles, so its rests do not grow.
                size, rests = SMALLEST_PAGE, min(rests + 1, 1 if step.job.split else 4)
                # Here and not in the queue, where the next segment would take this worker's place.
                self._scheduler.sleep(min(rests * step.layout.catalog.timing.lease / 2, self._time_left()))
            else:
                size, rests = min(LARGEST_PAGE, size * 2), 0
        if point is None:
            self.report.waiting_for, self.advanced = "another worker on the same segment", False
        return point is not None and point.done

    def _page(self, step: Step, segment: Segment, point: Checkpoint, size: int) -> Checkpoint:
        try:
            table, page = step.page(segment, point.start_key, size)
            applied = step.apply(table, page.items)
            for blocker in applied.blockers:
                self._progress.add(blocker)
        except Unavailable as error:
            return replace(point, trouble=str(error))
        except Exception as error:
            with suppress(Unavailable):
                self._progress.save(segment, replace(point, trouble=f"{type(error).__name__}: {error}"[:500]))
            raise
        self.advanced = True
        self.report.items += len(page.items)
        self.report.left_out += applied.left_out
        next_key = page.last_evaluated_key
        items, erased = point.items + len(page.items), point.erased + applied.erased
        return Checkpoint(next_key, items, next_key is None, "", point.stamp, erased)

    def _finish(self) -> bool:
        """False if this worker must look again. While a segment is open, its worker will come here."""
        if (step := self._step()) is None:
            return True
        catalog = step.layout.catalog
        if sum(point.done for point in self._progress.checkpoints()) < len(segments_of(step.job, catalog)):
            return True
        if self._is_blocked(step):
            self.report.waiting_for = "the items that hold it up to be changed or deleted"
            return False
        step.conclude(self._deadline)
        self._scheduler.sleep(catalog.timing.lease / 5)  # a global index trails its table
        change_catalog(self._backend, lambda now: step.ended(now) if self._is_in(now) else now)
        return True

    def _is_blocked(self, step: Step) -> bool:
        """Forgets the items that have been mended."""
        left = 0
        for blocker in self._progress.blockers():
            if left >= _BLOCKERS_RECHECKED or not self._time_left():
                return True
            item = self._backend.tables.get(blocker.address)
            if item and step.apply(blocker.address.table, [item]).blockers:
                left += 1
            else:
                self._progress.drop(blocker)
                self.advanced = True
        return left > 0

    def _time_left(self) -> float:
        return max(0.0, self._deadline - self._scheduler.monotonic())
