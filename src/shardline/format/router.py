"""Where a key lives, and which places hold a partition. Frozen: stored keys depend on it."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import repeat
from operator import add
from struct import Struct as Packed
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from shardline import names
from shardline.cached import cached_property
from shardline.format import wire
from shardline.format.keys import BOTTOM, TOP
from shardline.format.paths import AccessPath, Placement, Prefixes, partition_hash

# Of a key's digest. They differ, so that each table gets every shard of an index.
_TABLE_SHARD, _INDEX_SHARD = Packed(">I12x"), Packed(">4xI8x")
_new_digest = blake2b(digest_size=16).copy  # twice as fast as making one


class Address(Struct, frozen=True, gc=False):
    """Where an item lives."""

    table: int
    partition_key: str
    sort_key: str

    def key(self) -> dict[str, Any]:
        return {names.PARTITION_KEY: {"S": self.partition_key}, names.SORT_KEY: {"S": self.sort_key}}

    def item(self) -> bytes:
        """One that has nothing but this key, in DynamoDB JSON."""
        return wire.encode(self.key())

    def starts(self, prefixes: Iterable[Prefixes]) -> bool:
        return any(
            self.partition_key.startswith(one) and self.sort_key.startswith(other) for one, other in prefixes
        )


class _Keys(Struct, rename={"partition": names.PARTITION_KEY, "sort": names.SORT_KEY}, gc=False):
    partition: wire.Text
    sort: wire.Text


_decode_keys: Any = msgspec.json.Decoder(_Keys).decode


def address_in(table: int, item: Any) -> Address:
    """Of an item or a key in DynamoDB JSON."""
    keys = _decode_keys(item)
    return Address(table, keys.partition.value, keys.sort.value)


class Place(Struct, frozen=True, gc=False):
    """One shard of one partition."""

    table: int
    partition_key: str

    def at(self, sort_key: str) -> Address:
        return Address(self.table, self.partition_key, sort_key)


class Routes:
    """Of a run of items of one entity, given the text of their partition values and their sort keys."""

    def __init__(self, table: AccessPath, partitions: Sequence[str], sort_keys: Sequence[str]) -> None:
        self._partitions, self._sort_keys = partitions, sort_keys
        count = table.placement.tables
        shards, self.partition_keys = self._placed(table.placement, partitions, _TABLE_SHARD)
        self.tables = [0] * len(shards)
        if count > 1:
            self.tables = [table_of(*pair, count) for pair in zip(partitions, shards, strict=True)]

    @cached_property
    def digests(self) -> list[bytes]:
        return list(map(key_digest, map(add, self._partitions, self._sort_keys)))

    def index_partition_keys(self, index: AccessPath, partitions: Sequence[str]) -> list[str]:
        return self._placed(index.placement, partitions, _INDEX_SHARD)[1]

    def _placed(
        self, base: Placement, partitions: Sequence[str], part: Packed
    ) -> tuple[list[int], list[str]]:
        """Each item's shard and partition key."""
        count = base.used
        shards = (
            [number % count for (number,) in part.iter_unpack(b"".join(self.digests))]
            if count > 1
            else [0] * len(partitions)
        )
        keys = base.partition_keys(shards, partitions)
        if base.splits and (
            split := {text for text in set(partitions) if partition_hash(text) in base.splits}
        ):
            for row, text in enumerate(partitions):
                if text in split:
                    own = base.at(text, self._sort_keys[row])
                    shards[row] = part.unpack(self.digests[row])[0] % own.used
                    keys[row] = own.partition_key(shards[row], text)
        return shards, keys


def address_of(table: AccessPath, partition: str, sort_key: str) -> Address:
    """As `Routes` gives it, in a third of the time that those take for one key."""
    base = table.placement
    own = base.at(partition, sort_key) if base.splits else base
    shard = _TABLE_SHARD.unpack(key_digest(partition + sort_key))[0] % count if (count := own.used) > 1 else 0
    number = table_of(partition, shard, base.tables) if base.tables > 1 else 0
    return Address(number, own.partition_key(shard, partition), sort_key)


def places_of(
    path: AccessPath, partition: str, span: tuple[str, str] = (BOTTOM, TOP)
) -> list[tuple[Place, tuple[str, str]]]:
    """Every place that holds a part of a span of one partition, with that part."""
    places: list[tuple[Place, tuple[str, str]]] = []
    for placement, (low, high) in path.placement.spans(partition):
        # An index has another order than the one that a split follows.
        own = span if path.index else (max(low, span[0]), min(high, span[1]))
        if own[0] > own[1] or (own[0] == own[1] and own != span):
            continue
        keys = placement.partition_keys(range(placement.shards), repeat(partition))
        if path.is_global:  # an index entry lives in its item's table
            places += [(Place(table, key), own) for table in range(placement.tables) for key in keys]
        else:
            places += [
                (Place(table_of(partition, n, placement.tables), key), own) for n, key in enumerate(keys)
            ]
    return list(dict.fromkeys(places)) if path.placement.splits else places


def is_home(table: AccessPath, partition_key: str, sort_key: str) -> bool:
    """Whether an item is one of this path's, and where readers look for it. A move's other copy is not."""
    placement = table.placement
    if placement.splits and partition_key.startswith(placement.prefix):
        placement = placement.at(table.partition_in(partition_key), sort_key)
    return placement.holds(partition_key) and sort_key.startswith(table.sort_prefix)


def key_digest(identity: str) -> bytes:
    """Of an item's partition text followed by its sort key."""
    digest = _new_digest()
    digest.update(identity.encode())
    return digest.digest()


def table_of(partition: str, shard: int, table_count: int) -> int:
    # Partitions start on different tables, so that all are used even with one shard.
    return (crc32(partition.encode()) + shard) % table_count
