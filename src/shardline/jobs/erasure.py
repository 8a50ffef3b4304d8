"""An erasure's first job, which turns items into tombstones, and what all its jobs share."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from shardline import names
from shardline.cached import cached_property
from shardline.catalog.erasures import ERASURE_STEPS, Coverage, with_counts, with_erasure
from shardline.catalog.layout import Layout
from shardline.catalog.model import Catalog, Erasure
from shardline.errors import Invalid, Unavailable
from shardline.format import stamps
from shardline.format.paths import Prefixes
from shardline.format.router import Address, address_in
from shardline.format.system import system_item, values_in
from shardline.format.visibility import TOMBSTONE
from shardline.jobs.step import JOBS_TO_END, MOVE_TO_END, Applied, Step
from shardline.jobs.tasks import change_catalog
from shardline.read.scan import ScanPages
from shardline.schema.records import Record
from shardline.schema.selection import Selection
from shardline.table.backend import Backend
from shardline.table.facts import facts_of
from shardline.write.companions import companion_actions
from shardline.write.erased import marking
from shardline.write.item_write import ItemWrite, stamp_in

_MOST_RACES = 5


def begin_erasure(backend: Backend, selection: Selection) -> str:
    """Returns the name of its job."""
    if selection.tenant is None and selection.entity is None:
        raise Invalid("name a tenant or an entity to erase")
    catalog = backend.lease.current(max_age=0).catalog
    segments = facts_of(backend.tables, catalog.settings.table_count).segments
    after = change_catalog(backend, lambda now: with_erasure(now, selection, segments, backend.stamp_time()))
    return after.erasures[-1].name


def count_erasable(backend: Backend, selection: Selection) -> Counter[str]:
    """What an erasure would find, by entity. It scans the tables once."""
    catalog = with_erasure(backend.lease.current(max_age=0).catalog, selection, 0, backend.now())
    return EraseItems(backend, Layout(catalog), catalog.erasures[-1].name).count()


class ErasureStep(Step):
    def awaited(self) -> list[str]:
        """Until these have ended, an item may have another copy, or be counted in a rollup after its withdrawal."""
        catalog = self.layout.catalog
        if catalog.move:
            return [MOVE_TO_END]
        return [JOBS_TO_END] * any(job.kind in ("sweep", "rollup") for job in catalog.jobs.values())

    def ended(self, catalog: Catalog) -> Catalog:
        kinds = [kind for kind in ERASURE_STEPS if kind != "totals" or self.rollups or kind == self.job.kind]
        if not (later := kinds[kinds.index(self.job.kind) + 1 :]):
            return super().ended(catalog)
        segments = 0 if later[0] == "letters" else self.job.segments
        return catalog.with_job(self.name, later[0], segments, prefixes=self.job.prefixes)

    @cached_property
    def erasure(self) -> Erasure:
        return next(one for one in self.layout.catalog.erasures if one.name == self.name)

    @cached_property
    def stored(self) -> Layout:
        """With the removed entities."""
        catalog = self.layout.catalog
        return Layout(catalog.overlaid(catalog.removed)) if catalog.removed else self.layout

    @cached_property
    def coverages(self) -> dict[str, Coverage]:
        entities = self.stored.schema.entities
        return {
            name: Coverage(self.layout.catalog, entities[name], [self.erasure])
            for name in self.erasure.conditions
            if name in entities
        }

    @cached_property
    def rollups(self) -> dict[str, str]:
        """Those of the erased entities, each with its source."""
        return {name: of for name, of in self.layout.schema.source_by_rollup.items() if of in self.coverages}

    def prefixes(self) -> list[Prefixes]:
        return [self.stored.table(name).prefixes for name in self.coverages]

    def owner(self, address: Address) -> str | None:
        return self.stored.owner_among(self.coverages, address)

    def is_own_tombstone(self, address: Address, item: Any) -> bool:
        return bool(self.owner(address)) and self.erasure.id in values_in(item, names.ERASED, names.WITHDRAWN)

    def tombstone(self, entity: str, address: Address, stored: Any) -> bytes:
        """It keeps out every write that was queued before it, whatever its version."""
        at, stamp = int(self.backend.stamp_time() * 1e6), stamp_in(stored)
        own = self.coverages[entity].entity
        if stamp and not own.newest_by and not own.append_only and stamps.has_order(stamp, False):
            at = max(at, stamps.time_of(stamp) + 1)
        order = stamps.NO_VERSION if own.newest_by else stamps.time_order(at)
        values = {
            names.STAMP: order + stamps.DELETE + stamps.new_write_id(),
            names.DELETED_AT: stamps.time_order(at),
            names.EXPIRY: TOMBSTONE,
            names.ERASED: self.erasure.id,
        }
        return system_item(address, values)


class EraseItems(ErasureStep):
    """Expired items and earlier tombstones too. The stream takes each out of the rollups."""

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        located = [(address_in(table, item), item) for item in items]
        covered = [(address, item) for address, item in located if self._covered(address, item)]
        self.for_each(self._erase, covered)
        # An earlier try at this page may have erased some, and has not counted them.
        return Applied(erased=len(covered) + sum(self.is_own_tombstone(*pair) for pair in located))

    def ended(self, catalog: Catalog) -> Catalog:
        points = self.progress.checkpoints()
        return with_counts(super().ended(catalog), self.name, items=sum(point.erased for point in points))

    def count(self) -> Counter[str]:
        counts = Counter(dict.fromkeys(self.coverages, 0))
        for table, page in ScanPages(self.backend.tables, self.layout.schema.table_count, self.prefixes()):
            for item in page.items:
                if covered := self._covered(address_in(table, item), item):
                    counts[covered[0]] += 1
        return counts

    def _covered(self, address: Address, item: Any) -> tuple[str, Record] | None:
        """Its entity, and what is known of its fields."""
        if item is None or (entity := self.owner(address)) is None:
            return None
        decoder = self.stored.decoder(entity, tuple(sorted(self.coverages[entity].tested)))
        record = self.stored.encoder(entity).key_of(address.partition_key, address.sort_key)
        if (decoded := decoder.item(item)).expiry.value != TOMBSTONE:
            values, unreadable = decoder.partial_record(decoded)
            record = {name: value for name, value in values.items() if name not in unreadable} | record
        elif any(values_in(item, names.ERASED, names.WITHDRAWN)):
            return None
        return (entity, record) if self.coverages[entity].covers(record) else None

    def _erase(self, located: tuple[Address, Any]) -> None:
        (address, item), tables = located, self.backend.tables
        for _ in range(_MOST_RACES):
            if (covered := self._covered(address, item)) is None:
                return
            entity, record = covered
            write = ItemWrite(entity, address, item, self.tombstone(entity, address, item))
            actions, coverage = [write.action], self.coverages[entity]
            if entity in self.layout.schema.entities:
                [companions] = companion_actions(self.backend, self.layout, [write], None)
                if not isinstance(companions, list):
                    raise companions
                actions += companions
            if coverage.needs_marks and (mark := coverage.mark_of(record)):
                actions.append(marking(mark, self.erasure, self.backend.now()))
            if (tables.transact(actions) if actions[1:] else tables.write(write.action)) is None:
                return
            item = tables.get(address)
        raise Unavailable("writers keep changing an item that is to be erased")
