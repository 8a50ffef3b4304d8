"""The schema, the traffic and the samples together. What is stated wins over a sample, and that over a guess."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shardline.capacity.profile import PathProfile, Profile
from shardline.capacity.traffic import NEW_ITEMS, WRITES, PathTraffic, Traffic
from shardline.capacity.units import MONTH_SECONDS, Sizes
from shardline.format.stamps import new_write_id
from shardline.schema.model import Entity, Index, Schema
from shardline.schema.types import BOOL

Basis = Literal["stated", "sample", "schema", "guess"]

GUESSED_SHARE = 0.01
HORIZON_SECONDS = 12 * MONTH_SECONDS  # how long items pile up, where their number is not stated


class Workload(Struct, frozen=True):
    """In each method, no index means the table."""

    schema: Schema
    traffic: Traffic
    profiles: dict[str, Profile]
    splits: dict[tuple[str, str | None], int] = {}  # by entity and index: what the hottest partition grows to

    def stated(self, entity: Entity, index: Index | None = None) -> PathTraffic:
        return self.traffic.of(entity.name, index.name if index else None)

    def profile(self, entity: Entity, index: Index | None = None) -> PathProfile:
        return self.profiles[entity.name].paths[index.name if index else None]

    def size_basis(self, entity: Entity) -> Basis:
        if self.stated(entity).size:
            return "stated"
        return "sample" if self.profiles[entity.name].rows else "guess"

    def shards(self, entity: Entity, index: Index | None = None, hottest: bool = False) -> int:
        index = None if index and index.local else index
        least = (index or entity).shards
        return self.splits.get((entity.name, index.name if index else None), least) if hottest else least

    def fan_out(self, entity: Entity, index: Index | None = None, hottest: bool = False) -> int:
        return self.shards(entity, index, hottest) * (
            self.schema.table_count if index and not index.local else 1
        )

    def hottest(self, entity: Entity, index: Index | None = None) -> tuple[float, Basis]:
        """The share of a path's traffic, and of its items, that one partition gets."""
        index = None if index and index.local else index
        partition = (index or entity).partition
        if (share := self.stated(entity, index).hottest) is not None:
            return share, "stated"
        if not partition:
            return 1, "schema"
        if skew := self.profile(entity, index).skew:
            return skew.top[0].share, "sample"
        if all(entity.fields[name].type is BOOL for name in partition):
            return 0.5 ** len(partition), "guess"
        return GUESSED_SHARE, "guess"

    def partitions(self, entity: Entity, index: Index | None = None) -> dict[int, float]:
        """By the number of items that a query matches, the share of queries. Keys are asked for as often as
        they occur."""
        stated, skew = self.stated(entity, index), self.profile(entity, index).skew
        if set((index or entity).partition) >= set(entity.key):
            return {1: 1}
        if stated.rows:
            return {stated.rows: 1}
        return skew.partitions if skew else {stated.limit: 1}

    def stored(self, entity: Entity) -> float:
        """Items in the table: as stated, or else the sample and a year of new ones."""
        stated = self.stated(entity)
        if stated.items:
            return stated.items
        kept = (entity.expires and entity.expires.after_seconds) or HORIZON_SECONDS
        return self.profiles[entity.name].items + self.growth(entity) * kept

    def growth(self, entity: Entity) -> float:
        """Items a second, before any expire."""
        stated = self.stated(entity)
        return max(0, stated.rate(*NEW_ITEMS) - stated.rate("delete"))

    def with_shards(
        self, entities: list[Entity], index: Index | None, shards: int, hottest: bool = False
    ) -> "Workload":
        """For every partition, or for the `hottest` alone."""
        changed, splits = dict(self.schema.entities), dict(self.splits)
        for entity in (changed[entity.name] for entity in entities):
            key = entity.indexes[index.name] if index else entity
            splits[entity.name, index.name if index else None] = shards
            least, most = key.shards if hottest else shards, key.most_shards and max(key.most_shards, shards)
            key = replace(key, shards=least, most_shards=most)
            changed[entity.name] = (
                replace(entity, indexes=entity.indexes | {key.name: key}) if isinstance(key, Index) else key
            )
        return replace(self, schema=replace(self.schema, entities=changed), splits=splits)

    def with_tables(self, count: int) -> "Workload":
        return replace(self, schema=replace(self.schema, table_count=count))


def as_written(schema: Schema, profile: Profile, stated: PathTraffic) -> Profile:
    """With the size that is stated, or with the write id that single writes leave on an item."""
    id_bytes = len(new_write_id()) * (stated.rate(*WRITES) > 2 * stated.rate("ingest"))
    physical = schema.physical_indexes

    def sizes(index: str | None, measured: Sizes) -> Sizes:
        if stated.size:
            whole = index is None or physical[index].attributes is None
            return Sizes({stated.size: 1}) if whole or measured.mean > stated.size else measured
        return measured.plus(id_bytes) if id_bytes else measured

    paths = {
        name: replace(path, sizes=sizes(name, path.sizes), overhead=path.overhead + id_bytes)
        for name, path in profile.paths.items()
    }
    return replace(profile, paths=paths)
