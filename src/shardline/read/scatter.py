"""Makes the requests that the read-ahead asks for, and waits for them until the merge has rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf

from msgspec import Struct

from shardline.aws.scheduler import Tasks
from shardline.errors import Unavailable
from shardline.read.ahead import LaneRead, ReadAhead
from shardline.read.lanes import Fetched
from shardline.read.merge import Run
from shardline.table.tables import Tables

Fetch = Callable[[LaneRead, float], Fetched]  # within a deadline

_MOST_LATE_AT_ONCE = 3


class _Awaited(Struct, eq=False):
    """A read that has been sent, once or twice. The first answer counts."""

    read: LaneRead
    late_at: float
    requests: int = 0
    failures: int = 0


class Scatter:
    def __init__(self, tables: Tables, ahead: ReadAhead, fetch: Fetch) -> None:
        client, self.requests, self.read_units = tables.client, 0, 0.0
        self.ahead, self._merge, self._fetch = ahead, ahead.merge, fetch
        self._width, self._hedging = client.read_width, client.hedging
        self._clock = client.scheduler.monotonic
        self._tasks: Tasks[_Awaited, tuple[Fetched, float]] = Tasks(client.scheduler)
        self._awaited: set[_Awaited] = set()

    @property
    def finished(self) -> bool:
        return self._merge.exhausted and not self._merge.ready.rows

    def take(self, most: int, wanted: int, deadline: float) -> Run:
        """Up to `most` rows, as soon as there is progress. The caller expects to want `wanted` in all.

        Raises Unavailable at the deadline.
        """
        merge = self._merge
        while not merge.advance():
            self._start(wanted, deadline)
            self._collect(deadline)
        # Read on while the caller works, once it has seen some rows and so knows how many it can use.
        if wanted > len(merge.ready.rows) and merge.given and not merge.exhausted:
            self._start(wanted - len(merge.ready.rows), deadline)
        return merge.take(most)

    def await_rest(self, deadline: float) -> None:
        """Waits for reads whose rows are no longer wanted, since they are billed all the same."""
        with suppress(Unavailable):
            while self._awaited:
                self._collect(deadline)

    def _start(self, wanted: int, deadline: float) -> None:
        for read in self.ahead.next_reads(wanted, self._width.limit, len(self._awaited)):
            self._awaited.add(awaited := _Awaited(read, self._clock() + self._hedging.patience(read.limit)))
            small = len(self._merge.lanes) == 1 and not self.requests  # and so needs no thread
            self._send(awaited, deadline, inline=small)

    def _send(self, awaited: _Awaited, deadline: float, inline: bool = False) -> None:
        self.requests += 1
        awaited.requests += 1
        self._tasks.start(awaited, partial(self._timed, awaited.read, self._clock(), deadline), inline)

    def _timed(self, read: LaneRead, began: float, deadline: float) -> tuple[Fetched, float]:
        return self._fetch(read, deadline), self._clock() - began

    def _collect(self, deadline: float) -> None:
        while not (results := self._tasks.collect(min(deadline, self._next_late()))):
            if self._clock() >= deadline:
                raise Unavailable("DynamoDB did not answer in time")
            self._repeat_late_reads(deadline)
        failure = None
        for awaited, result in results:
            awaited.failures += isinstance(result, BaseException)
            if awaited not in self._awaited:
                continue
            if isinstance(result, Exception) and awaited.failures < awaited.requests:
                continue  # the other request may yet be answered
            self._awaited.remove(awaited)
            awaited.read.subrange.busy = False
            if isinstance(result, BaseException):
                failure = result if failure is None or isinstance(failure, Unavailable) else failure
                continue
            page, seconds = result
            self.read_units += page.read_units * (awaited.requests - awaited.failures)  # both are billed
            self._width.widen()
            self._hedging.observe(awaited.read.limit, seconds)
            self.ahead.record(awaited.read, page)
        if failure:
            raise failure

    def _next_late(self) -> float:
        return min([awaited.late_at for awaited in self._awaited], default=inf)

    def _repeat_late_reads(self, deadline: float) -> None:
        now = self._clock()
        late = [awaited for awaited in self._awaited if awaited.late_at <= now]
        for awaited in late:
            awaited.late_at = inf
            # When many are late at once, the cause is this process or the whole table, and not one server.
            if len(late) <= _MOST_LATE_AT_ONCE and self._hedging.may_repeat():
                self._send(awaited, deadline)
