"""Gives one partition more shards: for a writer that found it hot, or for an operator who knows that it will be."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from shardline.catalog import moving
from shardline.catalog.erasures import running_erasures
from shardline.catalog.model import Catalog, Move, Storage
from shardline.errors import Unavailable
from shardline.format.keys import BOTTOM, TOP, after, bounds
from shardline.format.paths import AccessPath, Split, partition_hash, split_name
from shardline.format.router import Place, places_of
from shardline.jobs.ranges import SplitRanges, ranges_of, store_ranges
from shardline.jobs.tasks import change_catalog
from shardline.schema.model import next_split
from shardline.table.backend import Backend
from shardline.table.heat import HotPartition
from shardline.table.queries import RangeQuery

MAX_SPLIT_PARTITIONS, MAX_INDEX_SPLITS = 200, 2000  # of one collection or index; every client holds them all
_NEAR_ITEMS = 10_000  # so few are worth copying, to take a split to the end of its partition
_MOST_CHECKED = 20
_RETRY_SECONDS = 60

SplitResult = Literal["split", "at bound", "later", "stale"]


def heed(backend: Backend, catalog: Catalog, hot: HotPartition) -> SplitResult:
    """Unless it splits, the writer reports again if the partition stays hot."""
    own = catalog.entities.get(hot.entity)
    path = own and own.paths.get(hot.path)
    if not own or not path:
        return "stale"
    if hot.shards < min(path.placement.at(hot.partition, key).shards for key in (hot.low, hot.high)):
        return "stale"
    most = own.entity.declaring(path.index).most_shards
    if hot.shards >= most:
        return "at bound" if most else "stale"
    try:
        _check_free(catalog, own, path, hot.partition)
        if _is_full(path, hot.partition):
            return "later" if not path.index and _join_an_empty_one(backend, own) else "at bound"
        span = (BOTTOM, TOP) if path.index else _span(backend, path, hot)
        split(backend, hot.entity, path, hot.partition, next_split(hot.shards, most), span)
    except Unavailable:
        return "later"
    return "split"


def split(
    backend: Backend,
    entity: str,
    path: AccessPath,
    partition: str,
    shards: int | None,
    span: tuple[str, str] = (BOTTOM, TOP),
) -> None:
    """Spreads the sort keys between two bounds, neither a key itself; None joins them. Raises Unavailable if busy."""

    def following(catalog: Catalog) -> Catalog:
        own = catalog.entities.get(entity)
        if own is None or own.paths.get(path.name) != path:
            raise Unavailable(f"the shards of {entity} have just changed", _RETRY_SECONDS)
        _check_free(catalog, own, path, partition)
        if shards and _is_full(path, partition):
            raise Unavailable(
                f"{entity} has as many split partitions as it can; raise the least of its shards"
            )
        if path.index:
            assert shards
            return _with_index_split(catalog, own, path, partition, shards)
        name, left = split_name(catalog.version), places_of(path, partition, span)
        if not shards:
            left = [(place, one) for place, one in left if not path.placement.holds(place.partition_key)]
        store_ranges(backend.tables, name, SplitRanges(partition, left), catalog)
        placement = path.placement.with_split(partition, span, shards, name)
        others = moving.placed(catalog, own.entity.collection, placement)
        move = Move("mirror", int(backend.now()), others, len(left), name, partition_hash(partition))
        return replace(catalog, move=move).with_job(moving.MOVE, "copy", len(left), split=name)

    change_catalog(backend, following)


def _with_index_split(
    catalog: Catalog, own: Storage, path: AccessPath, partition: str, shards: int
) -> Catalog:
    """Entries are never looked up by shard, so nothing moves."""
    base = path.placement
    spread = replace(base, shards=shards, written=base.at(partition, "").used, splits={})
    placement = replace(base, splits=base.splits | {partition_hash(partition): (Split(BOTTOM, spread),)})
    own = replace(own, paths=own.paths | {path.name: replace(path, placement=placement)})
    return replace(catalog, entities=catalog.entities | {own.entity.name: own}).with_job(
        moving.GROWTH, "growth"
    )


def _check_free(catalog: Catalog, own: Storage, path: AccessPath, partition: str) -> None:
    """One job at a time on any items. A backfill would have to start again."""
    if path.index:
        busy = {moving.GROWTH, moving.MOVE} if own.entity.name in catalog.other_side else {moving.GROWTH}
    else:
        members = {n for n, one in catalog.schema.entities.items() if one.collection == own.entity.collection}
        busy = {moving.MOVE, moving.sweep_of_split(partition_hash(partition))}
        busy |= {erasure.name for erasure in running_erasures(catalog)}
        busy |= {name for name in catalog.jobs if moving.scanned_by(catalog, name) in members}
    if running := sorted(busy & catalog.jobs.keys()):
        raise Unavailable(f"the job {running[0]!r} must end first; see `shardline status`", _RETRY_SECONDS)


def _is_full(path: AccessPath, partition: str) -> bool:
    splits, most = path.placement.splits, MAX_INDEX_SPLITS if path.index else MAX_SPLIT_PARTITIONS
    return partition_hash(partition) not in splits and len(splits) >= most


def _span(backend: Backend, path: AccessPath, hot: HotPartition) -> tuple[str, str]:
    """Writes that crowd at one end of a large partition, as a time series' do, leave its other keys where they are."""
    first, last = bounds(path.sort_prefix)
    near_start, near_end = (
        count_in(backend, places_of(path, hot.partition, side), _NEAR_ITEMS) < _NEAR_ITEMS
        for side in ((first, hot.low), (hot.high, last))
    )
    if near_start == near_end:
        return BOTTOM, TOP
    return (BOTTOM, after(hot.high)) if near_start else (hot.low[:-1], TOP)


def _join_an_empty_one(backend: Backend, own: Storage) -> bool:
    """Makes room, by taking back a split whose items have all expired or been deleted."""
    splits = list(own.table.placement.splits.values())
    for some in backend.scheduler.random.sample(splits, min(len(splits), _MOST_CHECKED)):
        ranges = next(filter(None, (ranges_of(backend.tables, one.name) for one in some if one.name)), None)
        if ranges and not count_in(backend, places_of(own.table, ranges.partition), 1, visible=True):
            split(backend, own.entity.name, own.table, ranges.partition, None)
            return True
    return False


def count_in(
    backend: Backend, ranges: Iterable[tuple[Place, tuple[str, str]]], enough: int, visible: bool = False
) -> int:
    """It stops at `enough`."""
    query, found = RangeQuery(backend.tables, consistent=False), 0
    query.project([])
    if visible:
        query.keep_visible(backend.now)
    for place, span in ranges:
        found += sum(1 for _ in islice(query.within(place, span, max(enough - found, 100)), enough - found))
    return found
