"""Guesses where to cut a range of sort keys so that the pieces hold about as many items each.

A bad guess costs a request, never a result: the pieces cover the range wherever the cuts fall.
"""

import string
from bisect import bisect_right
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from math import inf
from os.path import commonprefix

from msgspec import Struct

from shardline.format import keys
from shardline.format.keys import END, NULL, NULL_LAST, key_part
from shardline.format.packing import packed, unpacked
from shardline.read.lanes import Subrange
from shardline.schema.types import DATE, DATETIME, DECIMAL, INT, NUMERIC, FieldType

_CLASSES = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_STEPS = (1, 1, 1, 1, 2, 4, 14, 56)

Scale = tuple[Callable[[str], Fraction], Callable[[Fraction], str]]  # a part of a key to a number, and back


class SortKeyShape(Struct, frozen=True):
    prefix: str
    parts: list[tuple[FieldType, bool]]  # each one's type, and whether it descends. A hash may follow


class KeySpread:
    """The unread keys of a subrange, measured on the first part in which they differ."""

    def __init__(self, shape: SortKeyShape, subrange: Subrange) -> None:
        seen, items, last, far = subrange.seen, subrange.seen_items, subrange.reached, subrange.far
        assert last and far
        shared = commonprefix([last, far])
        self._prefix = shared[: max(shared.rfind(END) + 1, len(shape.prefix))]
        number = self._prefix.count(END, len(shape.prefix))
        near, end = self._part(last), self._part(far)
        # Items that share this value are told apart by later parts, once they have a piece to themselves.
        self._edge = keys.after(self._prefix + near + END) if far > last else self._prefix + near
        self.estimate = inf
        self._scale: Scale | None = None
        self._near = self._span = self._page = Fraction(0)
        self._items = items
        kind, descending = shape.parts[number] if number < len(shape.parts) else (None, False)
        null = NULL_LAST if descending else NULL
        if null in (near, end):
            self._edge = self._prefix + null if descending else keys.after(self._prefix + null + END)
            return
        seen_here = [key for key in seen if key.startswith(self._prefix)]
        if not all(keys.fits(key, keys.MAX_SORT_KEY_BYTES - 4) for key in (*seen_here, last, far)):
            kind, descending = None, False  # its last part may be cut short, and then reads as no type
        parts = [part for part in map(self._part, seen_here) if part != null]
        self._items = items * len(parts) // max(len(seen), 1)
        scale = _descending_scale if descending else _scale
        self._scale = to_number, _ = scale(kind, [*parts, near, end])
        self._near = to_number(near)
        self._span = to_number(end) - self._near
        self._page = self._near - to_number(parts[0]) if parts else Fraction(0)
        if self._page and self._items:
            self.estimate = float(min(abs(self._span / self._page) * self._items, Fraction(10**12)))

    def even(self, pieces: int) -> list[str]:
        """Cuts that are right if the items are spread evenly."""
        return self._cuts([self._span * n / pieces for n in range(1, pieces)])

    def thickening(self, pieces: int) -> list[str]:
        """Cuts that are right if the items crowd ever closer towards the far end."""
        return self._cuts([self._span * (1 - Fraction(1, 3**n)) for n in range(1, pieces)])

    def ahead(self, pieces: int, items: int) -> dict[str, int]:
        """Cuts at growing steps of `items`, each with what lies before it if the page's density holds."""
        if self.estimate == inf:
            return {self._edge: items}
        sizes = [items * step for step in _STEPS[:pieces]]
        cuts = self._cuts([self._page * total / self._items for total in accumulate(sizes)])
        return dict(zip(cuts, sizes, strict=False))

    def _part(self, key: str) -> str:
        return key[len(self._prefix) :].partition(END)[0]

    def _cuts(self, offsets: list[Fraction]) -> list[str]:
        if self._scale is None:
            return [self._edge]
        inside = (offset for offset in offsets if abs(offset) < abs(self._span))
        cuts = (self._prefix + self._scale[1](self._near + offset) for offset in inside)
        return [cut for cut in cuts if not cut.endswith(END) and keys.fits(cut, keys.MAX_SORT_KEY_BYTES)]


def _scale(kind: FieldType | None, parts: list[str]) -> Scale:
    if kind is DATE:
        return (
            lambda part: Fraction(date.fromisoformat(part).toordinal()),
            lambda number: key_part(DATE, date.fromordinal(round(number))),
        )
    if kind is DATETIME or kind is keys.PACKED_DATE:
        return lambda part: Fraction(unpacked(part)), lambda number: packed([round(number)], len(parts[0]))[0]
    if kind is INT:
        return lambda part: Fraction(keys.number_of(INT, part)), lambda number: key_part(INT, round(number))
    if kind in NUMERIC:
        return (
            lambda part: Fraction(keys.number_of(DECIMAL, part)),
            lambda number: key_part(DECIMAL, Decimal(number.numerator) / number.denominator),
        )
    return _text_scale(parts)


def _descending_scale(kind: FieldType | None, parts: list[str]) -> Scale:
    assert kind
    to_number, to_part = _scale(kind, list(map(keys.ascending_part, parts)))
    return (
        lambda part: to_number(keys.ascending_part(part)),
        lambda number: keys.descending_part(kind, to_part(number)),
    )


def _text_scale(parts: list[str]) -> Scale:
    """Text as a number whose digits, place by place, are the characters that seem to be in use there."""
    shared = commonprefix(parts)
    depth = min(len(commonprefix(parts[:-1])) - len(shared) + 6, 200)
    tails = [part[len(shared) :][:depth] for part in parts]
    alphabets = []
    for place in range(max(map(len, tails))):
        used = {tail[place] for tail in tails if place < len(tail)}
        if place == 0:  # a page shows few first characters, so borrow from the other places
            used |= {c for tail in tails for c in tail if min(used) < c < max(used)}
        for characters in _CLASSES:
            if used.intersection(characters):
                hexadecimal = characters is not string.digits and not used.intersection(characters[6:])
                used.update(characters[:6] if hexadecimal and place else characters)
        alphabets.append(sorted(used))

    def to_number(part: str) -> Fraction:
        number, tail = 0, part[len(shared) :]
        for place, alphabet in enumerate(alphabets):
            number = number * len(alphabet) + max(bisect_right(alphabet, tail[place : place + 1]) - 1, 0)
        return Fraction(number)

    def to_part(number: Fraction) -> str:
        rest, characters = round(number), []
        for alphabet in reversed(alphabets):
            rest, digit = divmod(rest, len(alphabet))
            characters.append(alphabet[digit])
        return shared + "".join(reversed(characters))

    return to_number, to_part
