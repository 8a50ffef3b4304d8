"""Which changes of a schema take a move, and what an entity is until its move has flipped. Pure."""

from collections.abc import Mapping

from msgspec.structs import replace

from shardline.catalog import moving
from shardline.catalog.model import Catalog, Storage
from shardline.evolve.history import index_key, written
from shardline.evolve.succession import extremes_of
from shardline.schema.model import Entity, Field, Index, Schema
from shardline.schema.records import with_sources

WIDENINGS = {("int", "decimal"), ("float", "decimal")}  # stored numbers read as they are
# An entity's options that its stored items depend on, and that a move can change.
OPTIONS = ("collection", "partition", "sort", "descending", "shards", "append_only", "expires")


def to_move(catalog: Catalog, new: Schema) -> list[str]:
    """The entities that are stored otherwise than `new` has them, and all that share a collection with one."""
    wanted, every = written(new), catalog.with_removed
    stored = {name: own for name, own in every.items() if name in wanted and not own.entity.rollup}
    collections = {wanted[name].collection for name in stored if not _suits(catalog, stored[name], new)}
    placements: dict[str, object] = {}
    for name, own in stored.items():  # an entity that was away may have missed its collection's move
        if placements.setdefault(wanted[name].collection, own.table.placement) != own.table.placement:
            collections.add(wanted[name].collection)
    return [name for name in stored if wanted[name].collection in collections]


def turned(catalog: Catalog, new: Schema) -> Catalog:
    """With its move undone, if `new` has the entities as they are on the side that is being left."""
    move = catalog.move
    if move is None or move.split:
        return catalog
    own = {name: catalog.entities[name] for name in move.others}
    if not all_suit(catalog, own if move.step == "mirror" else move.others, new):
        return catalog
    if all_suit(catalog, move.others if move.step == "mirror" else own, new):
        return catalog  # both do, as when only a collection's members are brought together
    return moving.ended(catalog) if move.step == "mirror" else moving.flipped(catalog)


def still_to_flip(catalog: Catalog) -> list[str]:
    move = catalog.move
    return list(move.others) if move and move.step == "mirror" and not move.split else []


def heading_for(catalog: Catalog) -> Catalog:
    """As it will be once its move and its rollups' successors are done."""
    return catalog.overlaid(catalog.successors | (catalog.other_side if still_to_flip(catalog) else {}))


def all_suit(catalog: Catalog, side: Mapping[str, Storage], new: Schema) -> bool:
    return all(name in new.entities and _suits(catalog, own, new) for name, own in side.items())


def keeps_identity(was: Entity, now: Entity) -> bool:
    """Whether each key can be worked out from the other, so that no two items merge and none can part."""

    def follows(key: Entity, given: Entity) -> bool:
        return all(
            name in given.key or key.fields[name].source[:1] in [(one,) for one in given.key]
            for name in key.key
        )

    same_values = all(
        not now.fields[name].source or now.fields[name].derivation == was.fields[name].derivation
        for name in now.key
        if name in was.key
    )
    return follows(now, was) and follows(was, now) and same_values


def interim(catalog: Catalog, was: Entity, now: Entity) -> Entity:
    """`now`, less all that the stored items lack. The rest of a deploy need not wait for its move."""
    rewritten = rewritten_fields(catalog, was, now)
    fields = {
        name: _until_moved(was.fields[name], field) if name in rewritten else field
        for name, field in now.fields.items()
        if name not in rewritten or name in was.fields
    }
    indexes = {}
    for name, index in now.indexes.items():
        if name in was.indexes and (index.local or rekeys(was.indexes[name], index)):
            indexes[name] = was.indexes[name]
        elif name in was.indexes or (not index.local and rewritten.isdisjoint(index.key)):
            indexes[name] = index
    used = [*was.key, *(name for index in indexes.values() for name in index.key)]
    used += [was.expires.field] if was.expires else []
    for name in with_sources(was, [name for name in used if name not in fields]) - fields.keys():
        fields[name] = replace(was.fields[name], optional=name not in was.key)
    for name, index in indexes.items():
        indexes[name] = replace(
            index, holds=index.holds and tuple(held for held in index.holds if held in fields)
        )
    return replace(
        now,
        fields=fields,
        indexes=indexes,
        unique=tuple(group for group in now.unique if fields.keys() >= set(group)),
        **{option: getattr(was, option) for option in OPTIONS},
    )


def rewritten_fields(catalog: Catalog, was: Entity, now: Entity) -> set[str]:
    """Those whose stored values, or the keys that are made of them, must be worked out anew."""
    keyed = (was.keyed & now.keyed) | (_in_rollups_keys(catalog, was.name) & now.fields.keys())
    retyped = {name for name in keyed if was.fields[name].type is not now.fields[name].type}
    return retyped | derived_anew(catalog, was, now)


def derived_anew(catalog: Catalog, was: Entity, now: Entity) -> set[str]:
    return {name for name, field in now.fields.items() if _newly_derived(catalog, was, now, field)}


def rekeys(was: Index, now: Index) -> bool:
    """Whether an index's entries are of no use to what it becomes. More shards leave them where they are."""
    return index_key(was) != index_key(now) or (not now.local and was.shards > now.shards)


def _in_rollups_keys(catalog: Catalog, entity: str) -> set[str]:
    """The fields that they are keyed by or keep in order. A move holds back fractions until they are rebuilt."""
    used: set[str | None] = set()
    for own in catalog.schema.rollups:
        if own.rollup and own.rollup.of == entity:
            ordered = own.keyed | extremes_of(own)
            used.update(own.key, (one.field for name, one in own.rollup.values.items() if name in ordered))
    return catalog.stored_entities[entity].fields.keys() & used


def _until_moved(was: Field, now: Field) -> Field:
    return replace(was, was=now.was, widening=(was.type.name, now.type.name) in WIDENINGS)


def _suits(catalog: Catalog, stored: Storage, new: Schema) -> bool:
    was, now = stored.entity, new.entities[stored.entity.name]
    return (
        stored.table.placement.tables == new.table_count
        and all(getattr(was, option) == getattr(now, option) for option in OPTIONS)
        and not rewritten_fields(catalog, was, now)
        and not any(
            rekeys(was.indexes[name], index)
            for name, index in now.indexes.items()
            if name in was.indexes and was.name in catalog.entities
        )
    )


def _newly_derived(catalog: Catalog, was: Entity, now: Entity, field: Field) -> bool:
    earlier = was.fields.get(field.name)
    if not field.source or (earlier and earlier.derivation == field.derivation):
        return False
    # Only an origin that no stored item has, or reads as having, leaves nothing to work out.
    origin = now.fields[field.source[0]]
    return origin.default is not None or any(catalog.has_had(was, name) for name in (field.name, origin.name))
