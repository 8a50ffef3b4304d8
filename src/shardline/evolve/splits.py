"""An operator's split of one partition, checked."""

from collections.abc import Mapping

from shardline.catalog import moving
from shardline.catalog.model import Catalog
from shardline.errors import Invalid
from shardline.format.keys import END, key_part
from shardline.format.paths import TABLE, AccessPath, partition_hash
from shardline.jobs import splitting
from shardline.jobs.tasks import restart_jobs
from shardline.schema.model import choices
from shardline.schema.records import parse_value
from shardline.table.backend import Backend


def split_by_hand(
    backend: Backend, name: str, texts: Mapping[str, str], shards: int, index: str | None
) -> None:
    layout = backend.lease.current(max_age=0)
    entity = layout.schema.entity(name)
    known = [one.name for one in entity.indexes.values() if not one.local]
    if index is not None and index not in known:
        raise Invalid(
            f"{name} has no global index {index!r}" + (f"; {choices(index, known)}" if known else "")
        )
    path, key = layout.catalog.entities[name].paths[index or TABLE], entity.declaring(index)
    if texts.keys() != set(path.partition):
        raise Invalid(f"a partition of this path is named by {', '.join(path.partition) or 'no field'} alone")
    fields = [entity.fields[field] for field in path.partition]
    parts = (key_part(path.key_type(f), parse_value(f, texts[f.name], text=True)) for f in fields)
    partition = "".join(part + END for part in parts)
    present, job = _fewest_shards(path, partition), moving.GROWTH if index else moving.MOVE
    asked_before = shards == (present if index else _shards_to_come(layout.catalog, name, partition))
    if asked_before and restart_jobs(backend, lambda running, _: running == job):
        return
    if shards <= present:
        raise Invalid(f"the partition has {present} shards already")
    if shards > key.most_shards:
        fix = f"deploy shards = [{key.shards}, {shards}] first"
        raise Invalid(f"the schema allows no more than {key.most_shards or key.shards}; {fix}")
    splitting.split(backend, name, path, partition, shards)


def _fewest_shards(path: AccessPath, partition: str) -> int:
    return min(placement.shards for placement, _ in path.placement.spans(partition))


def _shards_to_come(catalog: Catalog, name: str, partition: str) -> int | None:
    """If a split is copying this partition."""
    move = catalog.move
    if move and move.step == "mirror" and move.partition == partition_hash(partition) and name in move.others:
        return _fewest_shards(catalog.other_side[name].table, partition)
    return None
