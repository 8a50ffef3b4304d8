"""The batch writer: many writes at the table's own pace, retried until they are stored or time runs out."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count, filterfalse, repeat
from math import inf
from operator import itemgetter
from typing import Any

from msgspec import Struct

from shardline.aws.failures import AwsError
from shardline.aws.flow import MAX_WIDTH, RateLimit
from shardline.aws.retry import PATIENCE_SECONDS, backoff, failures_after
from shardline.aws.scheduler import Tasks
from shardline.errors import Invalid, ShardlineError, Unavailable
from shardline.format.paths import AccessPath
from shardline.format.visibility import is_visible
from shardline.table.backend import Backend
from shardline.table.tables import BATCH_WRITE_ITEMS
from shardline.write.calls import Entry, Outcome, WriteCall
from shardline.write.companions import may_have_companions
from shardline.write.runs import WriteRun
from shardline.write.ties import ties_among

_MOST_REPLACED = 20_000  # records that are held in memory for the sake of a later one


class Tally(Struct):
    written: int = 0  # stored, or replaced by a later record of the same key
    stale: int = 0  # the table held this write, or a newer one, already
    expired: int = 0  # had expired when they were written
    rejected: int = 0
    unwritten: int = 0
    requests: int = 0
    write_units: float = 0.0


class BatchWriter:
    """For one thread: `add` any number of times, then `finish`.

    Each record is stored, or its tag goes to `on_reject` (it never can be) or to `on_unwritten` (time ran out).
    The writer stops at `deadline`, or after `patience` seconds without progress. `rate` caps write units a second.
    An error that no retry can cure, such as a denied permission, is raised once the rest is reported as unwritten.
    """

    def __init__(
        self,
        backend: Backend,
        on_reject: Callable[[Any, Invalid], None],
        on_unwritten: Callable[[Any], None],
        deadline: float = inf,
        patience: float = PATIENCE_SECONDS,
        rate: float = inf,
    ) -> None:
        self.tally = Tally()
        self.stopped = False
        self.last_failure = ""
        self._backend, self._clock = backend, backend.scheduler.monotonic
        self._on_reject, self._on_unwritten = on_reject, on_unwritten
        self._deadline, self._patience = deadline, patience
        self._pace, self._limit = backend.tables.client.write_pace, RateLimit(self._clock, rate, credit=0.05)
        self._progress_at = self._idle_since = self._clock()
        self._unbatched: dict[str, Entry] = {}  # by key, so that a later record replaces an earlier
        # The earlier records of an entry's key, in order. If it is rejected, the last of them takes its place.
        self._replaced: dict[Entry, list[Entry]] = {}
        self._replaced_count = 0
        self._under_way: set[str] = set()  # a key waits while an earlier record of it is here
        self._ready: deque[WriteCall] = deque()
        self._delayed: list[tuple[float, int, WriteCall]] = []
        self._tickets = count()
        self._paths: dict[str, AccessPath] = {}  # by entity, as its records were last encoded
        self._sent: set[WriteCall] = set()
        self._tasks: Tasks[WriteCall, Outcome] = Tasks(backend.scheduler)

    def add(self, *runs: WriteRun) -> None:
        """Returns when the writer is ready for more."""
        for run in runs:
            # Records of one key are told apart by its text, so those under other keys must be out of the way.
            table = run.layout.table(run.entity.name)
            if self._paths.setdefault(run.entity.name, table) != table or self._ties_with_unfinished(run):
                self._work(finishing=True)
                self._paths[run.entity.name] = table
            self._take(run)
        self._work(finishing=self._replaced_count > _MOST_REPLACED)

    def finish(self) -> Tally:
        self._work(finishing=True)
        return self.tally

    def _in_calls(self) -> list[Entry]:
        calls = [*self._sent, *self._ready, *(call for _, _, call in self._delayed)]
        return [entry for call in calls for entry in call.entries]

    def _ties_with_unfinished(self, run: WriteRun) -> bool:
        """Of two records with one version the first stays, so the second must not overtake it."""
        if not run.entity.newest_by or run.queued:  # messages have no order
            return False
        unfinished = {(one.identities[row], one.version(row)) for one, row in self._in_calls()}
        keys = {key for key, _ in unfinished}
        return any(
            (key, run.version(row)) in unfinished
            for row, key in enumerate(run.identities)
            if key in keys and row not in run.encoded.errors
        )

    def _take(self, run: WriteRun) -> None:
        for tag, error in run.refused:
            self._reject(tag, error)
        rows, entity = run.rows(), run.entity
        if entity.expires:
            now, expiries = self._backend.now(), run.encoded.expiries
            live = [row for row in rows if not expiries[row] or is_visible(expiries[row], now)]
            self.tally.expired += len(rows) - len(live)
            # Any other expired write still matters: it replaces an older item, or counts in a rollup.
            counted = entity.name in run.layout.schema.source_by_rollup.values()
            if entity.append_only and not counted and not may_have_companions(run.layout, entity.name):
                rows = live
        if run.conditional and entity.newest_by:  # within a version, the first replaces the others
            rows = sorted(rows, key=lambda row: (run.version(row), -row))
        latest = {} if run.conditional else self._unbatched
        before = latest.copy()
        latest.update(zip(map(run.identities.__getitem__, rows), zip(repeat(run), rows), strict=True))
        if len(latest) < len(before) + len(rows):
            self._note_replaced(before, run, rows)
        if run.conditional:
            entries = sorted(latest.values(), key=itemgetter(1))
            self._ready.extend(WriteCall([entry], conditional=True) for entry in entries)
        else:
            self._form_batches(BATCH_WRITE_ITEMS)

    def _note_replaced(self, latest: dict[str, Entry], run: WriteRun, rows: Iterable[int]) -> None:
        for row in rows:
            if earlier := latest.get(key := run.identities[row]):
                self._replaced[run, row] = replaced = self._replaced.pop(earlier, [])
                replaced.append(earlier)
                self._replaced_count += 1
            latest[key] = run, row

    def _pop_replaced(self, entry: Entry) -> list[Entry]:
        replaced = self._replaced.pop(entry, [])
        self._replaced_count -= len(replaced)
        return replaced

    def _work(self, finishing: bool) -> None:
        self._progress_at += self._clock() - self._idle_since  # waiting for the caller takes no patience
        try:
            while self._advance(finishing):
                pass
        except BaseException:  # after Ctrl-C too, which can leave anything here half done
            self.stopped = True
            self._stop()
            raise
        self._idle_since = self._clock()

    def _advance(self, finishing: bool) -> bool:
        """Sends a call, or waits for something to happen. False once the caller may go on."""
        self._collect(None)
        now, limit = self._clock(), min(self._deadline, self._progress_at + self._patience)
        if self.stopped or now >= limit:
            self._stop()
            return False
        self._gather(now, finishing)
        busy = (self._sent or self._delayed) if finishing else len(self._delayed) >= MAX_WIDTH
        if not self._ready and not busy:
            return False
        wake = self._delayed[0][0] if self._delayed else limit
        if self._ready and len(self._sent) < self._pace.width:
            wake = max(now + self._pace.wait(), self._limit.free_at)
            if wake <= now:
                self._send(self._ready.popleft())
                return True
        self._collect(min(wake, limit))
        return True

    def _collect(self, until: float | None) -> None:
        while ended := self._tasks.collect(until, most=1):
            self._take_outcome(*ended[0])
            until = None

    def _gather(self, now: float, finishing: bool) -> None:
        """Readies the calls whose time has come."""
        while self._delayed and self._delayed[0][0] <= now:
            call = heapq.heappop(self._delayed)[2]
            # A retry goes first, so that runs finish in order. But a hot key must not hold up the others.
            (self._ready.append if call.failures > 1 else self._ready.appendleft)(call)
        if not self._ready and self._unbatched:
            self._form_batches(1 if finishing else BATCH_WRITE_ITEMS)

    def _form_batches(self, least: int) -> None:
        free = list(filterfalse(self._under_way.__contains__, self._unbatched))
        for start in range(0, len(free) - least + 1, BATCH_WRITE_ITEMS):
            self._under_way.update(keys := free[start : start + BATCH_WRITE_ITEMS])
            self._ready.append(WriteCall(list(map(self._unbatched.pop, keys))))

    def _send(self, call: WriteCall) -> None:
        backend = self._backend
        try:
            layout = backend.lease.current(deadline=None if self._deadline == inf else self._deadline)
            layout.check_writer()
            now = backend.stamp_time()
        except ShardlineError as error:
            self._recover(call, error)
            return
        for run, row in call.follow(layout):
            self._give_up((run, row), run.encoded.errors[row])
        if call.entries:
            if others := call.detach_accompanied(layout):
                self._ready.appendleft(others)
            attempt = call.prepare(backend, layout, now, self._deadline)
            self._pace.spend(call.cost)
            self._limit.spend(call.cost)
            self.tally.requests += 1
            self._sent.add(call)
            self._tasks.start(call, attempt)

    def _take_outcome(self, call: WriteCall, outcome: Outcome | BaseException) -> None:
        self._sent.remove(call)
        if isinstance(outcome, BaseException):
            self._recover(call, outcome)
            return
        done = len(call.entries) - len(outcome.unprocessed)
        self._limit.spend(outcome.write_units and outcome.write_units - call.cost)
        self.tally.write_units += outcome.write_units
        self.tally.stale += outcome.stale
        self.tally.written += done - outcome.stale - len(outcome.rejected)
        if done:
            self._progress_at = self._clock()
        self._release(call.entries)
        for entry, error in outcome.rejected:
            self._give_up(entry, error)
        if self._replaced:
            self._count_replaced(set(call.entries).difference(outcome.unprocessed))
        if left := outcome.unprocessed:
            self.last_failure = "DynamoDB left items unprocessed"
            self._under_way.update(run.identities[row] for run, row in left)
            failures = failures_after(call.failures, len(call.entries), len(left))
            self._retry(WriteCall(left, call.conditional), failures)

    def _count_replaced(self, done: set[Entry]) -> None:
        for run, row in filter(self._replaced.__contains__, done):
            replaced = self._pop_replaced((run, row))
            ties = ties_among([*replaced, (run, row)]) if run.conditional and run.entity.newest_by else {}
            self.tally.written += len(replaced) - len(ties)
            for tied, error in ties.items():
                self._reject(run.tags[tied], error)

    def _recover(self, call: WriteCall, error: BaseException) -> None:
        self.last_failure = str(error)
        aws = error if isinstance(error, AwsError) else None
        bad_item = aws and aws.bad_item
        raced = aws and aws.failed_actions and not (aws.throttled or bad_item)
        # A cancelled transaction is billed for all that it held. One bad item fails its whole batch, so find which.
        if (raced or bad_item) and len(call.entries) > 1:
            self._ready.extend(WriteCall([entry]) for entry in call.entries)
        elif raced or isinstance(error, Unavailable) or (aws and aws.retryable):
            self._retry(call, call.failures + 1)
        elif not bad_item:
            self._ready.append(call)
            if not self.stopped:
                raise error
        else:
            self._give_up(call.entries[0], Invalid(f"DynamoDB refused the item ({error})"))

    def _give_up(self, entry: Entry, error: Invalid) -> None:
        """Rejects it, and writes the record that it had replaced, ahead of any later one of that key."""
        self._release([entry])
        if replaced := self._replaced.pop(entry, None):
            run, row = replaced.pop()
            self._replaced[run, row] = replaced
            self._replaced_count -= 1
            run.set_back(row)
            self._under_way.add(run.identities[row])
            self._ready.append(WriteCall([(run, row)], run.conditional))
        self._reject(entry[0].tags[entry[1]], error)

    def _retry(self, call: WriteCall, failures: int) -> None:
        call.failures = failures
        due = self._clock() + backoff(self._backend.scheduler, failures)
        heapq.heappush(self._delayed, (due, next(self._tickets), call))

    def _release(self, entries: Iterable[Entry]) -> None:
        self._under_way.difference_update([run.identities[row] for run, row in entries])

    def _reject(self, tag: Any, error: Invalid) -> None:
        self.tally.rejected += 1
        self._on_reject(tag, error)

    def _stop(self) -> None:
        stopped, self.stopped = self.stopped, True  # so that a late error is not raised from here
        for ended in self._tasks.stop():  # each call ends by the deadline too
            self._take_outcome(*ended)
        self.stopped, self._tasks = stopped, Tasks(self._backend.scheduler)
        left = [*self._in_calls(), *self._unbatched.values()]
        for run, row in (one for entry in left for one in (*self._pop_replaced(entry), entry)):
            self.stopped = True
            self.tally.unwritten += 1
            self._on_unwritten(run.tags[row])
        self._sent.clear()
        self._ready.clear()
        self._delayed.clear()
        self._unbatched.clear()
