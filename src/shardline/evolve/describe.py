"""A schema's access patterns in words."""

from collections.abc import Iterator, Sequence

from shardline.catalog.model import Catalog
from shardline.schema.model import Entity, Index, Schema, sort_names
from shardline.wording import counted

AccessPattern = tuple[str, str, str]  # what a caller does, with which fields, and what serves it


def describe(schema: Schema) -> Iterator[str]:
    capacity = "on demand"
    if scaled := schema.capacity:
        capacity = "autoscaled: {:,} to {:,} read and {:,} to {:,} write units".format(
            *scaled.read, *scaled.write
        )
    access = "JWT" if schema.api.jwt else "IAM"
    yield f"{schema.name}: {counted(schema.table_count, 'table')}, {capacity}; access by {access}"
    sections = [(_heading(entity), list(_patterns(entity))) for entity in schema.entities.values()]
    for name, members in schema.collections.items():
        heading = f"{name} (collection of {', '.join(entity.name for entity in members)})"
        sections.append((heading, [("query", _by(members[0].partition, ()), _served("table", members[0]))]))
    width = min(60, max(len(row[1]) for _, rows in sections for row in rows))
    for heading, rows in sections:
        yield f"\n{heading}"
        yield from (f"  {verb:<5}  {fields:<{width}}  {path}" for verb, fields, path in rows)


def stored_names(catalog: Catalog) -> Iterator[str]:
    """What stands for the schema's names in a stage's tables, where it is not the name itself."""
    for name, stored in catalog.entities.items():
        table, *indexes = stored.paths.values()
        partition = f"{table.partition_attribute} {table.placement.prefix}"
        yield f"  {name}: keys start with {partition} and {table.sort_attribute} {table.sort_prefix}"
        yield from (f"    index {path.name}: {', '.join(reversed(path.key_attributes))}" for path in indexes)
        own = stored.entity.fields.values()
        if fields := [f"{field.name} as {field.attribute}" for field in own if field.attribute != field.name]:
            yield f"    {', '.join(fields)}"


def _heading(entity: Entity) -> str:
    traits = [
        entity.rollup and f"rollup of {entity.rollup.of}: {', '.join(entity.rollup.values)}",
        entity.append_only and "append only",
        entity.newest_by and f"newest by {entity.newest_by}",
        entity.expires and f"expires by {entity.expires.field}",
        entity.tenant and f"tenant {entity.tenant}",
        *(f"unique {' and '.join(group)}" for group in entity.unique),
    ]
    listed = "; ".join(trait for trait in traits if isinstance(trait, str))
    return f"{entity.name} ({listed})" if listed else entity.name


def _patterns(entity: Entity) -> Iterator[AccessPattern]:
    yield "get", _by(entity.key, ()), "table"
    paths: list[tuple[Entity | Index, str]] = [(entity, _served("table", entity))] if entity.sort else []
    paths += [(index, _index(entity, index)) for index in entity.indexes.values()]
    for key, served in paths:
        yield "query", _by(key.partition, sort_names(key.sort, key.descending)), served


def _by(partition: Sequence[str], sort: Sequence[str]) -> str:
    chosen = f"by {', '.join(partition)}" if partition else "everything"
    return f"{chosen}, sorted by {', '.join(sort)}" if sort else chosen


def _index(entity: Entity, index: Index) -> str:
    words = _served(f"{'local' if index.local else 'global'} index {index.name}", index)
    if index.holds is not None and set(index.holds) < entity.fields.keys():
        words += f"; holds {', '.join(index.holds)}"
    if optional := [name for name in index.partition if entity.fields[name].optional]:
        words += f"; only items with {' and '.join(optional)}"
    return words


def _served(path: str, key: Entity | Index) -> str:
    if key.most_shards:
        return f"{path}, {key.shards} to {key.most_shards} shards"
    return f"{path}, {key.shards} shards" if key.shards > 1 else path
