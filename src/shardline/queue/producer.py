"""Queues a message of any size: all of it is checked first, then it is split under one time."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Unavailable
from shardline.format.keys import END
from shardline.queue.messages import Message, changes_of, inseparable, pack, time_text, with_keys
from shardline.queue.sqs import Queue

_RECORDS_AT_ONCE = 2000  # a few kilobytes of gzip can hold millions, and each bad one costs an error


class Queued(Struct, frozen=True):
    records: int
    messages: int
    at: str


class PartlyQueued(Unavailable):
    """Sending it all again with this `at` is safe."""

    def __init__(self, cause: str, at: str) -> None:
        super().__init__(f'{cause}; some records may be queued, so send all again with "at": "{at}"')
        self.at = at


def enqueue(queue: Queue, message: Message, records: list[Any]) -> Queued:
    # It is for SQS's clock to say when it was received.
    bodies = list(pack(replace(message, records=records, received=None)))
    try:
        queue.send(bodies)
    except Unavailable as error:
        raise PartlyQueued(str(error), time_text(message.at)) from None
    return Queued(len(message.records), len(bodies), time_text(message.at))


def records_by_key(layout: Layout, message: Message, now: float) -> list[Any]:
    """Each key's records, ending with those of its newest version. Raises the error of the first bad record."""
    layout.check_writer()
    message = with_keys(layout, message)
    ranks: dict[str, list[tuple[str, int]]] = {}
    for start in range(0, len(message.records) or 1, _RECORDS_AT_ONCE):
        some = message.records[start : start + _RECORDS_AT_ONCE]
        changes = changes_of(layout, replace(message, records=some), now, range(start, start + len(some)))
        if changes.refused:
            position, error = min(changes.refused, key=lambda refusal: refusal[0])
            count = len(changes.refused)
            others = f", the first of {count:,} or more bad records" * (count > 1)
            raise error.within(f"{message.kind}[{position}]{others}")
        for row in changes.rows():
            stamp, identity = changes.encoded.stamps[row], changes.identities[row]
            rank = (stamp[: stamp.rfind(END) + 1], start + row)  # only a `newest_by` value ends in END
            ranks.setdefault(identity, []).append(rank)
    return [_together(message, sorted(some, reverse=True)) for some in ranks.values()]


def _together(message: Message, ranks: list[tuple[str, int]]) -> Any:
    newest = ranks[0][0]
    tied = sum(version == newest for version, _ in ranks) if newest else 1
    return inseparable((message.records[position] for _, position in ranks), tied)
