"""Cuts a walk into pages, within a limit of items, of time and of size."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from shardline.errors import Invalid, TooLarge, Unavailable
from shardline.format.decoder import Row
from shardline.read.ahead import WINDOW_ROWS
from shardline.read.merge import Run
from shardline.read.walk import Walk

PAGE_SECONDS = 5.0
STALL_SECONDS = 60.0  # how long a stream waits for its next rows


class PageSink(Protocol):
    @property
    def room(self) -> int:
        """A guess at how many more rows fit."""

    def add(self, rows: list[Row]) -> int:
        """Takes as many of the first rows as fit, and says how many."""


class RowList(list[Row]):
    room = WINDOW_ROWS

    def add(self, rows: list[Row]) -> int:
        self.extend(rows)
        return len(rows)


class Discard:
    room = WINDOW_ROWS

    def add(self, rows: list[Row]) -> int:
        return len(rows)


class PageEnd(Struct):
    count: int
    cursor: str | None
    read_units: float
    previous: str | None = None


Filled = TypeVar("Filled", bound=PageSink)


def page_in(
    new_sink: Callable[[], Filled], walk: Walk, seconds: float = PAGE_SECONDS
) -> tuple[Filled, PageEnd]:
    """The page that the walk's cursor leads to, in the query's own order whichever way that is."""
    limit = walk.query.limit
    if not walk.backward:
        end = read_page(walk, sink := new_sink(), limit, seconds)
        return sink, replace(end, previous=walk.cursor_behind())
    # One row more tells whether this is the first page.
    met = Run([], [], None)
    end = read_page(walk, new_sink(), limit and limit + 1, seconds, met)
    count = min(end.count, limit or end.count)
    while (sink := new_sink()).add(met.rows[:count][::-1]) < count:
        count -= 1 + count // 20  # in this order they pack less well
    previous = end.cursor if count == end.count else walk.cursor_at(met.keys[max(count - 1, 0)])
    return sink, PageEnd(count, walk.cursor_behind(), end.read_units, previous)


def read_page(
    walk: Walk, sink: PageSink, limit: int | None, seconds: float = PAGE_SECONDS, met: Run | None = None
) -> PageEnd:
    """In the order of the walk. `met` also gets the rows that the sink takes, with their positions."""
    deadline = walk.scheduler.monotonic() + seconds
    count, position, cut = 0, walk.start, False
    while not cut and count != limit and not walk.scatter.finished:
        wanted = WINDOW_ROWS if limit is None else limit - count
        try:
            run = walk.take(max(1, min(wanted, sink.room)), deadline)
        except Unavailable:
            if position == walk.start:
                raise
            cut = True
            break
        taken = sink.add(run.rows[:wanted]) if run.rows else 0
        count += taken
        if met:
            met.keys += run.keys[:taken]
            met.rows += run.rows[:taken]
        if cut := taken < len(run.rows):
            position = run.keys[taken - 1] if taken else position
            if not count:
                raise TooLarge("one item alone is too large for a response; ask for fewer _fields")
        else:
            position = run.position
            cut = walk.scheduler.monotonic() >= deadline and not walk.scatter.finished
    if cut and position is None:  # it had to begin again after a move, and a null cursor would mean the end
        raise Unavailable("DynamoDB did not answer in time")
    more = cut or not walk.scatter.finished
    walk.scatter.await_rest(deadline)
    return PageEnd(count, walk.cursor_at(position) if more and position else None, walk.read_units)


def stream(walk: Walk) -> Iterator[list[Row]]:
    """Every row, a run at a time, reading a bounded distance ahead."""
    if walk.backward:
        raise Invalid("_cursor: one from `previous` leads to a page; use page()", "_cursor")
    count, limit = 0, walk.query.limit
    while count != limit and not walk.scatter.finished:
        wanted = WINDOW_ROWS if limit is None else limit - count
        if rows := walk.take(wanted, walk.scheduler.monotonic() + STALL_SECONDS).rows[:wanted]:
            count += len(rows)
            yield rows
    walk.scatter.await_rest(walk.scheduler.monotonic() + PAGE_SECONDS)
