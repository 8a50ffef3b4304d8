"""Lets a rollup answer until its next generation is complete, and sweeps the generations that are left. Pure.

A deploy works on a `promoted` catalog, in which each rollup has one generation, and has the result `settled`.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from shardline.catalog.compile import with_readiness
from shardline.catalog.model import Catalog, Part, Storage
from shardline.catalog.moving import with_sweep
from shardline.format.paths import TABLE
from shardline.schema.model import Entity
from shardline.schema.types import DECIMAL, INT


def promoted(catalog: Catalog) -> Catalog:
    jobs = catalog.jobs | {name: replace(catalog.jobs[name], part=Part(name)) for name in catalog.successors}
    return with_readiness(
        replace(catalog, entities=catalog.entities | catalog.successors, successors={}, jobs=jobs)
    )


def settled(before: Catalog, after: Catalog, segments: int, broken: Iterable[str] = ()) -> Catalog:
    entities, successors, jobs = dict(after.entities), {}, dict(after.jobs)
    for name, own in after.entities.items():
        if not own.entity.rollup:
            continue
        entities[name] = own = _counting_through_move(after, own)
        was = before.entities.get(name)
        if not was or not was.entity.rollup or was.table.placement == own.table.placement:
            continue
        if was.table.ready and name not in broken and _can_answer(was, own, before, after):
            entities[name] = _counting_through_move(after, _meanwhile(was, own, after), True)
            successors[name] = own.with_each_path(lambda path: replace(path, ready=True))
            jobs[name] = replace(jobs[name], part=None)
    kept = [own.table.prefixes for own in (*entities.values(), *successors.values())]
    stored = (*before.entities.values(), *before.successors.values())
    left = [own for own in stored if own.entity.rollup and own.table.prefixes not in kept]
    return with_readiness(
        with_sweep(replace(after, entities=entities, successors=successors, jobs=jobs), left, segments)
    )


def needing_ranks(catalog: Catalog) -> list[str]:
    entities, others = catalog.schema.entities, catalog.other_side
    sources = catalog.schema.source_by_rollup.items()
    return [
        name
        for name, of in sources
        if of in others and needs_ranks(entities[name], entities[of], others[of].entity)
    ]


def needs_ranks(rollup: Entity, was: Entity, now: Entity) -> bool:
    """Whether it has a minimum or maximum, and its source moves to where items can be changed and deleted."""
    # One that counts expired items cannot be rebuilt, and finds its next extreme by reading the group.
    return bool(extremes_of(rollup)) and was.append_only and not now.append_only and not was.expires


def extremes_of(entity: Entity) -> set[str]:
    """A rollup's minima and maxima."""
    assert entity.rollup
    return {name for name, value in entity.rollup.values.items() if value.aggregate in ("min", "max")}


def _too_narrow(entity: Entity, catalog: Catalog) -> set[str]:
    """A rollup's fields that are made of what has since become a decimal."""
    assert entity.rollup
    origins = {
        name: value.field for name, value in entity.rollup.values.items() if value.aggregate != "count"
    }
    fields = catalog.schema.entities[entity.rollup.of].fields
    return {
        name
        for name, origin in (origins | {name: name for name in entity.key}).items()
        if origin and fields[origin].type is DECIMAL and entity.fields[name].type is not DECIMAL
    }


def _counting_through_move(catalog: Catalog, own: Storage, begun: bool = False) -> Storage:
    """A rollup knows items by a hash of their keys, which a move of its source must not change."""
    assert own.entity.rollup
    other = catalog.other_side.get(own.entity.rollup.of)
    if not other:
        return own
    source = catalog.entities[own.entity.rollup.of]
    if counted := own.counted:  # a key that is widened must not be rounded to that of another item
        widening = {name: field for name, field in source.entity.fields.items() if field.widening}
        fields = {name: widening.get(name, field) for name, field in counted.entity.fields.items()}
        return replace(own, counted=replace(counted, entity=replace(counted.entity, fields=fields)))
    job = None if begun else catalog.jobs.get(own.entity.name)
    has_items = job is None or job.id <= catalog.version
    append_only = source.entity.append_only and (has_items or other.entity.append_only)
    entity = replace(source.entity, indexes={}, append_only=append_only)
    return replace(own, counted=Storage(entity, {TABLE: source.table}))


def _can_answer(was: Storage, now: Storage, before: Catalog, after: Catalog) -> bool:
    """Whether the stream still brings all that the earlier generation is made of, and that can hold it."""
    rollup = was.entity.rollup
    assert rollup and now.entity.rollup
    tenant, used = now.entity.tenant, was.entity.source_fields
    if rollup.of != now.entity.rollup.of or (tenant and tenant not in was.entity.partition):
        return False
    fields, earlier = after.schema.entities[rollup.of].fields, before.schema.entities[rollup.of].fields
    if not all(name in fields and fields[name].attribute == earlier[name].attribute for name in used):
        return False
    # Keys that were made for an int, as ranks are, have no place for a fraction.
    ranked = {name for name in extremes_of(was.entity) if was.entity.fields[name].type is INT}
    return _too_narrow(was.entity, after).isdisjoint(was.entity.keyed | ranked)


def _meanwhile(was: Storage, now: Storage, after: Catalog) -> Storage:
    """Access follows the new schema at once, and so do the tables' indexes and the types of its values."""
    fields = was.entity.fields
    fields = fields | {name: replace(fields[name], type=DECIMAL) for name in _too_narrow(was.entity, after)}
    indexes = {
        name: index
        for name, index in was.entity.indexes.items()
        if name in now.entity.indexes and was.paths[name].ready
    }
    entity = replace(
        was.entity, fields=fields, indexes=indexes, tenant=now.entity.tenant, shared=now.entity.shared
    )
    return replace(was, entity=entity, paths={name: was.paths[name] for name in (TABLE, *indexes)})
