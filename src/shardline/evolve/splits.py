"""An operator's split of one partition, checked."""

from collections.abc import Mapping

from shardline.errors import Invalid
from shardline.format.keys import END, key_part
from shardline.format.paths import TABLE
from shardline.jobs import splitting
from shardline.schema.model import choices
from shardline.schema.records import parse_value
from shardline.table.backend import Backend


def split_by_hand(
    backend: Backend, name: str, texts: Mapping[str, str], shards: int, index: str | None
) -> None:
    layout = backend.lease.current(max_age=0)
    entity = layout.schema.entity(name)
    if entity.rollup:
        raise Invalid(f"{name} is a rollup, whose partitions are not split; deploy it with more shards")
    known = [one.name for one in entity.indexes.values() if not one.local]
    if index is not None and index not in known:
        raise Invalid(
            f"{name} has no global index {index!r}" + (f"; {choices(index, known)}" if known else "")
        )
    path, key = layout.catalog.entities[name].paths[index or TABLE], entity.declaring(index)
    if texts.keys() != set(path.partition):
        raise Invalid(f"a partition of this path is named by {', '.join(path.partition) or 'no field'} alone")
    if empty := next((field for field in entity.key if texts.get(field) == ""), None):
        raise Invalid(f"{empty}: a key field cannot be empty", empty)
    fields = [entity.fields[field] for field in path.partition]
    parts = (key_part(path.key_type(f), parse_value(f, texts[f.name], text=True)) for f in fields)
    partition = "".join(part + END for part in parts)
    if shards <= (present := min(placement.shards for placement, _ in path.placement.spans(partition))):
        raise Invalid(f"the partition has {present} shards already")
    if shards > key.most_shards:
        fix = f"deploy shards = [{key.shards}, {shards}] first"
        raise Invalid(f"the schema allows no more than {key.most_shards or key.shards}; {fix}")
    splitting.split(backend, name, path, partition, shards)
