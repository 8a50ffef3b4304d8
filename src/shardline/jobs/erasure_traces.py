"""An erasure's later jobs: its tombstones and our own items that quote the data, rollups' totals, and dead letters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from secrets import token_hex
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from shardline import names
from shardline.cached import cached_property
from shardline.catalog.compile import outlived_prefixes
from shardline.catalog.erasures import with_counts
from shardline.catalog.model import Catalog
from shardline.errors import Unavailable
from shardline.format import stamps
from shardline.format.paths import Prefixes, partition_hash
from shardline.format.router import Address, address_in, places_of
from shardline.format.system import json_value_in, system_item, values_in
from shardline.format.visibility import TOMBSTONE
from shardline.jobs.erasure import ErasureStep
from shardline.jobs.progress import PROGRESS_PREFIXES, is_outdated
from shardline.jobs.ranges import SPLITS, SplitRanges
from shardline.jobs.splitting import count_in
from shardline.jobs.step import Applied
from shardline.queue.erased_letters import erase_dead_letters
from shardline.rollups.withdraw import withdraw_group
from shardline.table.actions import EXISTS, Delete, Put, Update, unchanged
from shardline.table.tables import Segment
from shardline.write.erased import erased_among
from shardline.write.item_write import stamp_in
from shardline.write.receipts import RECEIPT_PREFIXES, item_attributes, record_in

_RESEND_SECONDS = 600  # after which the stream may have passed a tombstone by
_LETTERS = Segment(0)
_LOCK = Address(0, "~letters", "~lock")
_OVERRUN_SECONDS = 60  # past its deadline, by which a worker has ended


class EraseTraces(ErasureStep):
    def prefixes(self) -> list[Prefixes]:
        return [*super().prefixes(), RECEIPT_PREFIXES, PROGRESS_PREFIXES, (SPLITS, "~"), *self._outlived]

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        located = [(address_in(table, item), item) for item in items]
        self._strip_receipts([pair for pair in located if pair[0].starts([RECEIPT_PREFIXES])])
        traces = [(address, item) for address, item in located if self._is_trace(address, item)]
        if not all(self.for_each(self._remove, traces)):
            raise Unavailable("the rollups have yet to take out the erased items")
        return Applied()

    @cached_property
    def _outlived(self) -> list[Prefixes]:
        return outlived_prefixes(self.layout.catalog)

    def _is_trace(self, address: Address, item: Raw) -> bool:
        if self.owner(address):
            return self.is_own_tombstone(address, item)
        if address.partition_key == SPLITS:
            return self._quotes_partition(json_value_in(item, SplitRanges).partition)
        if address.starts([PROGRESS_PREFIXES]):
            return is_outdated(self.backend.tables, self.layout.catalog, item)
        return address.starts(self._outlived)

    def _remove(self, located: tuple[Address, Any]) -> bool:
        """False for a tombstone that the rollups have not seen yet."""
        (address, item), tables = located, self.backend.tables
        entity, expectation = self.owner(address), unchanged(stamp_in(item))
        unseen, sent = values_in(item, names.ERASED, names.DELETED_AT)
        if entity is None or entity not in self.rollups.values() or not unseen:
            tables.write(Delete(address, expectation))
            return True
        if stamps.time_of(sent) / 1e6 < self.backend.now() - _RESEND_SECONDS:
            tables.write(Put(address, self.tombstone(entity, address, item), expectation))
        return False

    def _strip_receipts(self, receipts: list[tuple[Address, Raw]]) -> None:
        """They stay, without the item, so that a late retry of their write is still not made again."""
        for entity, coverage in self.coverages.items():
            records = [record_in(self.stored, entity, item) for _, item in receipts]
            own = [n for n, record in enumerate(records) if None not in map(record.get, coverage.entity.key)]
            erased = erased_among(self.backend.tables, coverage, [records[n] for n in own])
            self.for_each(self._strip, [receipts[n] for n, gone in zip(own, erased, strict=True) if gone])

    def _strip(self, located: tuple[Address, Raw]) -> None:
        address, item = located
        if fields := item_attributes(item):
            self.backend.tables.write(Update(address, dict.fromkeys(fields), EXISTS))

    def _quotes_partition(self, partition: str) -> bool:
        """Whether a split's own item names an erased partition, or one that is no longer split."""
        hashed, stored = partition_hash(partition), self.stored
        split = [name for name in stored.schema.entities if hashed in stored.table(name).placement.splits]
        for name in self.coverages.keys() & split:
            coverage, table = self.coverages[name], stored.table(name)
            if coverage.tested <= set(table.partition):
                if coverage.covers(stored.encoder(name).partition_values(partition)):
                    return True
            elif not count_in(self.backend, places_of(table, partition), 1, visible=True):
                return True
        return not split


class EraseTotals(ErasureStep):
    """Every change of the erased items has been folded by now. An empty total is only a tombstone with a key."""

    def prefixes(self) -> list[Prefixes]:
        return [self.layout.table(name).prefixes for name in self.rollups]

    def visit(self, address: Address, item: Any) -> None:
        tables = self.backend.tables
        if (rollup := self.layout.owner_among(self.rollups, address)) is None:
            return
        # What expired items gave outlives them, unless the rollup has been built since the erasure began.
        if values_in(item, names.EXPIRY) != [TOMBSTONE] and address.starts(self.job.prefixes):
            key = self.layout.encoder(rollup).key_of(address.partition_key, address.sort_key)
            if self.coverages[self.rollups[rollup]].covers(key):
                withdraw_group(self.backend, self.layout, rollup, key, self.erasure.at // 10**6)
                item = tables.get(address)
        if item and values_in(item, names.EXPIRY) == [TOMBSTONE]:
            tables.write(Delete(address, unchanged(stamp_in(item))))


class EraseLetters(ErasureStep):
    def conclude(self, deadline: float) -> None:
        with self._alone(deadline):
            point = self.progress.checkpoint(_LETTERS)
            if point.done or self.name not in self.backend.lease.current(max_age=0).catalog.jobs:
                return  # a repeat of this task got here first
            turn = erase_dead_letters(self.backend, point.items, deadline)
            counts = replace(point, erased=point.erased + turn.cleared, dropped=point.dropped + turn.dropped)
            reached = replace(
                counts, items=point.items + turn.hidden, done=not turn.trouble, trouble=turn.trouble
            )
            self.progress.save(_LETTERS, reached)
        if turn.trouble:
            raise Unavailable(turn.trouble)

    def ended(self, catalog: Catalog) -> Catalog:
        point = self.progress.checkpoint(_LETTERS)
        return with_counts(super().ended(catalog), self.name, cleared=point.erased, dropped=point.dropped)

    @contextmanager
    def _alone(self, deadline: float) -> Iterator[None]:
        """One worker at a time, of all erasures: two would each hide letters that the other has to see."""
        backend, tables, stamp = self.backend, self.backend.tables, token_hex(8)
        until = int(backend.now() + max(0, deadline - backend.scheduler.monotonic())) + _OVERRUN_SECONDS
        held, lock = tables.get(_LOCK), system_item(_LOCK, {names.STAMP: stamp, names.VALUE: until})
        busy = held and int(values_in(held, names.VALUE)[0]) > backend.now()
        if busy or tables.write(Put(_LOCK, lock, unchanged(stamp_in(held) if held else None))) is not None:
            raise Unavailable("another worker to go through the dead letters")
        try:
            yield
        finally:
            tables.write(Delete(_LOCK, unchanged(stamp)))
