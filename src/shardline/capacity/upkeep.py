"""What keeping a rollup current adds to its source's writes and storage."""

from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from shardline.capacity.traffic import NEW_ITEMS, WRITES
from shardline.capacity.units import ITEM_OVERHEAD, PARTITION_WRITES
from shardline.capacity.workload import Workload
from shardline.rollups.cost import PER_BATCH, Cost, rollup_cost
from shardline.rollups.recipe import Recipe
from shardline.schema.model import Entity

_POLLS = 4  # of each shard of a stream, a second
_STREAM_SHARDS = 4  # of a new table
_MOST_IN_BATCH = 1000
_CONTRIBUTION_BYTES = 140  # roughly, and of a rank too


class WriteUnits(Struct, frozen=True):
    """The units that one write costs one entity or rollup."""

    table: float
    indexes: dict[str, float]
    reads: float
    scattered: float = 0  # of `table`: what never piles up on one partition, whatever the skew

    @property
    def writes(self) -> float:
        return self.table + sum(self.indexes.values())


def upkeep(workload: Workload, rollup: Entity, operation: str) -> WriteUnits:
    """An update is taken to change what the rollup measures, and to stay in its group."""
    schema = workload.schema
    batch = stream_batch(workload, Recipe.of(schema, rollup.name).source)
    groups, size = _groups(workload, rollup, batch), ceil(workload.profile(rollup).sizes.mean)

    def cost(index: str | None, total_bytes: int) -> Cost:
        alone = replace(rollup, indexes={index: rollup.indexes[index]} if index else {})
        narrowed = replace(schema, entities=schema.entities | {rollup.name: alone})
        updating = operation not in (*NEW_ITEMS, "delete")
        return rollup_cost(narrowed, rollup.name, batch, groups, total_bytes, updating)

    table = cost(None, size)
    return WriteUnits(
        table=table.write_units,
        indexes={name: cost(name, size).write_units - table.write_units for name in rollup.indexes},
        reads=table.read_units + PER_BATCH.read_units / batch / len(schema.rollups),
        # Contributions have shards of their own, and a batch writes each total once, however hot it is.
        scattered=cost(None, 0).write_units if rollup.sort else table.write_units,
    )


def upkeep_bytes(workload: Workload) -> float:
    """Of what rollups store for each item of their sources."""
    recipes = [Recipe.of(workload.schema, rollup.name) for rollup in workload.schema.rollups]
    items = sum(workload.stored(recipe.source) * (1 + len(recipe.ranked)) for recipe in recipes)
    return items * (_CONTRIBUTION_BYTES + ITEM_OVERHEAD)


def stream_batch(workload: Workload, source: Entity) -> int:
    """The changes that gather in a shard of the stream between two polls."""
    rate = workload.stated(source).rate(*WRITES)
    units = rate * workload.profile(source).sizes.write_units
    shards = max(_STREAM_SHARDS * workload.schema.table_count, units / PARTITION_WRITES)
    return max(1, min(int(rate / shards / _POLLS), _MOST_IN_BATCH))


def _groups(workload: Workload, rollup: Entity, batch: int) -> int:
    """The groups that a batch is expected to touch. Without a sample, each change has its own."""
    skew = workload.profiles[rollup.name].groups
    if skew is None:
        return batch if rollup.key else 1
    chances = {size / skew.items: share for size, share in skew.partitions.items()}
    return max(1, round(sum(share / p * (1 - (1 - p) ** batch) for p, share in chances.items())))
