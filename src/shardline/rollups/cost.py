"""What keeping a rollup current costs, on top of the write to its source."""

from math import ceil

from msgspec import Struct

from shardline.rollups.recipe import Recipe
from shardline.schema.model import Schema
from shardline.table.tables import MAX_ACTIONS

_TRANSACTIONAL = 2  # write units for each KB


class Cost(Struct, frozen=True):
    read_units: float
    write_units: float  # those of the rollup's indexes included
    requests: float


# The function reads the deployed schema once for each batch, whatever the number of rollups.
PER_BATCH = Cost(read_units=1, write_units=0, requests=1)


def rollup_cost(
    schema: Schema, rollup: str, batch: int, groups: int, total_bytes: int, updating: bool
) -> Cost:
    """The cost of each change of a source item, when a batch of `batch` changes falls evenly on `groups` groups.

    A change is an insert, a delete or, if `updating`, an update of every field that the rollup uses; one that
    changes none of them is free. A move between groups is a delete and an insert.
    `total_bytes` is the size of a group's total. The size of a group makes no difference.
    """
    recipe = Recipe.of(schema, rollup)
    groups = min(groups or batch, batch)
    in_group = ceil(batch / groups)
    totals = groups * ceil(in_group / recipe.changes_per_transaction)
    transactions = ceil(totals / max(1, MAX_ACTIONS // (recipe.actions * (1 + in_group))))

    total_units = ceil(total_bytes / 1024)
    index_units = 0
    for index in recipe.rollup.indexes.values():
        moves = not recipe.values.keys().isdisjoint(index.key)
        index_units += (2 if moves else 1) * (total_units if index.holds is None else 1)

    ranks = len(recipe.ranked) * (2 if updating else 1)
    shared_units = (_TRANSACTIONAL * total_units + index_units) * totals / batch
    return Cost(
        read_units=1 + ceil(total_bytes / 4096) * totals / batch,
        write_units=_TRANSACTIONAL * (1 + ranks) + shared_units,
        requests=2 * transactions / batch,
    )
