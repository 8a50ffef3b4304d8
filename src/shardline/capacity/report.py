"""A whole plan, as one value. `--json` prints it as it is."""

from msgspec import Struct

from shardline.capacity.bill import Bill, bill
from shardline.capacity.changes import schema_changes
from shardline.capacity.demand import Resource, resources
from shardline.capacity.edits import SchemaAdvice
from shardline.capacity.findings import Finding, findings
from shardline.capacity.prices import Prices
from shardline.capacity.reads import ReadCost, read_costs
from shardline.capacity.sharding import (
    KeyLoad,
    LocalIndexUse,
    Lopsided,
    lopsided_fields,
    size_shards,
    with_splits,
)
from shardline.capacity.workload import Basis, Workload
from shardline.capacity.writes import WriteCost, write_costs
from shardline.schema.model import Entity, Index
from shardline.schema.parse import parse_schema


class StoredSize(Struct, frozen=True):
    """Of an item or an index entry, as stored."""

    name: str
    index: str | None
    mean_bytes: float
    largest_bytes: int
    overhead_bytes: float  # of the mean: keys and the stamp
    short_names_saving: float  # bytes of the mean
    present: float  # the share of items that have an entry
    stored: float  # how many the storage cost counts
    basis: Basis
    sample_rows: int


class Report(Struct, frozen=True):
    service: str
    stage: str
    has_traffic: bool
    peak: float
    autoscaled: bool
    sizes: list[StoredSize]
    reads: list[ReadCost]
    writes: list[WriteCost]
    keys: list[KeyLoad]
    lopsided_fields: list[Lopsided]
    local_indexes: list[LocalIndexUse]
    throughput: list[Resource]
    tables: int
    tables_needed: int | None
    prices: Prices
    cost: Bill
    cost_after_changes: float  # a month, in the mode that the changes leave
    findings: list[Finding]
    changes: list[SchemaAdvice]


def make_report(workload: Workload, prices: Prices) -> Report:
    workload = with_splits(workload)
    schema, sharding, reads = workload.schema, size_shards(workload), read_costs(workload)
    advised_costs = bill(sharding.advised, prices)
    changes, source = schema_changes(schema, sharding.advised, advised_costs)
    then_autoscaled = parse_schema(source, schema.stage, "the advised schema").capacity is not None
    return Report(
        service=schema.name,
        stage=schema.stage,
        has_traffic=workload.traffic.is_stated,
        peak=workload.traffic.peak,
        autoscaled=schema.capacity is not None,
        sizes=[
            _stored_size(workload, e, i)
            for e in schema.entities.values()
            for i in (None, *e.indexes.values())
        ],
        reads=reads,
        writes=write_costs(workload),
        keys=sharding.keys,
        lopsided_fields=list(lopsided_fields(workload)),
        local_indexes=sharding.local_indexes,
        throughput=resources(workload),
        tables=schema.table_count,
        tables_needed=sharding.tables_needed,
        prices=prices,
        cost=bill(workload, prices),
        cost_after_changes=(advised_costs.autoscaled if then_autoscaled else advised_costs.on_demand).total,
        findings=findings(workload, sharding, reads),
        changes=changes,
    )


def _stored_size(workload: Workload, entity: Entity, index: Index | None) -> StoredSize:
    profile = workload.profile(entity, index)
    return StoredSize(
        name=entity.name,
        index=index.name if index else None,
        mean_bytes=profile.sizes.mean,
        largest_bytes=profile.sizes.largest,
        overhead_bytes=profile.overhead,
        short_names_saving=profile.name_bytes,
        present=profile.present,
        stored=workload.stored(entity) * profile.present,
        basis=workload.size_basis(entity),
        sample_rows=workload.profiles[entity.name].rows,
    )
