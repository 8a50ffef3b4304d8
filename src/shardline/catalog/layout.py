"""A catalog, ready for use: each entity's access paths, encoder and decoders."""

from collections.abc import Iterable
from functools import cache, lru_cache

from msgspec.structs import replace

from shardline import names
from shardline.cached import cached_property
from shardline.catalog.items import check_level
from shardline.catalog.mirror import Mirror
from shardline.catalog.model import Catalog, Storage
from shardline.errors import Unavailable
from shardline.format.decoder import Decoder
from shardline.format.encoder import Encoder
from shardline.format.paths import AccessPath
from shardline.format.reservations import Reservation, reservation_of, unique_id
from shardline.format.router import Address, is_home
from shardline.schema.records import Record

BACKFILL_RETRY_SECONDS = 10


class Layout:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.schema = catalog.schema
        # Each is made on first use, so that a cold start pays for one entity only.
        self.paths = cache(self._paths)
        self.encoder = cache(self._encoder)
        self.growing_paths = cache(self._growing_paths)
        self.mirror = cache(self._mirror)
        self.left_sides = cache(self._left_sides)
        self.decoder = lru_cache(256)(self._decoder)

    def table(self, entity: str) -> AccessPath:
        return self.catalog.entities[entity].table

    def has(self, entity: str, path: AccessPath) -> AccessPath | None:
        """A path of an earlier layout as it is in this one, unless it has been removed or built anew."""
        own = self.catalog.entities.get(entity)
        found = own and own.paths.get(path.name)
        return found if found and found.placement.prefix == path.placement.prefix else None

    @cached_property
    def incoming(self) -> "Layout | None":
        """As it will be once the move has flipped and the rollups' successors have taken over."""
        move = self.catalog.move
        coming = self.catalog.successors | (move.others if move and move.step == "mirror" else {})
        return Layout(self.catalog.overlaid(coming)) if coming else None

    @cached_property
    def succeeding(self) -> "Layout":
        """With the rollups that are being built in the place of those that answer."""
        if not self.catalog.successors:
            return self
        return Layout(
            replace(self.catalog, entities=self.catalog.entities | self.catalog.successors, successors={})
        )

    def keeps(self, entity: str, path: AccessPath) -> bool:
        """Whether a path of an earlier layout is still whole and current, on either side of a move."""
        sides = [own.paths.get(path.name) for own in self.sides(entity) if own]
        return any(side and side.ready and side.placement.grown() == path.placement.grown() for side in sides)

    def holds(self, entity: str, address: Address) -> bool:
        """Whether a stored item is one of this entity's, and where readers look for it."""
        return is_home(self.table(entity), address.partition_key, address.sort_key)

    def owner_among(self, entities: Iterable[str], address: Address) -> str | None:
        return next((name for name in entities if self.holds(name, address)), None)

    def sides(self, entity: str) -> tuple[Storage | None, Storage | None]:
        """How writers store an entity's items, and their copies."""
        return self.catalog.entities.get(entity), self.catalog.other_side.get(entity)

    def is_moving(self, entity: str, address: Address) -> bool:
        move, other = self.catalog.move, self.sides(entity)[1]
        if move is None or other is None:
            return False
        return not move.split or not is_home(other.table, address.partition_key, address.sort_key)

    def may_have_strays(self, entity: str) -> bool:
        """Whether its indexes may hold the other copies of a split partition's items, even of one not yet known."""
        own, move = self.catalog.entities[entity], self.catalog.move
        splitting = bool(move and move.split) or any(job.split for job in self.catalog.jobs.values())
        return splitting or bool(own.entity.most_shards or own.table.placement.splits)

    def copies(self, entity: str, address: Address) -> set[Address]:
        """Everywhere that an item is kept."""
        other = self.mirror(entity).address(address) if self.is_moving(entity, address) else None
        return {address, other or address}

    def home_of(self, entity: str, copy: Address) -> Address | None:
        """Where readers look for an item, given where the latest move or a split has left a copy of it."""
        for own, mirror in self.left_sides(entity):
            if copy.starts([own.table.prefixes]):
                return mirror.address(copy)
        return None

    def reservations(self, name: str, record: Record) -> list[Reservation]:
        """Of an item's unique values."""
        entity, catalog = self.schema.entities[name], self.catalog
        tables = catalog.receipt_tables or self.schema.table_count
        generations = (catalog.generations.get(unique_id(entity, fields), 0) for fields in entity.unique)
        every = zip(entity.unique, generations, strict=True)
        return list(filter(None, (reservation_of(entity, *pair, tables, record) for pair in every)))

    def swept(self, entity: str) -> set[str]:
        """The attributes that are being removed from an entity's items."""
        return {name for job in self.catalog.jobs.values() if job.entity == entity for name in job.attributes}

    def check_ready(self, entity: str) -> None:
        if not self.table(entity).ready:
            raise Unavailable(f"{entity} is being backfilled; see `shardline status`", BACKFILL_RETRY_SECONDS)

    def check_writer(self) -> None:
        check_level(self.catalog.writers_need, "write to")

    def _growing_paths(self, name: str) -> list[AccessPath]:
        """Those whose partitions may get more shards."""
        entity = self.schema.entities[name]
        return [p for p in self.paths(name) if p.kind != "local" and entity.declaring(p.index).most_shards]

    def _mirror(self, entity: str) -> Mirror:
        own, other = self.sides(entity)
        assert own and other
        return Mirror(own, other)

    def _left_sides(self, entity: str) -> list[tuple[Storage, Mirror]]:
        own = self.catalog.entities[entity]
        return [(side, Mirror(side, own)) for side in (own, self.catalog.left.get(entity)) if side]

    def _paths(self, entity: str) -> list[AccessPath]:
        return list(self.catalog.entities[entity].paths.values())

    def _encoder(self, name: str) -> Encoder:
        entity = self.schema.entities[name]
        local = [i for i in self.schema.physical_indexes.values() if i.local and i.name in entity.indexes]
        paired = entity.publish and name in self.catalog.other_side
        return Encoder(entity, self.paths(name), local, paired=paired)

    def _decoder(
        self, name: str, fields: tuple[str, ...] | None = None, position: str = names.SORT_KEY
    ) -> Decoder:
        entity = self.schema.entities[name]
        return Decoder(entity, tuple(entity.fields) if fields is None else fields, position)
