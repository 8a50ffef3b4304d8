"""The schema lines to change, so that the stated traffic fits and costs no more than it must."""

import tomllib
from collections.abc import Iterator
from functools import reduce
from math import ceil

from shardline.capacity.bill import USUAL_CAPACITY, Bill, MonthlyCost, provisioned
from shardline.capacity.demand import Resource, resources
from shardline.capacity.edits import Location, SchemaAdvice, SchemaText
from shardline.capacity.units import ACCOUNT_UNITS, TABLE_UNITS
from shardline.capacity.workload import Workload
from shardline.catalog.model import qualified
from shardline.schema.model import Capacity, Entity, Index, Schema, shards_toml
from shardline.schema.parse_settings import ON_DEMAND
from shardline.wording import counted, money

# The other mode is advised only if it saves this share, and this much a month.
_WORTHWHILE_SHARE, _WORTHWHILE_AMOUNT = 0.2, 5
_SPARE = 1.5  # room above the peak, which costs nothing until it is used

_MOVE = (
    "Once deployed, this moves the items, while the service runs. `shardline check --stage` gives the cost."
)
_REBUILD = "Once deployed, this builds the rollup anew, while the old one answers."


def schema_changes(schema: Schema, advised: Workload, costs: Bill) -> tuple[list[SchemaAdvice], str]:
    """Also the schema's text with them all made. `costs` are those of the advised shards and tables."""
    text = SchemaText(schema.source)
    changes = [*_layout(schema, advised.schema, text), *_capacity_advice(advised, costs, text)]
    return changes, text.source


def _layout(schema: Schema, advised: Schema, text: SchemaText) -> Iterator[SchemaAdvice]:
    if advised.table_count != schema.table_count:
        reason = f"Keeps each table and index under its quota of {TABLE_UNITS:,} units a second."
        yield text.advise(("tables", "count"), str(advised.table_count), reason, _MOVE)
    for entity in schema.entities.values():
        wanted, where = advised.entities[entity.name], entity.where.split(".")
        if shards_toml(wanted) != shards_toml(entity):
            reason = _spreads(entity.collection, wanted, entity)
            reason += " A collection's entities have one count." * (entity.collection != entity.name)
            how = _REBUILD if entity.rollup else _MOVE * (wanted.shards != entity.shards)
            yield text.advise((*where, "shards"), shards_toml(wanted), reason, how)
        for name, index in wanted.indexes.items():
            if shards_toml(index) != shards_toml(entity.indexes[name]):
                reason = _spreads(qualified(entity.name, name), index, entity.indexes[name])
                yield text.advise((*where, "indexes", name, "shards"), shards_toml(index), reason)


def _spreads(name: str, wanted: Entity | Index, present: Entity | Index) -> str:
    shards = wanted.most_shards if wanted.shards == present.shards else wanted.shards
    return f"With {counted(shards, 'shard')}, the hottest partition of {name} is within DynamoDB's limits."


def _capacity_advice(workload: Workload, costs: Bill, text: SchemaText) -> Iterator[SchemaAdvice]:
    if not workload.traffic.is_stated:
        return
    schema, used = workload.schema, resources(workload)
    stages = tomllib.loads(schema.source).get("stages", {})

    def is_staged(*owner: str) -> bool:
        return "capacity" in reduce(lambda table, key: table.get(key, {}), (schema.stage, *owner), stages)

    def location(*owner: str) -> Location:
        stage = ("stages", schema.stage) if is_staged("tables") or is_staged(*owner) else ()
        return *stage, *owner, "capacity"

    tables = location("tables")
    own: dict[str, list[Location]] = {}  # where indexes are given a capacity of their own
    for entity in schema.entities.values():
        for index in (index for index in entity.indexes.values() if index.capacity):
            own.setdefault(index.name, []).append(location(*entity.where.split("."), "indexes", index.name))

    on_demand, autoscaled = costs.on_demand.total, costs.autoscaled.total
    if schema.capacity is None:
        # Only if it wins even when the peaks are too sudden for autoscaling.
        allowed = max(provisioned(used, schema.table_count, workload.traffic.peak)) <= ACCOUNT_UNITS
        if allowed and _is_worthwhile(costs.held_at_peak, costs.on_demand):
            reason = f"Autoscaling costs {money(autoscaled)} a month, against {money(on_demand)} on demand."
            reason += " It rises slowly from the least, so on a busy stage raise that too."
            yield text.advise(tables, _capacity_toml(_enough(USUAL_CAPACITY, used)), reason)
        return
    # Tables on demand allow no index a capacity, on any stage.
    tuned = own or any(overrides.keys() & {"entities", "rollups"} for overrides in stages.values())
    if _is_worthwhile(costs.on_demand, costs.autoscaled) and not tuned:
        reason = f"On demand costs {money(on_demand)} a month, against {money(autoscaled)} autoscaled."
        yield text.advise(tables, f'"{ON_DEMAND}"', reason)
        return
    groups = [([tables], [one for one in used if one.index not in own])]
    groups += [(own[one.index], [one]) for one in used if one.index and one.index in own]
    for places, sharing in groups:
        capacity = sharing[0].capacity
        if capacity and (enough := _enough(capacity, sharing)) != capacity:
            for place in places:
                yield text.advise(place, _capacity_toml(enough), "Lets autoscaling reach the peak.")


def _is_worthwhile(cost: MonthlyCost, instead_of: MonthlyCost) -> bool:
    least = max(_WORTHWHILE_AMOUNT, _WORTHWHILE_SHARE * (instead_of.reads + instead_of.writes))
    return instead_of.total - cost.total > least


def _enough(capacity: Capacity, used: list[Resource]) -> Capacity:
    def raised(units: tuple[int, int], peak: float) -> tuple[int, int]:
        least, most = units
        if (needed := peak / (capacity.target / 100)) <= most:
            return units
        return least, max(most, ceil(peak), min(TABLE_UNITS, ceil(needed * _SPARE / 100) * 100))

    return Capacity(
        raised(capacity.read, max(one.busiest_read_units for one in used)),
        raised(capacity.write, max(one.busiest_write_units for one in used)),
        capacity.target,
    )


def _capacity_toml(capacity: Capacity) -> str:
    return f"{{ read = {list(capacity.read)}, write = {list(capacity.write)}, target = {capacity.target} }}"
