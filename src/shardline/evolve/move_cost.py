"""What a move will take, from the size of the tables. Pure."""

from shardline.catalog.model import Timing
from shardline.schema.model import Schema
from shardline.table.facts import TableFacts
from shardline.wording import counted

_COPIES_A_SECOND = 3000  # four workers with eight writes in flight, at about 10 ms each
_READS_FOR_A_ROLLUP = 6  # of an item's copy and its sweep
_SHARE_OF_CAPACITY = 0.5  # of provisioned tables, as the workers rest at every throttle


def move_cost(facts: TableFacts, schema: Schema, timing: Timing) -> str:
    """DynamoDB counts the items of all entities together, so this is for a move of them all."""
    own = 2 * max(facts.items, facts.size >> 10)
    seconds = facts.items / _COPIES_A_SECOND
    if schema.capacity:  # which autoscaling raises for the move, as for any load
        seconds = max(seconds, own / (schema.capacity.write[1] * schema.table_count * _SHARE_OF_CAPACITY))
    sources = list(schema.source_by_rollup.values())
    followers = max(
        (_READS_FOR_A_ROLLUP * sources.count(name) + one.publish for name, one in schema.entities.items()),
        default=0,
    )
    reads = (3 * facts.size >> 12) + followers * facts.items  # the sweep's scan meets both copies
    writes, minutes = own + 2 * facts.index_units, max(60, seconds + 4 * timing.settle) / 60
    return (
        f"The move reads the tables twice and writes each of up to {facts.items:,} items twice: about "
        f"{writes:,} write units and {reads:,} read units, in {counted(minutes, 'minute')}."
    )
