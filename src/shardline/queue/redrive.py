"""Looks through the dead letters, and sends those that have become good to the queue again."""

from collections import Counter
from contextlib import closing
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from shardline.errors import Invalid
from shardline.queue.browser import HOLD_SECONDS, Browser
from shardline.queue.deliveries import as_first_delivered
from shardline.queue.erased_letters import without_erased
from shardline.queue.letters import DeadLetter, record_letters, record_times, source_letters
from shardline.queue.messages import Message, changes_of, inseparable, pack, with_keys
from shardline.queue.sources import read_message
from shardline.queue.sqs import MAX_MESSAGE_BYTES, Queue, dead_letter_queue, ingest_queue, legal_size
from shardline.queue.text import body_text
from shardline.table.backend import Backend

# In a row, of a second each. SQS's counts take up to a minute to settle, and a sample holds letters as long.
_MOST_EMPTY_POLLS, _MOST_EMPTY_POLLS_OF_SAMPLE = 70, 3
_TIME_NOT_STORED = "its event's time could not be stored; that takes write capacity and dynamodb:PutItem"


class Redriven(Struct):
    sent: int
    left: Counter[str]  # those that are still bad, by reason
    unseen: int = 0  # those that SQS counts, but did not hand out


def commonest_reasons(dead_letters: Queue, sample: int) -> Counter[str]:
    reasons: Counter[str] = Counter()
    with closing(Browser(dead_letters, 60, _MOST_EMPTY_POLLS_OF_SAMPLE)) as browser:
        for batch in browser.batches():
            reasons.update(_kind_of(DeadLetter(letter).reason) for letter in batch)
            if reasons.total() >= sample:
                break
    return reasons


def redrive(backend: Backend) -> Redriven:
    backend.lease.current(max_age=0)  # the deploy that mends the letters may have only just ended
    queue, dead_letters = ingest_queue(backend), dead_letter_queue(backend)
    result = Redriven(0, Counter())
    sent_ids: set[str] = set()
    with closing(Browser(dead_letters, HOLD_SECONDS, _MOST_EMPTY_POLLS)) as browser:
        for batch in browser.batches():
            bodies, rest, good, erased = [], [], [], []
            ready, waiting = as_first_delivered(backend, batch)  # SQS moves a message as it was delivered
            result.left.update(_TIME_NOT_STORED for _ in waiting)
            for letter in ready:
                if others := without_erased(backend, letter):
                    rest += others.letters
                    erased.append(letter)
                    continue
                dead = DeadLetter(letter)
                try:
                    if dead.message_id in sent_ids:  # the schema takes it, but the writer refused it again
                        raise Invalid(dead.reason)
                    mended, left = _mended(backend, dead)
                    bodies += mended
                    rest += left
                    good.append(letter)
                except Invalid as error:
                    result.left[_kind_of(str(error))] += 1
                except RecursionError:
                    result.left[_kind_of(dead.reason)] += 1
            sent_ids.update(queue.send(bodies))
            dead_letters.send(rest)
            browser.delete(good + erased)
            result.sent += len(good)
    return replace(result, unseen=browser.unseen)


def _mended(backend: Backend, letter: DeadLetter) -> tuple[list[bytes], list[bytes]]:
    """What to send to the queue, and the letters that take this one's place. Raises Invalid if nothing is good."""
    layout = backend.lease.current()
    if (sent := letter.sent_to_source(layout)) is None:
        return _bodies(backend, with_keys(layout, letter.message(layout))), []
    source, received, positions = sent
    received, message = read_message(layout, source, received)
    changes = changes_of(layout, message, backend.now())
    wanted = set(range(len(message.records)) if positions is None else positions)
    bad = {position: error for position, error in changes.refused if position in wanted}
    if bad and bad.keys() == wanted:
        raise bad[min(bad)]
    times = record_times(message, changes.entity, set(positions or bad))
    bodies = []
    for at, group in groupby(sorted(sorted(wanted - bad.keys()), key=times.__getitem__), times.__getitem__):
        bodies += _bodies(backend, replace(message, records=[message.records[n] for n in group], at=at))
    if not bad:
        return bodies, []
    letters = source_letters(received, source, bad)
    return bodies, letters or record_letters(received, message, changes.entity, bad, set(bad))


def _bodies(backend: Backend, message: Message) -> list[bytes]:
    changes = changes_of(backend.lease.current(), message, backend.now())
    if changes.refused and len(changes.refused) == len(message.records):
        raise changes.refused[0][1]
    if legal_size(body := body_text(message.body())) <= MAX_MESSAGE_BYTES:
        return [body]
    # Too full to take its time as well.
    keys = sorted([*changes.tags_by_key(), *([position] for position, _ in changes.refused)])
    records = [inseparable(message.records[position] for position in reversed(some)) for some in keys]
    return list(pack(replace(message, records=records)))


def _kind_of(reason: str) -> str:
    """A reason without the value that it quotes, so that like ones count together."""
    return reason.partition(", got ")[0].partition(" (byte ")[0]
