"""Applies a batch of queue messages. Each record is stored or dead-lettered, or its message is not acknowledged."""

import random
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Invalid, ShardlineError
from shardline.queue.deliveries import as_first_delivered
from shardline.queue.erased_letters import without_erased
from shardline.queue.letters import message_letters, record_letters, source_letters
from shardline.queue.messages import Message, changes_of, inseparable, pack
from shardline.queue.sources import read_message, source_at, url_of
from shardline.queue.sqs import Queue, Received, dead_letter_queue, ingest_queue, queue_at
from shardline.schema.model import EventSource
from shardline.table.backend import Backend
from shardline.write.batch import BatchWriter, Tally
from shardline.write.erased import Erased
from shardline.write.runs import WriteRun

FIRST_DELAY_SECONDS, MAX_DELAY_SECONDS = 10, 900
_REQUEUE_AFTER_RECEIVES = 3
_SHARE_OF_TIME_FOR_EVENTS, _SHARE_OF_TIME_FOR_WRITES = 0.3, 0.85


class Consumed(Struct):
    unfinished: list[Received]
    dead_letters: int
    tally: Tally


class _Work(Struct, eq=False):
    received: Received
    url: str | None  # of its queue. None while the deploy that adds its source is under way
    source: EventSource | None
    kept: Received  # what a dead letter keeps of it
    message: Message | None = None
    changes: WriteRun | None = None
    fault: Invalid | None = None  # of the message as a whole
    rejected: dict[int, Invalid] = {}
    unwritten: list[int] = []

    @property
    def faults(self) -> float:
        return len(self.changes.refused) if self.changes else inf


def consume(backend: Backend, batch: Sequence[Received], end: float) -> Consumed:
    """Works until `end` at the latest."""
    lease, start = backend.lease, backend.scheduler.monotonic()
    queue, dead_letters = ingest_queue(backend), dead_letter_queue(backend)
    batch, waiting = as_first_delivered(backend, batch, start + (end - start) * _SHARE_OF_TIME_FOR_EVENTS)
    layout = lease.current()
    works = [_read(layout, received, backend.now()) for received in batch]
    # What looks bad may be newer than our copy of the schema.
    suspect = any(work.faults for work in works)
    if suspect and (fresh := lease.current(max_age=0)) is not layout:
        layout, works = fresh, [_read(fresh, received, backend.now()) for received in batch]
    # And what only the side of a move that is yet to come can store must wait for it.
    incoming = layout.incoming if suspect else None
    early = [w for w in works if incoming and w.faults > _read(incoming, w.received, backend.now()).faults]
    works = [work for work in works if work not in early]
    for work in works:
        if work.changes:
            work.changes.refuse_marked(backend.tables)

    writer = BatchWriter(
        backend,
        on_reject=lambda tag, error: tag[0].rejected.update({tag[1]: error}),
        on_unwritten=lambda tag: tag[0].unwritten.append(tag[1]),
        deadline=start + (end - start) * _SHARE_OF_TIME_FOR_WRITES,
    )
    writer.add(*(work.changes for work in works if work.changes))
    result = Consumed(waiting + [work.received for work in early], 0, writer.finish())

    for work in works:
        try:
            if work.url is None or (work.unwritten and not _requeue(queue, work, end)):
                result.unfinished.append(work.received)
            elif letters := _letters_to_keep(backend, work):
                dead_letters.send(letters, end)
                result.dead_letters += len(letters)
        except ShardlineError:
            result.unfinished.append(work.received)
    for url, messages in groupby(result.unfinished, partial(url_of, layout)):
        with suppress(ShardlineError):  # without this they come back after the queue's visibility timeout
            queue_at(backend, url or "").hide([(received, _delay(received)) for received in messages], end)
    return result


def _read(layout: Layout, received: Received, now: float) -> _Work:
    url = url_of(layout, received)
    work = _Work(received, url, source_at(layout, url), received)
    if url is None:
        return work
    try:
        work.kept, work.message = read_message(layout, work.source, received)
        tags = [(work, position) for position in range(len(work.message.records))]
        work.changes = changes_of(layout, work.message, now, tags)
    except Invalid as error:
        work.fault = error
    return work


def _requeue(queue: Queue, work: _Work, deadline: float) -> bool:
    """Queues the unwritten records anew, under their first time, if the whole message should not come back."""
    assert work.message and work.changes
    advanced = len(work.unwritten) < len(work.changes.identities)
    # It would start over for ever.
    too_large = advanced and work.received.receive_count >= _REQUEUE_AFTER_RECEIVES
    if not too_large and not work.rejected:  # bad records are not to be tried again
        return False
    records, unwritten = work.message.records, set(work.unwritten)
    keys = ([n for _, n in reversed(tags) if n in unwritten] for tags in work.changes.tags_by_key())
    left = [inseparable(records[n] for n in positions) for positions in keys if positions]
    queue.send(list(pack(replace(work.message, records=left))), deadline)
    return True


def _letters_to_keep(backend: Backend, work: _Work) -> list[bytes]:
    """What has been erased since it was sent leaves no dead letter."""
    work.rejected = {
        position: error for position, error in work.rejected.items() if not isinstance(error, Erased)
    }
    kept = []
    for letter in _letters(work):
        others = without_erased(backend, Received(work.kept.id, letter.decode(), work.kept.sent_at))
        kept += [letter] if others is None else others.letters
    return kept


def _letters(work: _Work) -> list[bytes]:
    if work.fault:
        return message_letters(work.kept, work.message, work.fault, work.source)
    if not work.rejected:
        return []
    assert work.message and work.changes
    if work.source and (letters := source_letters(work.kept, work.source, work.rejected)):
        return letters
    bad = {position for (_, position), _ in work.changes.refused}
    return record_letters(work.kept, work.message, work.changes.entity, work.rejected, bad)


def _delay(received: Received) -> int:
    ceiling = min(MAX_DELAY_SECONDS, FIRST_DELAY_SECONDS << min(received.receive_count - 1, 10))
    return random.randint(ceiling // 2, ceiling)
