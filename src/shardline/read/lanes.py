"""A lane is one range of one shard, read in order. It is cut into subranges that can be read at once."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from shardline.format.decoder import Row
from shardline.format.keys import END, MAX_PARTITION_KEY_BYTES, after, before, fits
from shardline.format.router import Place, places_of
from shardline.read.ranges import Lookup, Range

_SEEN_KEYS = 32
_TELLING_KEYS = 4  # if a filter leaves fewer, they do not show where their page began


class Fetched(Struct):
    """One page of one subrange."""

    keys: list[str]
    rows: list[Row]
    evaluated: int
    last: str | None  # the last key evaluated, if there may be more
    read_units: float
    size: int  # bytes on the wire


class Subrange(Struct, eq=False):
    low: str
    high: str
    expected: float = 0  # a guess at the items still to read
    scout: bool = False  # read once at a venture, to learn the density there
    seemed_short: bool = False  # an earlier page suggested that little was left
    far: str | None = None  # its very last key, if known
    busy: bool = False
    asked: int = 0  # items, in its latest request
    done: bool = False
    keys: list[str] = []
    rows: list[Row] = []
    reached: str | None = None  # every key up to this one has been evaluated
    seen: list[str] = []  # a sample of the keys of the latest page, if it shows their density
    seen_items: int = 0  # how many that page evaluated; 0 once a cut has used it


class Lane:
    def __init__(self, place: Place, span: Range, suffix: str, descending: bool) -> None:
        self.place = place
        self.suffix = suffix  # follows each key, to tell apart equal sort keys of different partitions
        self.descending = descending
        self.subranges = [Subrange(*span)]
        self.keys: list[str] = []  # ready: read, with nothing unread before them
        self.rows: list[Row] = []
        self.reached: str | None = None
        self.asked = 0  # items, in its latest request
        self.taken = 0  # rows
        self.evaluated = 0  # items
        self.was_cut = False

    def record(self, subrange: Subrange, page: Fetched) -> None:
        subrange.keys += [key + self.suffix for key in page.keys] if self.suffix else page.keys
        subrange.rows += page.rows
        self.evaluated += page.evaluated
        telling = len(page.keys) >= min(page.evaluated, _TELLING_KEYS)
        earlier = [subrange.reached] if subrange.reached else []
        subrange.seen = earlier + page.keys[:: len(page.keys) // _SEEN_KEYS + 1] if telling or earlier else []
        subrange.seen_items = page.evaluated
        subrange.expected = max(subrange.expected - page.evaluated, page.evaluated)
        subrange.reached = page.last or (page.keys[-1] if page.keys else subrange.reached)
        if page.last is not None:
            subrange.low, subrange.high = _past((subrange.low, subrange.high), page.last, self.descending)
        subrange.done = page.last is None or page.last == subrange.far or subrange.low > subrange.high
        self._advance()

    def record_far_end(self, subrange: Subrange, page: Fetched) -> None:
        subrange.far = page.last or (page.keys[0] if page.keys else None)
        subrange.done = subrange.far is None
        self._advance()

    def cut(self, subrange: Subrange, cuts: Iterable[str]) -> list[Subrange]:
        """Shortens a subrange to its first piece, and returns all the pieces in reading order."""
        inside = sorted({cut for cut in cuts if subrange.low < cut < subrange.high})
        spans = list(pairwise([subrange.low, *inside, subrange.high]))[:: -1 if self.descending else 1]
        pieces = [subrange, *(Subrange(*span) for span in spans[1:])]
        far, subrange.far, subrange.seen_items = subrange.far, None, 0
        subrange.low, subrange.high = spans[0]
        pieces[-1].far = far
        place = self.subranges.index(subrange)
        self.subranges[place : place + 1] = pieces
        self.was_cut = True
        return pieces

    def take(self, frontier: str | None) -> tuple[list[str], list[Row]]:
        """The ready rows up to and including a position; all of them for None."""
        count = len(self.keys)
        if frontier is not None:
            count = bisect_left(self.keys, True, key=frontier.__gt__ if self.descending else frontier.__lt__)
        self.taken += count
        taken = self.keys[:count], self.rows[:count]
        del self.keys[:count], self.rows[:count]
        return taken

    def _advance(self) -> None:
        while self.subranges:
            head = self.subranges[0]
            self.keys += head.keys
            self.rows += head.rows
            head.keys, head.rows = [], []
            if head.reached is not None:
                self.reached = head.reached + self.suffix
            if not head.done:
                return
            del self.subranges[0]


def lanes_of(lookup: Lookup, descending: bool, position: str | None, including: bool = False) -> list[Lane]:
    """The lanes that hold something past `position`, or `including` it."""
    lanes = []
    key, _, given = (position or "").rpartition(END)
    for number, partition in enumerate(lookup.partitions):
        suffix = f"{number:04d}" if len(lookup.partitions) > 1 and lookup.path.tie_break != "hash" else ""
        spans = lookup.ranges
        if position is not None:
            pending = suffix < given if descending else suffix > given  # this partition's turn at that key
            pending |= including and suffix == given
            spans = [_past(span, key + END, descending, pending) for span in spans]
        for span in spans:
            for place, part in places_of(lookup.path, partition, span):
                # A key that is too long only with this shard's longer number holds nothing.
                if fits(place.partition_key, MAX_PARTITION_KEY_BYTES):
                    lanes.append(Lane(place, part, suffix, descending))
    return lanes


def _past(span: Range, key: str, descending: bool, including: bool = False) -> Range:
    # The resume point goes into the key condition, since DynamoDB refuses a made-up ExclusiveStartKey.
    low, high = span
    if descending:
        return low, min(high, key if including else before(key))
    return max(low, key if including else after(key)), high
