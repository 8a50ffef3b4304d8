"""The load on each key's hottest value, and the shards and tables that bring it under DynamoDB's limits."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from shardline.capacity.demand import Demand, bytes_per_item, item_demand, queries, resources, sharing_shards
from shardline.capacity.reads import billed_rate
from shardline.capacity.skew import KeyShare, Skew
from shardline.capacity.traffic import WRITES
from shardline.capacity.units import (
    GB,
    LOCAL_INDEX_BYTES,
    MONTH_SECONDS,
    PARTITION_READS,
    PARTITION_WRITES,
    TABLE_UNITS,
)
from shardline.capacity.workload import Basis, Workload
from shardline.schema.model import Entity, Index, next_split
from shardline.schema.parse import MAX_TABLES
from shardline.schema.parse_entities import MAX_SHARDS

# Of a limit. Traffic comes in bursts, and two shards can land on one of DynamoDB's partitions.
SAFE_USE = 0.7
HOT_SHARE = 0.2
LOPSIDED_SHARE = 0.5
_FEWEST_TELLING = 20  # items of one value; fewer say nothing about skew


class KeyLoad(Struct, frozen=True):
    """The hottest partition of a collection or of a global index. Units are a second, at the peak."""

    name: str
    index: str | None
    partition: tuple[str, ...]
    share: float
    basis: Basis
    hot: bool  # one value has a large share, or more load than is safe
    values: int | None  # distinct ones in the sample
    top: list[KeyShare]
    read_units: float
    write_units: float
    shards: int  # that the hottest partition has, or grows to
    range: tuple[int, int] | None  # of shards that grow
    use: float  # of a DynamoDB partition's limit, by one shard
    shards_needed: int | None  # None if no count is enough
    most_writes: float | None  # new items a second, over all values, at which its most shards throttle
    will_grow: bool = False  # its writes are the greater load, and it gets more shards if they are throttled


class Lopsided(Struct, frozen=True):
    """A field that partitions nothing, and would be hot if it did."""

    name: str
    field: str
    top: KeyShare
    shards_needed: int  # with one table, at the stated writes


class LocalIndexUse(Struct, frozen=True):
    """One shard of a collection's largest partition. Any local index holds every collection to 10 GB."""

    name: str
    gigabytes: float
    use: float
    months_to_fill: float | None  # from empty
    shards_needed: int | None


class Sharding(Struct, frozen=True):
    keys: list[KeyLoad]
    local_indexes: list[LocalIndexUse]
    tables_needed: int | None
    advised: Workload  # with the shards and tables that are needed


def with_splits(workload: Workload) -> Workload:
    """Each range's hottest partition grows as a stage would have it: for as long as its writes are throttled."""
    demand = item_demand(workload)
    for members, index in (*_table_keys(workload), *_index_keys(workload)):
        shards, most = (index or members[0]).shards, (index or members[0]).most_shards
        while shards < most and _heat(workload, demand, members, index.name if index else None).write_use > 1:
            shards = next_split(shards, most)
            workload = workload.with_shards(members, index, shards, hottest=True)
    return workload


def size_shards(workload: Workload) -> Sharding:
    """The table's shards, then the tables, then the global indexes' shards, since each spreads the next."""
    demand, advised = item_demand(workload), workload
    keys, local_indexes = [], []
    has_local = any(index.local for index in workload.schema.physical_indexes.values())
    for members, _ in _table_keys(workload):
        keys.append(load := _key_load(workload, advised, demand, members, None))
        advised = _with_enough(advised, members, None, load)
        if has_local and any(entity.sort for entity in members):
            local_indexes.append(use := _local_index_use(workload, members))
            if (use.shards_needed or 1) > advised.schema.entities[members[0].name].shards:
                shards = max(use.shards_needed or 1, load.shards_needed or 1)
                advised = advised.with_shards(members, None, shards)
    tables = _fewest(lambda count: _table_use(advised.with_tables(count)), MAX_TABLES)
    advised = advised.with_tables(max(tables or 1, workload.schema.table_count))
    for members, index in _index_keys(workload):
        keys.append(load := _key_load(workload, advised, demand, members, index))
        advised = _with_enough(advised, members, index, load)
    return Sharding(keys, local_indexes, tables, advised)


def lopsided_fields(workload: Workload) -> Iterator[Lopsided]:
    for entity in workload.schema.entities.values():
        rate = workload.stated(entity).rate(*WRITES) * workload.traffic.peak
        units = rate * workload.profile(entity).sizes.write_units
        for field, skew in workload.profiles[entity.name].fields.items():
            if _dominates(skew, LOPSIDED_SHARE):
                share = skew.top[0].share * skew.items / workload.profiles[entity.name].rows
                needed = ceil(units * share / PARTITION_WRITES / SAFE_USE)
                yield Lopsided(entity.name, field, skew.top[0], max(1, needed))


def _table_keys(workload: Workload) -> list[tuple[list[Entity], Index | None]]:
    """An entity that shares its partitions with no other is a collection too."""
    schema = workload.schema
    members = {e.collection: schema.collections.get(e.collection, [e]) for e in schema.entities.values()}
    return [(some, None) for some in members.values()]


def _index_keys(workload: Workload) -> list[tuple[list[Entity], Index | None]]:
    return [([e], i) for e in workload.schema.entities.values() for i in e.indexes.values() if not i.local]


