"""Commits single writes and transactions: read, decide, store on condition, and again if another got in between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import msgspec

from shardline import names
from shardline.aws.failures import AwsError
from shardline.aws.retry import CALL_SECONDS, give_way
from shardline.catalog.layout import Layout
from shardline.errors import Conflict, Invalid, NotFound, TooLarge, Unavailable, Unreadable
from shardline.format import stamps
from shardline.format.router import Address
from shardline.format.size import item_size
from shardline.format.system import raw_attributes
from shardline.format.visibility import is_visible
from shardline.schema.records import to_columns
from shardline.table.actions import Action, ConditionCheck, Put, older_than, unchanged
from shardline.table.backend import Backend
from shardline.table.tables import MAX_ACTIONS, OnThrottle
from shardline.write import late
from shardline.write.companions import (
    MOVE_RETRY_SECONDS,
    check_current,
    companion_actions,
    has_companions,
    may_have_companions,
)
from shardline.write.decide import Decision, Stored, decide, decide_puts, is_blind
from shardline.write.in_place import goes_in_place, patch_of, was_applied
from shardline.write.item_write import ItemWrite
from shardline.write.receipts import UNKNOWN_FATE, Receipt, Receipted, place_hashes
from shardline.write.requests import Write

T = TypeVar("T")

MAX_TRANSACTION_BYTES = 4 << 20
_RETRIES_AT_ONCE = 2  # of a write that needs no read
_ABSENT = Stored()
_CONTENDED = "too many writers are changing the same item"


@contextmanager
def blaming(number: int | None) -> Iterator[None]:
    """Makes an error name the write of a transaction that caused it."""
    try:
        yield
    except (Conflict, NotFound, Invalid) as error:
        if number is None:
            raise
        if isinstance(error, Invalid):
            raise error.within(f"writes[{number}]") from None
        raise Conflict(f"writes[{number}]: {error}", number, getattr(error, "field", None)) from None


class Commit:
    def __init__(
        self, backend: Backend, layout: Layout, writes: list[Write], receipt: Receipt | None, numbered: bool
    ) -> None:
        layout.check_writer()
        self._backend, self._layout, self._writes, self._receipt = backend, layout, writes, receipt
        self._tables, self._scheduler = backend.tables, backend.scheduler
        self._numbers = [number if numbered else None for number in range(len(writes))]
        # No longer, or a backfill could not wait out writes that were encoded under the schema before it.
        self._deadline = self._scheduler.monotonic() + CALL_SECONDS
        self._write_id = stamps.new_write_id()
        self._by_entity: dict[str, dict[int, Write]] = {}  # and by position
        for position, write in enumerate(writes):
            self._by_entity.setdefault(write.entity.name, {})[position] = write
        self._addresses = self._located()
        self._accompanied = any(may_have_companions(layout, name) for name in self._by_entity) and any(
            has_companions(layout, w.entity.name, a) for w, a in zip(writes, self._addresses, strict=True)
        )
        # Only a transaction has a token, by which DynamoDB applies a repeated call just once.
        self._alone = len(writes) == 1 and receipt is None and not (numbered and writes[0].kind != "check")
        self._transactional = False  # whether the latest try was one
        self._blind = not self._accompanied and all(map(is_blind, writes))

    def _located(self) -> list[Address]:
        if self._numbers == [None]:
            return [self._layout.encoder(write.entity.name).address(write.key) for write in self._writes]
        found: dict[int, Address] = {}
        errors: dict[int, Invalid] = {}
        for name, some in self._by_entity.items():
            keys, positions = to_columns([write.key for write in some.values()]), list(some)
            addresses, too_long = self._layout.encoder(name).addresses(keys, len(some))
            found.update(zip(positions, addresses, strict=True))
            errors |= {positions[row]: error for row, error in too_long.items()}
        first: dict[Address, int] = {}
        for position in range(len(found)):
            if (earlier := first.setdefault(found[position], position)) != position:
                errors[position] = Invalid(f"names the same item as writes[{earlier}]")
            if position in errors:
                with blaming(self._numbers[position]):
                    raise errors[position]
        return list(first)

    def run(self) -> list[Decision]:
        """What became of each write. Raises Superseded if it must be checked against a newer catalog."""
        try:
            in_place = self._alone and goes_in_place(self._layout, self._writes[0], self._addresses[0])
            return (in_place and self._update_in_place()) or self._contend()
        except (Conflict, NotFound, Invalid):
            # An earlier use of the idempotency key may be the very reason that this one fails.
            if (replayed := self.replay()) is None:
                self._check_current()
                raise
            return replayed

    def _update_in_place(self) -> list[Decision] | None:
        """None if the item must be read first after all, be it only to tell why the update fails."""
        [write], [address] = self._writes, self._addresses
        entity, clock = write.entity, self._scheduler.monotonic
        soon = bool(entity.expires and entity.expires.after_seconds < stamps.STAMP_LIFETIME)
        races, least, met_at = 0, 0, clock()
        while True:
            began, now = clock(), self._backend.stamp_time()
            # Time has passed since the winner's, even if this clock is behind.
            at = max(int(now * 1e6), least + int((began - met_at) * 1e6))
            patch, stamp = patch_of(self._layout, write, address, at, now, self._write_id, soon)
            if not patch.fits:
                return None
            sent = [(entity.name, address, address.item())]
            try:
                return self._updated(self._send(sent, partial(self._tables.patch, patch)), stamp)
            except AwsError as error:
                if not (error.condition_failed or error.bad_item):
                    raise
                refusal = error
            [met], met_at = self._met(refusal), clock()
            lost = met.has_order(entity) and (met.stamp or "") >= stamps.order_of(stamp)
            if lost and refusal.maybe_applied:
                applied = met.stamp == stamp or was_applied(write, stamp, met.item)
                if applied:
                    return self._updated(met.item, met.stamp or "")
                if applied is None and (write.accumulates or write.conditions):
                    raise Unavailable(UNKNOWN_FATE)
            if met.record is None or refusal.bad_item:
                return None
            soon, guessed = self._expires_soon(met, now), soon
            if not lost and soon == guessed:
                return None
            races, least = races + 1, stamps.time_of(met.stamp or "") + 1 if lost else 0
            waits = races - _RETRIES_AT_ONCE
            if waits > 0 and not give_way(self._scheduler, waits, began, self._deadline):
                raise Unavailable(_CONTENDED)

    def _updated(self, item: Any, stamp: str) -> list[Decision]:
        decoder = self._layout.decoder(self._writes[0].entity.name)
        record, unreadable = decoder.partial_record(decoder.item(item))
        decisions = [Decision(bytes(item), stamp, record)]
        self._check_late(decisions)
        for cause in unreadable.values():
            raise Unreadable(f"the update was stored, but {cause}", cause.key, cause.field)
        return decisions

    def _expires_soon(self, stored: Stored, now: float) -> bool:
        expiry = self._layout.decoder(self._writes[0].entity.name).item(stored.item).expiry.value
        return not is_visible(expiry, int(now) + stamps.STAMP_LIFETIME)

    def _contend(self) -> list[Decision]:
        began, races = self._scheduler.monotonic(), 0
        stored = [_ABSENT] * len(self._writes) if self._blind else self._read()
        while True:
            decisions = self._decide(stored)
            if (refusal := self._store(stored, decisions)) is None:
                return decisions
            if len(decisions) in refusal.failed_actions and (replayed := self.replay()) is not None:
                return replayed
            if self._blind or refusal.maybe_applied:
                stored = self._met(refusal)
                if self._went_through(decisions, stored, refusal):
                    self._check_late(decisions)
                    return decisions
            races += 1
            at_once = self._blind and races <= _RETRIES_AT_ONCE
            # A blind write wins by taking a later time, which only entities that are ordered by time allow.
            self._blind &= not any(w.entity.newest_by or w.entity.append_only for w in self._writes)
            self._blind &= all(
                s.stamp is None or s.has_order(w.entity) for w, s in zip(self._writes, stored, strict=True)
            )
            if not at_once and not give_way(self._scheduler, races, began, self._deadline):
                raise Unavailable(_CONTENDED)
            began = self._scheduler.monotonic()
            if not at_once and not self._blind:
                stored = self._read()

    def _went_through(self, decisions: list[Decision], met: list[Stored], refusal: AwsError) -> bool:
        """Whether a condition failed only because an earlier try of the same call was applied."""
        if any(d.item and d.stamp == item.stamp for d, item in zip(decisions, met, strict=True)):
            return True
        # It may have been applied, then overwritten. A transaction's token would have told.
        if refusal.maybe_applied and not self._transactional and self._writes[0].has_conditions:
            raise Unavailable(UNKNOWN_FATE)
        return False

    def _read(self) -> list[Stored]:
        found = self._tables.get_many(self._addresses, True, self._deadline).items
        return [self._stored(w, found.get(a)) for w, a in zip(self._writes, self._addresses, strict=True)]

    def _stored(self, write: Write, raw: Any) -> Stored:
        if raw is None:
            return _ABSENT
        decoder = self._layout.decoder(write.entity.name)
        item = decoder.item(raw)
        if not is_visible(item.expiry.value, self._backend.now()):
            return Stored(item.stamp.value, item=raw)
        known = {field.attribute for field in write.entity.fields.values()}
        known.update(self._layout.swept(write.entity.name))
        foreign = {
            name: value
            for name, value in (raw_attributes(raw).items() if write.kind == "update" else ())
            if name not in known and (not name.startswith(names.INTERNAL_PREFIX) or name in names.TRAIL)
        }
        record, unreadable = decoder.partial_record(item)
        return Stored(item.stamp.value, record, foreign, unreadable, raw)

    def _met(self, refusal: AwsError) -> list[Stored]:
        """The items as they were when a condition failed, or a little later."""
        return [self._stored(self._writes[0], item)] if (item := refusal.item) else self._read()

    def replay(self) -> list[Decision] | None:
        """What an earlier use of the idempotency key did. It makes none of the writes."""
        if self._receipt is None:
            return None
        raw = self._tables.get(self._receipt.address, True, self._deadline)
        replayed = raw and self._receipt.replay(self._layout, self._writes, raw, self._backend.now())
        if replayed and not late.receipt_holds(self._backend, self._layout, Receipted.of(raw, self._writes)):
            raise Unavailable(UNKNOWN_FATE)
        return replayed or None

    def _decide(self, stored: list[Stored]) -> list[Decision]:
        made: dict[int, Decision] = {}
        now = self._backend.stamp_time()
        for name, some in self._by_entity.items() if len(stored) > 1 else ():
            puts = {p: w for p, w in some.items() if w.kind == "put" and stored[p] is _ABSENT}
            if puts := puts if self._blind else {p: w for p, w in puts.items() if is_blind(w)}:
                together = decide_puts(list(puts.values()), self._layout.encoder(name), now, self._write_id)
                made.update(zip(puts, together, strict=False))
        return [made.get(p) or self._decide_one(p, item, now) for p, item in enumerate(stored)]

    def _decide_one(self, position: int, stored: Stored, now: float) -> Decision:
        write = self._writes[position]
        with blaming(self._numbers[position]):
            return decide(write, stored, self._layout.encoder(write.entity.name), now, self._write_id)

    def _store(self, stored: list[Stored], decisions: list[Decision]) -> AwsError | None:
        """Returns the error if another write got in between."""
        actions = list(map(self._action, self._writes, self._addresses, stored, decisions))
        if self._receipt:
            places = place_hashes(self._layout, self._writes, self._addresses)
            actions.append(self._receipt.put(decisions, self._backend.now(), stored[0].item, places))
        if self._accompanied:
            actions += self._companions(stored, decisions, MAX_ACTIONS - len(actions))
        self._transactional = not self._alone or len(actions) > 1 or self._writes[0].accumulates
        if not self._transactional and not decisions[0].item:
            self._check_current()
            return None
        _check_size([action.item for action in actions if isinstance(action, Put)])
        every = zip(self._writes, self._addresses, decisions, strict=True)
        sent = [(write.entity.name, address, d.item) for write, address, d in every if d.item]
        tables = self._tables
        call = partial(tables.transact, actions) if self._transactional else partial(tables.write, actions[0])
        try:
            refusal = self._send(sent, call)
        except AwsError as error:
            if error.bad_item:
                raise Invalid(f"DynamoDB refused the write ({error})") from None
            raise
        if refusal is None:
            self._check_late(decisions)
        return refusal

    def _send(self, sent: list[tuple[str, Address, bytes]], call: Callable[[float, OnThrottle], T]) -> T:
        self._check_current()
        self._is_late, heat = self._backend.lease.watch(self._layout), self._backend.heat
        answer = call(self._deadline, partial(heat.observe, self._layout, (), sent))
        if heat.watching:
            heat.observe(self._layout, sent, (), None)
        return answer

    def _check_current(self) -> None:
        check_current(self._backend, self._layout, set(self._by_entity))

    def _companions(self, stored: list[Stored], decisions: list[Decision], room: int) -> list[Action]:
        every = zip(self._writes, self._addresses, stored, decisions, strict=True)
        writes = [
            ItemWrite(write.entity.name, address, was.item, decision.item)
            for write, address, was, decision in every
        ]
        actions: list[Action] = []
        companions = companion_actions(self._backend, self._layout, writes, self._deadline, together=True)
        for number, some in zip(self._numbers, companions, strict=True):
            with blaming(number):
                if not isinstance(some, list):
                    raise some
            actions += some
        if len(actions) > room and not any(self._layout.is_moving(w.entity, w.address) for w in writes):
            cause = f"with each unique value that they take or free, they are over DynamoDB's limit of {MAX_ACTIONS}"
            raise Invalid(f"writes: {cause}; send fewer", "writes")
        if len(actions) > room:
            cause = "while items are being moved, each takes two of a transaction's 100 writes"
            raise Unavailable(f"{cause}; send fewer, or wait for the move", MOVE_RETRY_SECONDS)
        return actions

    def _check_late(self, decisions: list[Decision]) -> None:
        if not self._is_late():
            return
        every = zip(self._writes, self._addresses, decisions, strict=True)
        held = [
            late.holds(self._backend, self._layout, w.entity.name, a, d.stamp) for w, a, d in every if d.item
        ]
        if all(held):
            return
        if self._receipt:
            self._tables.write(self._receipt.put(None, self._backend.now()))
        raise Unavailable(UNKNOWN_FATE)

    def _action(self, write: Write, address: Address, stored: Stored, decision: Decision) -> Action:
        blind = self._blind and not write.entity.append_only
        expected = older_than(decision.order) if blind else unchanged(stored.stamp)
        return Put(address, decision.item, expected) if decision.item else ConditionCheck(address, expected)


def _check_size(items: list[bytes]) -> None:
    if sum(map(len, items)) > MAX_TRANSACTION_BYTES:
        size = sum(item_size(msgspec.json.decode(item)) for item in items)
        if size > MAX_TRANSACTION_BYTES:
            raise TooLarge(f"the transaction's items take {size:,} bytes, over the limit of 4 MB", "writes")
