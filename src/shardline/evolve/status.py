"""How a stage is doing: its queue, its dead letters and its jobs."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct, field

from shardline.catalog.erasures import ERASURE_STEPS
from shardline.catalog.layout import Layout
from shardline.catalog.model import Catalog, qualified
from shardline.catalog.moving import MOVE
from shardline.jobs.progress import Progress
from shardline.jobs.runner import STEPS
from shardline.jobs.step import JOBS_TO_END, MOVE_TO_END
from shardline.jobs.tasks import segments_of
from shardline.queue.redrive import commonest_reasons
from shardline.queue.sqs import Depth, Queue, dead_letter_queue, ingest_queue
from shardline.table.backend import Backend

_SAMPLE, _SHOWN, _MOST_BLOCKERS = 200, 5, 1000

State = Literal["queued", "waiting", "starting", "scanning", "blocked", "creating", "finishing", "withdrawn"]
_MEANING: dict[State, str] = {
    "queued": "waiting for a move to end",
    "waiting": f"waiting for {JOBS_TO_END}",
    "starting": "waiting until every writer follows the new schema",
    "scanning": "scanning",
    "blocked": "blocked by items that do not fit; change or delete them",
    "creating": "waiting for DynamoDB to create the index",
    "finishing": "finishing",
    "withdrawn": "out of use, as a deploy is removing it",
}


class DeadLetters(Struct, frozen=True):
    count: int
    sampled: int = 0
    reasons: dict[str, int] = {}  # the commonest in the sample


class BackfillStatus(Struct, frozen=True):
    part: str
    state: State
    segments: int = 0
    segments_done: int = 0
    items: int = 0
    trouble: str = ""
    blockers: dict[str, str] = field(default={}, name="misfits")  # keys, and why
    kind: str = "index"  # of its job
    subject: str = ""  # of a move: which entities, and its step. Of an erasure: what it is removing

    def lines(self) -> Iterator[str]:
        done = f" ({self.segments_done} of {self.segments} segments done, {self.items:,} items)"
        name = f"{self.part} of {self.subject}" if self.subject else self.part
        yield f"  {name}: {_MEANING[self.state]}{done if self.segments and self.state != 'starting' else ''}"
        if self.trouble:
            yield f"    held up: {self.trouble}"
        yield from (
            f"    {key[:200]}{'…' * (len(key) > 200)}: {reason}"
            for key, reason in islice(self.blockers.items(), _SHOWN)
        )
        if len(self.blockers) > _SHOWN:
            yield f"    and more; --json lists up to {_MOST_BLOCKERS:,}"


class SplitStatus(Struct, frozen=True):
    part: str  # a collection, an entity or an index
    partition: str  # a hash of its values
    shards: int  # the most that any of its keys are spread over
    most: int


class EndedErasure(Struct, frozen=True):
    name: str
    items: int
    letters_cleared: int  # of erased records
    letters_dropped: int  # as a whole

    def __str__(self) -> str:
        text = f"items erased: {self.items:,}" if self.items else "no stored item matched"
        if self.letters_cleared:
            text += f"; dead letters cleared of records: {self.letters_cleared:,}"
        if self.letters_dropped:
            text += f"; unreadable dead letters dropped whole: {self.letters_dropped:,}"
        return text


class Status(Struct, frozen=True):
    stack: str
    queue: Depth
    dead_letters: DeadLetters
    backfills: list[BackfillStatus]
    splits: list[SplitStatus] = []
    erasures: list[EndedErasure] = []  # the latest first

    def lines(self) -> Iterator[str]:
        dead = self.dead_letters
        yield self.stack
        yield f"Queue         {self.queue.waiting:,} waiting, {self.queue.in_progress:,} in progress"
        sample = f" (reasons from {dead.sampled:,} of them)" if 0 < dead.sampled < dead.count else ""
        yield f"Dead letters  {dead.count:,}{sample}"
        yield from (f"{count:>8,}  {reason}" for reason, count in dead.reasons.items())
        yield f"Jobs          {len(self.backfills) or 'none'}"
        for backfill in self.backfills:
            yield from backfill.lines()
        if self.splits:
            yield f"Splits        {len(self.splits):,}"
            for one in self.splits[:_SHOWN]:
                yield f"  {one.part}, partition {one.partition}: {one.shards} shards of at most {one.most}"
            yield from _unshown(len(self.splits))
        if self.erasures:
            yield f"Erasures      {len(self.erasures):,} done"
            yield from (f"  {erasure.name}: {erasure}" for erasure in self.erasures[:_SHOWN])
            yield from _unshown(len(self.erasures))


def _unshown(count: int) -> Iterator[str]:
    if count > _SHOWN:
        yield f"  and {count - _SHOWN:,} more, which --json lists"


def status_of(backend: Backend) -> Status:
    layout = backend.lease.current(max_age=0)
    backfills = [
        job_status(backend, layout, name)
        for name in sorted({*layout.catalog.jobs, *map(str, layout.catalog.withdrawn)})
    ]
    return Status(
        layout.schema.stack,
        ingest_queue(backend).depth(),
        _dead_letters(dead_letter_queue(backend)),
        backfills,
        sorted(set(_splits(layout)), key=lambda one: (-one.shards, one.part, one.partition)),
        ended_erasures(layout.catalog),
    )


def ended_erasures(catalog: Catalog) -> list[EndedErasure]:
    ended = (one for one in reversed(catalog.erasures) if one.name not in catalog.jobs)
    return [EndedErasure(one.name, one.items, one.cleared, one.dropped) for one in ended]


def _splits(layout: Layout) -> Iterator[SplitStatus]:
    for name, entity in layout.schema.entities.items():
        for path in (path for path in layout.paths(name) if path.kind != "local"):
            part = qualified(name, path.name) if path.index else entity.collection
            key = entity.declaring(path.index)
            for partition, splits in path.placement.splits.items():
                shards = max(one.placement.shards for one in splits if one.placement)
                yield SplitStatus(part, partition, shards, key.most_shards or key.shards)


def _dead_letters(queue: Queue) -> DeadLetters:
    depth = queue.depth()
    if not depth.waiting:
        return DeadLetters(depth.in_progress)
    reasons = commonest_reasons(queue, min(_SAMPLE, depth.waiting))
    return DeadLetters(depth.waiting + depth.in_progress, reasons.total(), dict(reasons.most_common(_SHOWN)))


def job_status(backend: Backend, layout: Layout, name: str) -> BackfillStatus:
    if (job := layout.catalog.jobs.get(name)) is None:
        return BackfillStatus(name, "withdrawn")
    progress = Progress(backend.tables, name, job.id)
    points, segments = progress.checkpoints(), len(segments_of(job, layout.catalog))
    blockers = {blocker.key: blocker.reason for blocker in islice(progress.blockers(), _MOST_BLOCKERS)}
    done = sum(point.done for point in points)
    state: State
    if job.kind in STEPS and (awaited := STEPS[job.kind](backend, layout, name).awaited()):
        state = "queued" if MOVE_TO_END in awaited else "waiting" if JOBS_TO_END in awaited else "creating"
    elif done < segments:
        state = "scanning" if points else "starting"
    else:
        state = "blocked" if blockers else "finishing"
    trouble = next((point.trouble for point in points if point.trouble), "")
    items, subject = sum(point.items for point in points), _subject(layout, name)
    return BackfillStatus(name, state, segments, done, items, trouble, blockers, job.kind, subject)


def _subject(layout: Layout, name: str) -> str:
    move, kind = layout.catalog.move, layout.catalog.jobs[name].kind
    if kind in ERASURE_STEPS:
        return ERASURE_STEPS[kind]
    if name != MOVE or move is None:
        return ""
    step = "step 1 of 3, mirror" if move.step == "mirror" else "step 2 of 3, flip"
    return f"{', '.join(move.others)}{move.partition and f', partition {move.partition}'} ({step})"
