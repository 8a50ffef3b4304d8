"""Guesses what to read next. A bad guess costs time or read units, never a result."""

from collections.abc import Iterator
from itertools import islice
from math import ceil, inf, sqrt

from msgspec import Struct

from shardline.read.cuts import KeySpread, SortKeyShape
from shardline.read.lanes import Fetched, Lane, Subrange
from shardline.read.merge import Merge

WINDOW_BYTES = 32 << 20  # how far to read ahead of the caller, in bytes on the wire
WINDOW_ROWS = 100_000
_PIECES_PER_PAGE = 4  # smaller requests come back sooner, so a wrong guess is put right sooner
_MOST_PIECES, _MOST_AHEAD, _MOST_SCOUTS = 24, 8, 12
_FEW_LANES = 4
_SAMPLE = 0.25  # of a piece: enough to show the density, if the read will be cut anyway
_IN_VAIN = 0.29  # of a read with a limit: the most that may turn out to lie past it
_FILTERED = 2  # items to a row, past which rows say little of how far a lane has read
_FREE_ITEMS = 32  # about what fits in the 4 KB that any request is billed for


class LaneRead(Struct):
    """One request to make."""

    lane: Lane
    subrange: Subrange
    limit: int
    from_far_end: bool = False


class ReadAhead:
    def __init__(self, merge: Merge, shape: SortKeyShape | None, earlier: tuple[int, int]) -> None:
        """Without a `shape` no lane is cut. `earlier` is the `piece_size` and `evaluated` of a read of such items."""
        self.merge, self._shape, self._earlier = merge, shape, earlier
        self.evaluated = self._matched = self._bytes = 0
        self.piece_size = 0  # items to a request once a lane is cut; known from the first full page

    def record(self, read: LaneRead, page: Fetched) -> None:
        """Hands an answer to its lane, and learns from it."""
        if read.from_far_end:
            read.lane.record_far_end(read.subrange, page)
            return
        read.lane.record(read.subrange, page)
        self.evaluated += page.evaluated
        self._matched += len(page.rows)
        self._bytes += page.size
        if page.last is not None and page.evaluated < read.limit:  # DynamoDB stopped at its 1 MB
            self.piece_size = ceil(page.evaluated / _PIECES_PER_PAGE) or self.piece_size

    def next_reads(self, wanted: int, width: int, running: int) -> list[LaneRead]:
        """The requests to start for `wanted` more rows, if `width` may be in flight. They count as started."""
        spare = self._spare_items(wanted + len(self.merge.ready.rows))
        wanted = min(wanted, self._window)
        reads = (
            self._later_reads(wanted, width, spare)
            if self.merge.frontier()
            else self._first_reads(wanted, spare == inf)
        )
        return list(islice(reads, max(0, width - running)))

    @property
    def _window(self) -> int:
        return min(WINDOW_ROWS, max(1, WINDOW_BYTES * (self._matched + 1) // (self._bytes + 1)))

    @property
    def _items_per_row(self) -> float:
        return (self.evaluated + 1) / (self._matched + 1)

    def _spare_items(self, wanted: int) -> float:
        """How many may be read in vain. A caller that wants a whole window has no end in sight."""
        if wanted >= WINDOW_ROWS:
            return inf
        return _IN_VAIN * (self.merge.given + wanted) * self._items_per_row

    def _first_reads(self, wanted: int, endless: bool) -> Iterator[LaneRead]:
        """Nothing can be given, or judged, until every lane has answered once."""
        limit = rows_per_shard(wanted, len(self.merge.lanes))
        piece_size, items = self._earlier
        if endless and piece_size and self._shape and len(self.merge.lanes) <= _FEW_LANES:
            limit = self.piece_size = piece_size  # so cutting begins a whole page sooner
            if items > _PIECES_PER_PAGE * piece_size * len(self.merge.lanes):
                limit = ceil(_SAMPLE * piece_size)
        for lane in self.merge.unfinished():
            if lane.reached is None and not lane.subranges[0].busy:
                yield _started_read(lane, lane.subranges[0], limit)

    def _later_reads(self, wanted: int, width: int, spare: float) -> Iterator[LaneRead]:
        merge = self.merge
        lanes = sorted(merge.unfinished(), key=lambda lane: lane.reached or "", reverse=merge.descending)
        overfull = self._matched - merge.given > 2 * self._window  # read only what the merge waits for
        most_pieces = min(_MOST_PIECES, width) // len(lanes)
        for lane, items in self._needs(lanes, wanted):
            if not overfull:
                yield from self._lane_reads(lane, items, most_pieces, spare / len(lanes))
            elif lane.reached == lanes[0].reached and not lane.subranges[0].busy:
                yield self._subrange_read(lane, lane.subranges[0], items, most=1, spare=spare)

    def _needs(self, lanes: list[Lane], wanted: int) -> Iterator[tuple[Lane, float]]:
        """Of these lanes, hindmost first, those that are short of their part, and by how many items."""
        per_row, hindmost = self._items_per_row, lanes[0]
        rows = rows_per_shard(wanted, len(lanes))
        # Under a filter the items spread far more evenly than the few that match, so the margin is in items.
        items = rows_per_shard(ceil((wanted + 1 + 2 * sqrt(wanted)) * per_row), len(lanes))
        items = min(max(items, _FREE_ITEMS), ceil(rows * per_row))
        for lane in lanes:
            ahead_by = max(0, lane.evaluated - hindmost.evaluated) if per_row > _FILTERED else 0
            need = items - ahead_by if per_row > _FILTERED else (rows - len(lane.rows)) * per_row
            if lane.reached == hindmost.reached:  # everything waits for this lane
                uneven = lane.taken * len(self.merge.lanes) > 2 * self.merge.given  # as under an `in`
                yield lane, max(need, 1, min(2 * lane.asked, (wanted + 1) * per_row) if uneven else 0)
            elif len(lane.rows) * 2 <= rows and ahead_by * 2 <= items:
                yield lane, need

    def _lane_reads(self, lane: Lane, need: float, most_pieces: int, spare: float) -> Iterator[LaneRead]:
        """Reads subranges from the near end on, while the items that they should hold are needed.

        Any number of items may lie before all but the first, so those get only `spare` items between them.
        """
        piece_size, per_row, first = self.piece_size, self._items_per_row, lane.subranges[0]
        spare -= sum(len(one.rows) * per_row + one.asked * one.busy for one in lane.subranges[1:])
        spare -= max(0, first.asked * first.busy - need)
        for subrange in lane.subranges:  # a cut adds its pieces just ahead
            need -= len(subrange.rows) * per_row
            if subrange.done:
                continue
            if not subrange.busy and (need > 0 or subrange.scout):
                if subrange is not first and spare < piece_size:
                    return
                read = self._subrange_read(lane, subrange, need, most_pieces, spare)
                spare -= read.limit * (subrange is not first)
                yield read
            need -= min(max(subrange.expected, piece_size), _MOST_AHEAD * piece_size)

    def _subrange_read(
        self, lane: Lane, subrange: Subrange, need: float, most: int, spare: float
    ) -> LaneRead:
        piece_size, first = self.piece_size, subrange is lane.subranges[0]
        worth_cutting = subrange.seen_items and most > 1 and need > 2 * piece_size > 0 and spare >= piece_size
        if self._shape is not None and worth_cutting:
            if not subrange.seen:
                return _started_read(lane, subrange, _SAMPLE * piece_size)
            if subrange.far is None:
                subrange.busy, subrange.asked = True, 1
                return LaneRead(lane, subrange, 1, from_far_end=True)
            self._cut(lane, subrange, KeySpread(self._shape, subrange), need, most)
        if first and spare < need:  # little may be read beside it, so it takes whole pages
            return _started_read(lane, subrange, need)
        if lane.was_cut:
            need = piece_size if subrange.scout else min(need, 2 * piece_size)
        return _started_read(lane, subrange, need if first else min(need, spare))

    def _cut(self, lane: Lane, subrange: Subrange, spread: KeySpread, need: float, most: int) -> None:
        piece_size = self.piece_size
        if spread.estimate <= 1.5 * piece_size and not subrange.seemed_short:
            subrange.expected, subrange.seemed_short = spread.estimate, True
        elif spread.estimate <= 1.5 * piece_size:
            lane.cut(subrange, spread.thickening(min(_MOST_AHEAD, most)))
        elif spread.estimate <= need:
            pieces = lane.cut(subrange, spread.even(min(most, ceil(spread.estimate / piece_size))))
            for one in pieces:
                one.expected = spread.estimate / len(pieces)
        else:
            # More than is wanted, unless this is a burst. Follow the density, and let a tenth look further.
            ahead = spread.ahead(min(_MOST_AHEAD, most, int(need / piece_size)), piece_size)
            scouts = set(spread.even(1 + min(_MOST_SCOUTS, most, int(need / piece_size / 10))))
            for one in lane.cut(subrange, [*ahead, *scouts]):
                one.scout = (one.high if lane.descending else one.low) in scouts
                one.expected = ahead.get(one.low if lane.descending else one.high, inf)


def _started_read(lane: Lane, subrange: Subrange, items: float) -> LaneRead:
    subrange.busy, subrange.scout = True, False
    subrange.asked = lane.asked = min(ceil(items), 1_000_000)
    return LaneRead(lane, subrange, lane.asked)


def rows_per_shard(wanted: int, lanes: int) -> int:
    """Rows to ask of each lane. The hash is even, so this margin spares a second round nearly always."""
    mean = wanted / lanes
    return min(ceil(mean + 3.3 * sqrt(mean * (1 - 1 / lanes)) + 0.5), wanted + 1)
