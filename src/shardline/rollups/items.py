"""The stored form of a rollup: totals, contributions and ranks. Frozen; docs/rollups.md describes it."""

from decimal import Decimal
from typing import Any
from zlib import crc32

import msgspec

from shardline import names
from shardline.catalog.layout import Layout
from shardline.format import keys, stamps
from shardline.format.encoder import Encoded, Encoder
from shardline.format.keys import END
from shardline.format.router import Address, Place, table_of
from shardline.format.system import json_value, system_item, values_in, with_values
from shardline.rollups.contributions import Contribution, Group, Position, short_hash
from shardline.rollups.recipe import Recipe
from shardline.rollups.totals import Measure, Totals
from shardline.schema.records import Columns

# A group's items are spread, so that a hot group is no hot partition. Finding an extreme asks each rank shard.
CONTRIBUTION_SHARDS = 32
RANK_SHARDS = 4
# A contribution that was withdrawn must outlast the stream's 24 hours, in which older records can come again.
WITHDRAWN_SECONDS = 7 * 86400

_StoredTotals = tuple[int, dict[str, tuple[int, Decimal, Decimal, list[tuple[Any, int]]]]]
_decode_totals = msgspec.json.Decoder(_StoredTotals).decode


class GroupItems:
    """Where one group's items are, and how they are written and read."""

    def __init__(self, layout: Layout, recipe: Recipe, group: Group) -> None:
        self.layout, self.recipe, self.group = layout, recipe, group
        self.complete = recipe.rollup.name not in layout.catalog.jobs
        self.unindexed = False  # the total was too long for the key of an index
        path, address = layout.table(recipe.rollup.name), group.address
        self._start, self._tables = names.INTERNAL_PREFIX + path.placement.prefix, path.placement.tables
        self._identity = path.partition_in(address.partition_key) + address.sort_key
        self._hash = short_hash(self._identity)

    def addresses(self) -> list[Address]:
        """What an update must read."""
        contributions = [self.contribution_address(change.item) for change in self.group.changes]
        sources = [change.source for change in self.group.changes if change.source]
        return [self.group.address, *contributions, *sources]

    def contribution_address(self, item: str) -> Address:
        return self._place(crc32(item.encode()) % CONTRIBUTION_SHARDS, self._hash).at(f"~{item}")

    def contribution_places(self) -> list[Place]:
        return [self._place(shard, self._hash) for shard in range(CONTRIBUTION_SHARDS)]

    def contribution_item(self, change: Contribution, now: float) -> bytes:
        kept: dict[str, Any] = {names.TTL: int(now) + WITHDRAWN_SECONDS}
        if change.values is not None:
            kept = json_value(self._by_attribute(change.values))
        return system_item(self.contribution_address(change.item), {names.STAMP: str(change.position)} | kept)

    def contribution_from(self, raw: Any) -> Contribution:
        sort_key, stamp, text = values_in(raw, names.SORT_KEY, names.STAMP, names.VALUE)
        values = self.recipe.values_of(self._by_field(msgspec.json.decode(text))) if text else None
        return Contribution(sort_key[1:], Position.parse(stamp), values)

    def rank_address(self, name: str, value: Any, item: str) -> Address:
        part = keys.key_part(self.recipe.source.fields[name].type, value)
        place = self._place(crc32(item.encode()) % RANK_SHARDS, self._rank_hash(name))
        return place.at(f"~{part}{END}{item}")

    def rank_places(self, name: str) -> list[Place]:
        return [self._place(shard, self._rank_hash(name)) for shard in range(RANK_SHARDS)]

    def rank_item(self, address: Address, value: Any) -> bytes:
        return system_item(address, json_value(value))

    def rank_from(self, name: str, raw: Any) -> tuple[Any, Address]:
        sort_key, text = values_in(raw, names.SORT_KEY, names.VALUE)
        value = self.recipe.kept(name, msgspec.json.decode(text))
        return value, self.rank_address(name, value, sort_key.rpartition(END)[2])

    def total_item(self, totals: Totals, now: float) -> bytes:
        """With a stamp of its own, even as a tombstone, so that no writer mistakes it for an earlier total."""
        record = self.group.key | (totals.shown(self.recipe) if totals.items else {})
        columns: Columns = {name: [value] for name, value in record.items()}
        if not totals.items:
            encoder = self.layout.encoder(self.recipe.rollup.name)
            return encoder.tombstones(columns, int(now * 1e6), now, stamps.new_write_id()).items[0]
        measures = {
            name: (measure.count, measure.sum, measure.squares, list(measure.known.items()))
            for name, measure in totals.measures.items()
        }
        state = totals.items, self._by_attribute(measures)
        return with_values(self._encoded(columns, now).items[0], json_value(state))

    def total_from(self, raw: Any) -> tuple[str | None, Totals]:
        """With its stamp, which is None if the group has never had an item."""
        if raw is None:
            return None, Totals()
        stamp, text = values_in(raw, names.STAMP, names.VALUE)
        count, stored = _decode_totals(text) if text else (0, {})
        measures = {
            name: Measure(n, total, squares, {self.recipe.kept(name, v): holders for v, holders in known})
            for name, (n, total, squares, known) in self._by_field(stored).items()
        }
        return stamp, Totals(count, measures)

    def _encoded(self, columns: Columns, now: float) -> Encoded:
        def encode(encoder: Encoder) -> Encoded:
            return encoder.puts(columns, int(now * 1e6), now, stamps.new_write_id())

        rollup = self.recipe.rollup
        if not (encoded := encode(self.layout.encoder(rollup.name))).errors:
            return encoded
        # Nobody is there to refuse, and failing would stop the stream for every other group.
        self.unindexed = True
        table, *indexes = self.layout.paths(rollup.name)
        fitting = [index for index in indexes if not encode(Encoder(rollup, [table, index], [])).errors]
        return encode(Encoder(rollup, [table, *fitting], []))

    def _rank_hash(self, name: str) -> str:
        return short_hash(self._identity + self.recipe.source.fields[name].attribute)

    def _by_attribute(self, values: dict[str, Any]) -> dict[str, Any]:
        """A field keeps its attribute when it is renamed."""
        return {self.recipe.source.fields[name].attribute: value for name, value in values.items()}

    def _by_field(self, stored: dict[str, Any]) -> dict[str, Any]:
        fields = map(self.recipe.source.fields.__getitem__, self.recipe.measured)
        return {field.name: stored[field.attribute] for field in fields if field.attribute in stored}

    def _place(self, shard: int, partition: str) -> Place:
        return Place(table_of(partition, shard, self._tables), f"{self._start}{shard}{END}{partition}")
