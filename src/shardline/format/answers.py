"""The envelopes of DynamoDB's answers."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

StartKey = dict[str, dict[str, str]]  # where a page ended, to be passed back as it is

_PORTION_BYTES = 32 << 10
_ITEMS, _BETWEEN_ITEMS = re.compile(rb'"Items":\['), re.compile(rb'}}(,){"')


class Charge(Struct, rename="pascal", gc=False):
    capacity_units: float = 0.0


class Billed(Struct, rename="pascal", gc=False):
    """An answer that says what one table charged."""

    consumed_capacity: Charge | None = None

    @property
    def read_units(self) -> float:
        return self.consumed_capacity.capacity_units if self.consumed_capacity else 0.0


class PageReply(Billed, Generic[T], rename="pascal", gc=False):
    """The answer to a Query or a Scan."""

    items: list[T] = []
    scanned_count: int = 0
    last_evaluated_key: StartKey | None = None

    def last(self, attribute: str) -> str | None:
        """A key of the last item evaluated, if there may be more."""
        return self.last_evaluated_key[attribute]["S"] if self.last_evaluated_key else None


raw_page = msgspec.json.Decoder(PageReply[Raw]).decode


def in_portions(
    decode: Callable[[Any], PageReply[T]], take: Callable[[list[T]], None], body: Any
) -> PageReply[T]:
    """Decodes a page, and hands over its items a few at a time, while they are in the processor's cache.

    A portion is cut where an item seems to end. It starts where one does, so it is JSON only if the guess was right.
    """
    if len(body) > _PORTION_BYTES and (opening := _ITEMS.search(body)):
        view, start = memoryview(body), opening.end()
        while gap := _BETWEEN_ITEMS.search(body, start + _PORTION_BYTES):
            try:
                portion = decode(b"".join((b'{"Items":[', view[start : gap.start(1)], b"]}")))
            except msgspec.DecodeError:
                break
            take(portion.items)
            start = gap.end(1)
        body = b"".join((view[: opening.end()], view[start:]))
    take((reply := decode(body)).items)
    return reply
