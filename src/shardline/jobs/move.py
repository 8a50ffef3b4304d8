"""The jobs that change where items lie: a move's copy and flip, and the growth of a global index."""

from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from shardline.catalog import moving
from shardline.catalog.model import Catalog, Part
from shardline.errors import Unavailable
from shardline.format.paths import AccessPath, Prefixes
from shardline.format.router import Address
from shardline.jobs.progress import Blocker
from shardline.jobs.step import JOBS_TO_END, Step, refusal_of
from shardline.schema.jsontext import to_json
from shardline.table.actions import Put, unchanged
from shardline.write.companions import check_current, reconcile
from shardline.write.item_write import stamp_in

_MOST_RACES = 3


class Copy(Step):
    """It starts once every writer keeps both sides, so only items that nobody has written since need it."""

    def prefixes(self) -> list[Prefixes]:
        return [self.layout.table(name).prefixes for name in self.layout.catalog.other_side]

    def awaited(self) -> list[str]:
        schema = self.layout.schema
        sources = (schema.entities[schema.source_by_rollup[name]] for name in self.layout.catalog.successors)
        if any(field.widening for source in sources for field in source.fields.values()):
            return [JOBS_TO_END]  # the rollups that answer meanwhile could not hold the numbers to come
        incoming, facts = self.layout.incoming or self.layout, self.facts()
        return [
            f"DynamoDB to create {index}"
            for name in self.layout.catalog.other_side
            for index in facts.awaited(incoming.schema, Part(name))
        ]

    def ended(self, catalog: Catalog) -> Catalog:
        assert catalog.move
        now, layout = self.backend.now(), self.layout
        late = now + catalog.timing.settle > catalog.move.flip_by  # for the last client to change sides
        if late and any(layout.mirror(name).may_prolong for name in layout.catalog.other_side):
            return moving.extended(catalog, now)
        return replace(moving.flipped(catalog), flipped_at=int(now), moved_since=catalog.move.began)

    def visit(self, address: Address, item: Raw) -> Blocker | None:
        entity = self.layout.owner_among(self.layout.catalog.other_side, address)
        if entity is None or not self.layout.is_moving(entity, address):
            return None
        if (reason := refusal_of(partial(self._store, entity, address, item), "new keys")) is None:
            return None
        key = self.layout.encoder(entity).key_of(address.partition_key, address.sort_key)
        return Blocker(address, f"{entity} {to_json(key).decode()}", reason)

    def _store(self, entity: str, address: Address, item: Any) -> None:
        backend, move = self.backend, self.layout.catalog.move
        assert move
        mirror, again = self.layout.mirror(entity), len(move.flip_limits) > 1
        if again and not mirror.is_due(item, *move.flip_limits[-2:]):
            return  # it has been copied, and does not fall due in the time that was added
        if (copy := mirror.copy(address, item, backend.now(), move.began, move.flip_by)) is None:
            return
        replaced = stamp_in(copy[1]) if again else None
        check_current(backend, self.layout, {entity})
        # Never over a writer's copy, which is newer than what the scan saw.
        met = backend.tables.write(Put(*copy, unchanged(replaced)))
        if met is None or (met.item and stamp_in(met.item) == stamp_in(copy[1])):
            return
        # Stamps cannot say which is right: a writer that knew of no move may have changed the item since.
        if not any(reconcile(backend, self.layout, entity, address) for _ in range(_MOST_RACES)):
            raise Unavailable(f"writers keep changing an item of {entity}")


class Flip(Step):
    """Nothing to scan. It ends once no client can still be reading the side that was left."""

    def ended(self, catalog: Catalog) -> Catalog:
        return moving.ended(catalog)


class Growth(Step):
    """Lets writers use the shards that a global index has gained, once every reader asks them."""

    def ended(self, catalog: Catalog) -> Catalog:
        def grown(path: AccessPath) -> AccessPath:
            return replace(path, placement=path.placement.grown())

        return super().ended(catalog.with_each_storage(lambda own: own.with_each_path(grown)))