def _with_enough(advised: Workload, members: list[Entity], index: Index | None, load: KeyLoad) -> Workload:
    needed = load.shards_needed or 1
    if needed <= load.shards or load.will_grow:
        return advised
    # Only throttled writes split a partition, so for reads it is the least that must rise.
    at_bound = load.range is not None and load.shards == load.range[1]
    return advised.with_shards(members, index, needed, hottest=at_bound)


def _dominates(skew: Skew, share: float) -> bool:
    return skew.top[0].share >= share and skew.top[0].share * skew.items >= _FEWEST_TELLING


def _fewest(use: Callable[[int], float], most: int) -> int | None:
    """The least count that is safe or, failing that, the least that is enough."""
    enough = None
    for count in range(1, most + 1):
        if (used := use(count)) <= SAFE_USE:
            return count
        enough = enough or (count if used <= 1 else None)
    return enough


def _table_use(workload: Workload) -> float:
    return (
        max(max(one.busiest_read_units, one.busiest_write_units) for one in resources(workload)) / TABLE_UNITS
    )


def _key_load(
    workload: Workload, advised: Workload, demand: Demand, members: list[Entity], index: Index | None
) -> KeyLoad:
    name = index.name if index else None
    heat = _heat(workload, demand, members, name)
    needed = _fewest(
        lambda shards: _heat(advised.with_shards(members, index, shards), demand, members, name).use,
        MAX_SHARDS,
    )

    def weight(entity: Entity) -> tuple[float, bool, bool, float]:
        (share, basis), units = workload.hottest(entity, index), demand[entity.name, name]
        return share * (units.read + units.write), basis != "guess", bool(entity.sort), share

    main = max(members, key=weight)
    (share, basis), profile = workload.hottest(main, index), workload.profile(main, index)
    if basis == "sample" and profile.skew:
        skewed = _dominates(profile.skew, HOT_SHARE)
    else:
        skewed = basis == "stated" and share >= HOT_SHARE
    profiles = [workload.profile(main, path) for path in sharing_shards(main, index)]
    each = sum(one.sizes.write_units * one.present for one in profiles)
    key, shards = index or main, workload.shards(main, index, hottest=True)
    grown = workload.with_shards(members, index, key.most_shards or shards, hottest=True)
    room = PARTITION_WRITES * _spread(grown, main, index)
    will_grow = shards < key.most_shards and heat.write_use >= heat.read_use
    return KeyLoad(
        name=main.name if index else main.collection,
        index=name,
        partition=key.partition,
        share=share,
        basis=basis,
        hot=(skewed and not main.rollup and bool(key.partition)) or heat.use > SAFE_USE,
        values=profile.skew.keys if profile.skew else None,
        top=profile.skew.top if profile.skew else [],
        read_units=heat.reads,
        write_units=heat.writes,
        shards=shards,
        range=(key.shards, key.most_shards) if key.most_shards else None,
        use=heat.use,
        shards_needed=needed,
        most_writes=room / (share * each) if share * each and not main.rollup else None,
        will_grow=will_grow,
    )


class _PartitionLoad(NamedTuple):
    """The hottest partition's units, and its busiest shard's use of the limits."""

    reads: float
    writes: float
    read_use: float
    write_use: float

    @property
    def use(self) -> float:
        return max(self.read_use, self.write_use)


def _heat(workload: Workload, demand: Demand, members: list[Entity], name: str | None) -> _PartitionLoad:
    reads = writes = shard_reads = shard_writes = 0.0
    for entity in (workload.schema.entities[member.name] for member in members):
        index = entity.indexes[name] if name else None
        share = workload.hottest(entity, index)[0] * workload.traffic.peak
        items, spread = demand[entity.name, name], _spread(workload, entity, index)
        asked = queries(workload, entity, index)
        queried = sum(billed_rate(q.stated, "query") * q.largest_units(q.hottest_shards) for q in asked)
        read, written = items.read - items.even_read, items.write - items.even_write
        reads += share * (read + queried)
        writes += share * written
        shard_reads += share * (read / spread + queried / workload.fan_out(entity, index, hottest=True))
        shard_writes += share * written / spread
    return _PartitionLoad(reads, writes, shard_reads / PARTITION_READS, shard_writes / PARTITION_WRITES)


def _spread(workload: Workload, entity: Entity, index: Index | None) -> int:
    """Over how many of DynamoDB's partition keys the items of one partition lie."""
    partition = set((index or entity).partition)
    if partition >= set(entity.key):
        return 1  # it is one item
    shards = workload.shards(entity, hottest=True)
    if index is None:
        return shards
    # An entry lives in its item's table, and the items of one partition reach a table for each shard.
    tables = workload.schema.table_count
    return workload.shards(entity, index, hottest=True) * (
        min(tables, shards) if partition >= set(entity.partition) else tables
    )


def _local_index_use(workload: Workload, members: list[Entity]) -> LocalIndexUse:
    size = growth = 0.0
    for entity in (member for member in members if member.sort):
        each = bytes_per_item(workload, entity, False) * workload.hottest(entity)[0]
        size += each * workload.stored(entity)
        growth += 0 if entity.expires else each * workload.growth(entity)
    room = LOCAL_INDEX_BYTES * members[0].shards
    return LocalIndexUse(
        name=members[0].collection,
        gigabytes=size / members[0].shards / GB,
        use=size / room,
        months_to_fill=room / growth / MONTH_SECONDS if growth else None,
        shards_needed=_fewest(lambda shards: size / shards / LOCAL_INDEX_BYTES, MAX_SHARDS),
    )
