"""The read units of each get and query."""

from msgspec import Struct

from shardline.capacity.traffic import PathTraffic
from shardline.capacity.units import EVENTUAL, TRANSACTIONAL, Sizes, page_units
from shardline.capacity.workload import Workload
from shardline.schema.model import Entity, Index


class ReadCost(Struct, frozen=True):
    """Units for one call. None where DynamoDB has no such read."""

    name: str
    index: str | None
    operation: str
    rate: float
    items: float
    shards: int
    eventual: float
    strong: float | None
    transactional: float | None = None
    for_shards: float = 0  # of `eventual`: what one shard in one table would save
    for_empty_shards: float = (
        0  # of `eventual`: the least charge, for shards with no match. Emulators omit it
    )
    for_fetches: float = 0  # of `eventual`: getting from the table what the index does not hold


class FirstPage(Struct, frozen=True):
    """The first page of one partition. Its methods give strong units."""

    name: str
    index: Index | None
    stated: PathTraffic
    sizes: Sizes
    partitions: dict[int, float]
    shards: int
    hottest_shards: int  # more, if that partition is split
    hottest_share: float
    fetched: Sizes | None = None  # of the items that it gets from the table

    @property
    def items(self) -> float:
        return sum(min(rows, self.stated.limit) * share for rows, share in self.partitions.items())

    @property
    def empty_shards(self) -> float:
        return self.shards * sum((1 - 1 / self.shards) ** n * share for n, share in self.partitions.items())

    @property
    def fetch_units(self) -> float:
        return self.items * self.fetched.read_units if self.fetched else 0

    def units(self, shards: int) -> float:
        limit = self.stated.limit
        return sum(page_units(self.sizes, n, shards, limit) * share for n, share in self.partitions.items())

    def mean_units(self) -> float:
        for_split = self.largest_units(self.hottest_shards) - self.largest_units(self.shards)
        return self.units(self.shards) + self.hottest_share * for_split

    def largest_units(self, shards: int) -> float:
        return page_units(self.sizes, max(self.partitions), shards, self.stated.limit)


def billed_rate(stated: PathTraffic, operation: str) -> float:
    """Calls a second, counting an eventually consistent one as half."""
    return stated.rate(operation) * (EVENTUAL + (1 - EVENTUAL) * stated.consistent)


def entity_query(workload: Workload, entity: Entity, index: Index | None) -> FirstPage:
    stated = workload.stated(entity, index)
    covered = not index or index.holds is None or set(stated.fields or entity.fields) <= set(index.holds)
    return FirstPage(
        entity.name,
        index,
        stated,
        workload.profile(entity, index).sizes,
        workload.partitions(entity, index),
        workload.fan_out(entity, index),
        workload.fan_out(entity, index, hottest=True),
        workload.hottest(entity, index)[0],
        None if covered else workload.profile(entity).sizes,
    )


def collection_query(workload: Workload, members: list[Entity]) -> FirstPage:
    """Its partitions are those of the largest entity, each with the usual number of the others' items."""

    def usual(entity: Entity) -> float:
        return sum(rows * share for rows, share in workload.partitions(entity).items())

    name, largest = members[0].collection, max(members, key=usual)
    stated, others = workload.traffic.of(name), round(sum(map(usual, members)) - usual(largest))
    partitions = {rows + others: share for rows, share in workload.partitions(largest).items()}
    sizes = Sizes.mixed((workload.profile(entity).sizes, usual(entity)) for entity in members)
    return FirstPage(
        name,
        None,
        stated,
        sizes,
        {stated.rows: 1} if stated.rows else partitions,
        largest.shards,
        workload.shards(largest, hottest=True),
        workload.hottest(largest)[0],
    )


def read_costs(workload: Workload) -> list[ReadCost]:
    costs = []
    for entity in workload.schema.entities.values():
        units, rate = workload.profile(entity).sizes.read_units, workload.stated(entity).rate("get")
        costs.append(
            ReadCost(entity.name, None, "get", rate, 1, 1, units * EVENTUAL, units, units * TRANSACTIONAL)
        )
        costs += [
            _query_cost(entity_query(workload, entity, index)) for index in (None, *entity.indexes.values())
        ]
    return costs + [_query_cost(collection_query(workload, m)) for m in workload.schema.collections.values()]


def _query_cost(query: FirstPage) -> ReadCost:
    index, own = query.index, query.mean_units()
    return ReadCost(
        name=query.name,
        index=index.name if index else None,
        operation="query",
        rate=query.stated.rate("query"),
        items=query.items,
        shards=query.shards,
        eventual=(own + query.fetch_units) * EVENTUAL,
        strong=None if index and not index.local else own + query.fetch_units,
        for_shards=(own - query.units(1)) * EVENTUAL,
        for_empty_shards=query.empty_shards * EVENTUAL,
        for_fetches=query.fetch_units * EVENTUAL,
    )
