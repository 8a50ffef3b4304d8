"""What in a plan needs attention, in sentences."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from shardline.capacity.bill import provisioned
from shardline.capacity.demand import resources
from shardline.capacity.reads import ReadCost
from shardline.capacity.sharding import SAFE_USE, KeyLoad, LocalIndexUse, Sharding
from shardline.capacity.units import ACCOUNT_UNITS, NEW_TABLE_READS, NEW_TABLE_WRITES, TABLE_UNITS
from shardline.capacity.workload import Workload
from shardline.catalog.model import qualified
from shardline.schema.parse import MAX_TABLES
from shardline.schema.parse_entities import MAX_SHARDS
from shardline.wording import counted, key_name, number, percent


class Finding(Struct, frozen=True):
    level: Literal["problem", "warning"]  # a problem throttles or refuses requests
    text: str


def findings(workload: Workload, sharding: Sharding, reads: list[ReadCost]) -> list[Finding]:
    found = [
        *(_hot_key(key) for key in sharding.keys if key.hot),
        *(_filling(use) for use in sharding.local_indexes if use.use > SAFE_USE),
        *_table_limits(workload, sharding),
        *(_fetching(cost) for cost in reads if cost.rate and cost.for_fetches > cost.eventual / 2),
        *_unused_samples(workload),
    ]
    return sorted(found, key=lambda finding: finding.level != "problem")


def _hot_key(key: KeyLoad) -> Finding:
    value = key.top[0].value if key.basis == "sample" else "one value"
    text = f"Hot key: {qualified(key.name, key.index)} is "
    if key.partition:
        text += f"partitioned by {key_name(key.partition)}, and {value} has {percent(key.share)} of it"
    else:
        text += "all one partition"
    text += " (a guess)." if key.basis == "guess" else "."
    if key.use <= SAFE_USE or key.will_grow:
        shards = f"up to {key.range[1]} shards" if key.range else counted(key.shards, "shard")
        limit = f"With {shards} it throttles at about {number(key.most_writes)} writes a second."
        return Finding("warning", f"{text} {limit}")
    text += f" At the peak one shard is at {percent(key.use)} of DynamoDB's limit."
    if key.shards_needed is None:
        text += (
            f" No shard count up to {MAX_SHARDS} is enough: shards divide a partition's items, but every query"
            " asks every shard, and one item is never divided. Add a field to the key, or cache the reads."
        )
    else:
        text += f" It needs {counted(key.shards_needed, 'shard')}."
    return Finding("problem" if key.use > 1 else "warning", text)


def _filling(use: LocalIndexUse) -> Finding:
    text = (
        f"A shard of the largest partition of {use.name} reaches {number(use.gigabytes)} GB, and with a local"
        " index in the schema DynamoDB refuses writes past 10 GB. Make the local indexes global"
    )
    text += f", or use {counted(use.shards_needed, 'shard')}." if use.shards_needed else "."
    return Finding("problem" if use.use > 1 else "warning", text)


def _table_limits(workload: Workload, sharding: Sharding) -> Iterator[Finding]:
    used, sudden = resources(workload), []
    for one in used:
        name = f"the index {one.index}" if one.index else "a table"
        for kind, units, at_first in (
            ("read", one.busiest_read_units, NEW_TABLE_READS),
            ("write", one.busiest_write_units, NEW_TABLE_WRITES),
        ):
            load = f"At the peak {name} takes {number(units)} {kind} units a second"
            if units > TABLE_UNITS:
                yield Finding("problem", f"{load}, and the default quota is {TABLE_UNITS:,}.")
            elif one.capacity and units > (most := getattr(one.capacity, kind)[1]):
                yield Finding("problem", f"{load}, and its capacity ends at {most:,}.")
            elif not one.capacity and units > at_first:
                then = "and then up to twice its earlier peak. Raise the load in steps, 30 minutes apart"
                sudden.append(
                    Finding("warning", f"{load}. New and on demand, it takes {at_first:,}, {then}.")
                )
    yield from sudden[:1]  # the advice is the same for all
    if sharding.tables_needed is None:
        yield Finding(
            "problem", f"{MAX_TABLES} tables are not enough. Ask AWS to raise the quota of a table."
        )
    if workload.schema.capacity:
        units = max(provisioned(used, workload.schema.table_count, workload.traffic.peak))
        if units > ACCOUNT_UNITS:
            quota = f"an account's default quota is {ACCOUNT_UNITS:,}. Ask AWS to raise it, or go on demand"
            yield Finding("problem", f"At the peak autoscaling provisions {units:,} units, and {quota}.")


def _fetching(cost: ReadCost) -> Finding:
    return Finding(
        "warning",
        f"A query of {qualified(cost.name, cost.index)} spends {number(cost.for_fetches)} of its"
        f" {number(cost.eventual)} read units on fetching fields that the index lacks. Ask only for _fields"
        " that it holds, or use an index that includes more.",
    )


def _unused_samples(workload: Workload) -> Iterator[Finding]:
    for name, profile in workload.profiles.items():
        if profile.rejected:
            left_out = f"{counted(profile.rejected, 'row')} of the sample of {name} cannot be stored"
            yield Finding("warning", f"{left_out}, and did not count. First, {profile.first_rejection}")
