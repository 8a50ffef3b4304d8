"""One call of the batch writer: up to 25 plain puts, or one put on condition that it is the newest.

Items that have companions or provisional values are read first, and written in a transaction.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce
from itertools import compress
from operator import itemgetter, not_
from typing import Any

from msgspec import Struct

from shardline.aws.failures import AwsError
from shardline.catalog.layout import Layout
from shardline.errors import Conflict, Invalid, Unavailable
from shardline.format import stamps
from shardline.format.encoder import Encoded, restamped
from shardline.table.actions import Action, ConditionCheck, Put, unchanged
from shardline.table.backend import Backend
from shardline.table.tables import BATCH_WRITE_ITEMS, MAX_ACTIONS, Tables, WriteRequest
from shardline.write import late
from shardline.write.companions import companion_actions, has_companions, may_have_companions
from shardline.write.item_write import ItemWrite, stamp_in
from shardline.write.runs import WriteRun, with_stored_values
from shardline.write.ties import raised_tombstone, tie_of

_JSON_BYTES_PER_UNIT = 1536

Entry = tuple[WriteRun, int]  # a row of a run
_run_of = itemgetter(0)


class Outcome(Struct):
    write_units: float
    unprocessed: list[Entry] = []
    stale: int = 0
    rejected: list[tuple[Entry, Invalid]] = []


class WriteCall(Struct, eq=False):
    entries: list[Entry]
    conditional: bool = False
    failures: int = 0
    accompanied: bool = False
    cost: float = 0  # write units, roughly and without indexes
    runs: set[WriteRun] = set()  # of its entries, as `follow` found them

    @property
    def stubborn(self) -> bool:
        """Whether one more refusal says more about its keys than about the table."""
        left_by_others = not self.conditional and len(self.entries) < BATCH_WRITE_ITEMS
        return self.failures >= (1 if left_by_others else 2)

    def follow(self, layout: Layout) -> list[Entry]:
        """Brings the entries up to the deployed schema. Removes and returns those that it cannot store."""
        self.runs = set(map(_run_of, self.entries))
        for run in self.runs:
            run.follow(layout)
        if not any(run.encoded.errors for run in self.runs):
            return []
        refused = [(run, row) for run, row in self.entries if row in run.encoded.errors]
        self.entries = [entry for entry in self.entries if entry not in refused]
        return refused

    def detach_accompanied(self, layout: Layout) -> "WriteCall | None":
        """Leaves this call with entries of one sort, and returns a call for the others, if there are any."""
        is_accompanied = [False]
        if any(run.provisional or may_have_companions(layout, run.entity.name) for run in self.runs):
            is_accompanied = [
                row in run.provisional or has_companions(layout, run.entity.name, run.encoded.address(row))
                for run, row in self.entries
            ]
        self.accompanied = all(is_accompanied)
        if self.accompanied or not any(is_accompanied):
            return None
        others = list(compress(self.entries, is_accompanied))
        self.entries = list(compress(self.entries, map(not_, is_accompanied)))
        return WriteCall(others, self.conditional, self.failures)

    def prepare(self, backend: Backend, layout: Layout, now: float, deadline: float) -> Callable[[], Outcome]:
        """Encodes it now, and returns one try of it for another thread. That raises AwsError or Unavailable."""
        tables, order = backend.tables, stamps.time_order(int(now * 1e6))
        # Plain puts overwrite, so a stamp from before they waited could set an item's time back.
        stale_orders = {
            run.time_order for run in self.runs if not (self.conditional or run.entity.append_only)
        }

        def stamped(text: bytes) -> bytes:
            return reduce(lambda body, stale: restamped(body, stale, order), stale_orders, text)

        # Taken now, as a deploy may have the runs encoded anew while this call is under way.
        attempt = _Attempt(self, backend, layout, deadline, {run: run.encoded for run in self.runs})
        if self.accompanied:
            puts = [Put(put.address, stamped(put.item)) for put in map(attempt.put_of, self.entries)]
            size, send = 4 * sum(len(put.item) for put in puts), partial(attempt.transact, puts)
        else:
            request = self._request(tables)
            request.body = stamped(request.body)
            size, send = len(request.body), partial(attempt.send, request)
        self.cost = max(len(self.entries) * (4 if self.accompanied else 1), size / _JSON_BYTES_PER_UNIT)
        return partial(attempt.make, send, backend.lease.watch(layout))

    def _request(self, tables: Tables) -> WriteRequest:
        if self.conditional:
            [(run, row)] = self.entries
            return tables.single(Put(run.encoded.address(row), run.encoded.items[row], run.expectation(row)))
        items: dict[int, list[bytes]] = defaultdict(list)
        for run, row in self.entries:
            items[run.encoded.tables[row]].append(run.encoded.items[row])
        return tables.batch(items)


class _Attempt(Struct):
    """One try of a call, by the layout that it was encoded for."""

    call: WriteCall
    backend: Backend
    layout: Layout
    deadline: float
    encoded: dict[WriteRun, Encoded]

    def put_of(self, entry: Entry) -> Put:
        run, row = entry
        return Put(self.encoded[run].address(row), self.encoded[run].items[row])

    def make(self, send: Callable[[], Outcome], is_late: Callable[[], bool]) -> Outcome:
        call, backend = self.call, self.backend
        pace, sent_at = backend.tables.client.write_pace, backend.scheduler.monotonic()
        try:
            outcome = send()
        except AwsError as error:
            if error.throttled and not call.stubborn:
                pace.observe(sent_at, 0, call.cost)
            if error.throttled:
                self._note_heat(call.entries, error)
            raise
        refused = 0 if call.accompanied else call.cost * (len(outcome.unprocessed) / len(call.entries))
        pace.observe(sent_at, call.cost - refused, refused)
        if backend.heat.watching or outcome.unprocessed:
            self._note_heat(outcome.unprocessed, None)
        if is_late() and backend.lease.current(max_age=0) is not self.layout:
            for run, row in call.entries:
                late.holds(backend, self.layout, run.entity.name, self.encoded[run].address(row), None)
            return Outcome(outcome.write_units, call.entries)  # written again, by the catalog of the moment
        return outcome

    def _note_heat(self, throttled: list[Entry], error: AwsError | None) -> None:
        layout, encoded = self.layout, self.encoded
        if not self.call.accompanied and any(layout.growing_paths(run.entity.name) for run in encoded):
            sent = {
                (run, row): (run.entity.name, encoded[run].address(row), encoded[run].items[row])
                for run, row in self.call.entries
            }
            refused = list(map(sent.pop, throttled))
            self.backend.heat.observe(layout, list(sent.values()), refused, error)

    def send(self, request: WriteRequest) -> Outcome:
        try:
            written = self.backend.tables.attempt(request, self.deadline, self.call.failures)
        except AwsError as error:
            if not error.condition_failed:
                raise
            return self._kept_out(error.item)
        if not (left := set(written.unprocessed)):
            return Outcome(written.write_units)
        return Outcome(written.write_units, [e for e in self.call.entries if self.put_of(e).address in left])

    def _kept_out(self, met: bytes | None) -> Outcome:
        """A put whose expectation failed is billed, though DynamoDB doesn't say so."""
        [entry] = self.call.entries
        tables, put = self.backend.tables, self.put_of(entry)
        until = min(self.deadline, tables.client.deadline())
        stored, outcome = met or tables.get(put.address, True, until) or b"{}", Outcome(self.call.cost)
        if item := self._contest(entry, put.item, stored, outcome):
            if tables.write(Put(put.address, item, unchanged(stamp_in(stored))), until):
                return Outcome(self.call.cost + 1, [entry])
            outcome.write_units += 1
        return outcome

    def _contest(self, entry: Entry, item: bytes, stored: Any, outcome: Outcome) -> bytes | None:
        """What must replace the stored item, if anything. A write that loses is counted."""
        run, row = entry
        if run.beats(row, stored):
            return item
        if tie := tie_of(run.entity, item, stored):
            outcome.rejected.append((entry, tie))
            return None
        outcome.stale += 1
        return raised_tombstone(stamp_in(item) or "", stored)

    def _over(self, entry: Entry, item: bytes, stored: Any, outcome: Outcome, now: float) -> bytes | None:
        """What must replace an item that has been read, if anything."""
        run, row = entry
        if provisional := run.provisional.get(row):
            try:
                item = with_stored_values(self.layout, run.entity.name, item, provisional, stored, now)
            except Invalid as error:
                outcome.rejected.append((entry, error))
                return None
        return self._contest(entry, item, stored, outcome) if self.call.conditional else item

    def transact(self, puts: list[Put]) -> Outcome:
        backend, entries = self.backend, self.call.entries
        tables, outcome, writes = backend.tables, Outcome(0), []
        until = min(self.deadline, tables.client.deadline())
        found = tables.get_many([put.address for put in puts], True, until).items
        for (run, row), put in zip(entries, puts, strict=True):
            stored = found.get(put.address)
            item = self._over((run, row), put.item, stored, outcome, backend.now()) if stored else put.item
            writes.append(ItemWrite(run.entity.name, put.address, stored, item))
        actions: list[Action] = []
        companions = companion_actions(backend, self.layout, writes, until)
        for entry, write, more in zip(entries, writes, companions, strict=True):
            if isinstance(more, Conflict):
                outcome.rejected.append((entry, Invalid(str(more), more.field)))
            elif isinstance(more, Invalid):
                outcome.rejected.append((entry, more))
            elif isinstance(more, Unavailable):
                outcome.unprocessed.append(entry)
            elif not all(isinstance(action, ConditionCheck) for action in (write.action, *more)):
                actions += [write.action, *more]
        if len(actions) > MAX_ACTIONS:
            raise AwsError(400, "ValidationException", "the transaction is too long")
        if not actions:
            return outcome
        # A single write is half the price.
        request = tables.transaction(actions) if actions[1:] else tables.single(actions[0])
        try:
            outcome.write_units = tables.attempt(request, self.deadline, self.call.failures).write_units
        except AwsError as error:
            if actions[1:] or not error.condition_failed:
                raise
            return Outcome(1, entries)
        return outcome
