"""Lists what a new schema changes, each change with its verdict. Pure."""

import json
from collections.abc import Iterator

from shardline.catalog.compile import with_names
from shardline.catalog.erasures import Coverage, running_erasures
from shardline.catalog.model import Catalog, Part, qualified
from shardline.catalog.renames import renames_of
from shardline.evolve import moves, succession, sweeps
from shardline.evolve.history import History, needs_value, written
from shardline.evolve.kinds import Kind, SchemaChange
from shardline.evolve.table_changes import table_changes
from shardline.format.reservations import unique_id
from shardline.schema.model import Entity, Field, PhysicalIndex, Schema, sort_names
from shardline.table.facts import TableFacts

# What a change of each option is. The schema writes `descending` within `sort`.
_ACCESS = dict.fromkeys(("tenant", "shared"), Kind.ACCESS)
_MOVING = dict.fromkeys(("collection", "partition", "sort"), Kind.KEYS)
_MOVING |= {"shards": Kind.SHARDS, "append_only": Kind.APPEND_ONLY, "expires": Kind.EXPIRES}


def compare(stored: Catalog, new: Schema, tables: TableFacts, importing: bool = False) -> list[SchemaChange]:
    """`importing`: the stack is new, its tables not."""
    renames = list(_renames(stored, new))
    stored = with_names(stored, new)
    turned = moves.turned(stored, new)
    history = History(moves.heading_for(turned), new)
    new = history.new
    changes = [
        *renames,
        *_service(turned, new),
        *table_changes(stored.schema if turned is not stored else history.old, new, tables, importing),
    ]
    if stored.move and turned is not stored:
        changes.append(
            Kind.MOVE_UNDONE.at("entities", f"the move of {', '.join(stored.other_side)} is undone")
        )
    changes += _beside_move(turned, history)
    if erasure := erasure_in_the_way(stored, new):
        changes.append(Kind.ERASING.at("entities", f"{erasure} is under way"))
    for name, entity in history.old.entities.items():
        if name not in new.entities or bool(entity.rollup) != bool(new.entities[name].rollup):
            kind = Kind.ROLLUP_REMOVED if entity.rollup else Kind.ENTITY_REMOVED
            changes.append(kind.at(entity.where, "removed"))
    for entity in new.entities.values():
        changes += _rollup(history, entity) if entity.rollup else _entity(history, entity)
    return changes


def erasure_in_the_way(stored: Catalog, new: Schema) -> str | None:
    """The name of one that would miss items if these began to move, or lost a field that it goes by."""
    for erasure in running_erasures(stored):
        if stored.move is None and moves.to_move(stored, new):
            return erasure.name
        for name, entity in stored.stored_entities.items():
            kept = new.entities.get(name, entity)
            if Coverage(stored, entity, [erasure]).tested - kept.fields.keys() - kept.aliases.keys():
                return erasure.name
    return None


def renamed(old_stack: str, new_stack: str) -> SchemaChange:
    return Kind.NAME.at("name", f"{old_stack} becomes {new_stack}, whose tables would be empty")


def _service(stored: Catalog, new: Schema) -> Iterator[SchemaChange]:
    old = stored.schema
    if old.stack != new.stack:
        yield renamed(old.stack, new.stack)
    counted = f"{old.table_count} becomes {new.table_count}"
    spread = max(own.table.placement.tables for own in moves.heading_for(stored).entities.values())
    if spread > new.table_count:
        yield Kind.FEWER_TABLES.at("tables.count", f"{counted}, and the others would leave with their items")
    elif new.table_count > old.table_count:
        yield Kind.TABLE_COUNT.at("tables.count", counted)
    if old.capacity != new.capacity:
        yield Kind.SETTINGS.at("tables.capacity", "changed")
    if old.short_names != new.short_names:
        yield Kind.SHORT_NAMES.at("tables.short_names", "changed")
    if old.api != new.api:
        yield Kind.SETTINGS.at("api", "changed")
    for name in old.sources | new.sources:
        if name not in new.sources:
            yield Kind.SOURCE_REMOVED.at(f"sources.{name}", "removed")
        elif old.sources.get(name) != new.sources[name]:
            yield Kind.SOURCE.at(f"sources.{name}", "changed" if name in old.sources else "added")


def _beside_move(stored: Catalog, history: History) -> Iterator[SchemaChange]:
    """What cannot go with a move that is under way, or with the one that this deploy begins."""
    new, move, more = history.new, stored.move, moves.to_move(history.stored, history.new)
    moving = [*more, *moves.still_to_flip(stored)]
    if move and not move.split:
        touched = [*more, *(name for name in move.others if name not in new.entities)]
        touched += [part.entity for part in history.arriving if part.entity in moves.still_to_flip(stored)]
        for name in dict.fromkeys(touched):
            yield Kind.MOVE_BUSY.at(f"entities.{name}", f"the move of {', '.join(move.others)} has not ended")
    every = stored.stored_entities
    collections = {new.entities[name].collection for name in moving if name in new.entities}
    for entity in new.entities.values():
        if entity.name not in every and entity.collection in collections:
            yield Kind.BESIDE_MOVE.at(entity.where, f"the items of {entity.collection} move")
        if (rollup := entity.rollup) and rollup.of in moving:
            derived = moves.derived_anew(stored, every[rollup.of], new.entities[rollup.of])
            if used := derived & set(entity.source_fields):
                yield Kind.BESIDE_MOVE.at(entity.where, f"stored items lack {', '.join(sorted(used))}")
        for name in (entity.name, *(qualified(entity.name, field) for field in entity.fields)):
            if sweeps.sweep_of(name) in stored.jobs:
                yield Kind.BEING_SWEPT.at(f"entities.{name}", "its earlier data is still being deleted")


def _entity(history: History, entity: Entity) -> Iterator[SchemaChange]:
    former, where = history.entities.get(entity.name), entity.where
    if former is None:
        yield Kind.ENTITY_ADDED.at(where, "added")
        return
    restored = entity.name not in written(history.old)
    if restored:
        behind = entity.name in moves.to_move(history.stored, history.new)
        yield (Kind.ENTITY_BEHIND if behind else Kind.ENTITY_RESTORED).at(where, "added again")
    if former.newest_by != entity.newest_by:
        what = f"{_shown(former.newest_by)} becomes {_shown(entity.newest_by)}, and stored items are stamped by it"
        yield Kind.NEWEST_BY.at(f"{where}.newest_by", what)
    if not moves.keeps_identity(former, entity):
        what = f"the key {_shown(former.key)} becomes {_shown(entity.key)}, so stored items could merge or lack a part"
        yield Kind.IDENTITY.at(where, what)
    if former.most_shards != entity.most_shards and former.shards == entity.shards:
        yield Kind.SHARD_RANGE.at(f"{where}.shards", f"may grow to {entity.most_shards or entity.shards}")
    yield from _options(former, entity, _MOVING)
    if former.publish != entity.publish:
        yield Kind.PUBLISH.at(f"{where}.publish", f"becomes {_shown(entity.publish)}")
    yield from _options(former, entity, _ACCESS)
    yield from _field_names(history, former, entity)
    yield from _unique_changes(history, former, entity)
    for field in entity.fields.values():
        if found := _field(history, former, entity, field, restored):
            yield found[0].at(f"{where}.fields.{field.name}", found[1])
    yield from _indexes(history, former, entity)


def _renames(stored: Catalog, new: Schema) -> Iterator[SchemaChange]:
    for entity in written(new).values():
        for old, name in renames_of(stored, entity).items():
            yield Kind.FIELD_RENAMED.at(f"{entity.where}.fields.{name}", f"was {old}")


def _field_names(history: History, former: Entity, entity: Entity) -> Iterator[SchemaChange]:
    where = f"{entity.where}.fields"
    known = history.stored.attributes[entity.name].values()
    for old, name in entity.aliases.items():
        if old in known:
            what = f"{old} and {name} have both been deployed, and each has its own values"
            yield Kind.FIELD_MERGED.at(f"{where}.{name}.was", what)
    added = [field for name, field in entity.fields.items() if name not in former.fields]
    for name in (name for name in former.fields if name not in entity.fields):
        if alike := [field.name for field in added if field.type is former.fields[name].type]:
            what = (
                f"removed while {' and '.join(alike)} of the same type {'are' if alike[1:] else 'is'} added"
            )
            yield Kind.FIELD_REPLACED.at(f"{where}.{name}", what)
        else:
            yield Kind.FIELD_REMOVED.at(f"{where}.{name}", "removed")


def _field(
    history: History, former: Entity, entity: Entity, field: Field, restored: bool
) -> tuple[Kind, str] | None:
    own, was = qualified(entity.name, field.name), former.fields.get(field.name)
    rewritten = field.name in moves.rewritten_fields(history.stored, former, entity)
    if (stored_type := history.ledger.get(own, field.type.name)) != field.type.name:
        retyped = f"{stored_type} becomes {field.type.name}"
        if (stored_type, field.type.name) not in moves.WIDENINGS:
            return Kind.FIELD_TYPE, f"{retyped}, and stored items may hold the old type"
        if was and not field.optional and was.optional and field.default is None:
            return Kind.FIELD_REQUIRED, "is required, and stored items may lack it"
        return Kind.KEY_WIDENED if rewritten else Kind.FIELD_WIDENED, retyped
    if rewritten:
        return Kind.FIELD_DERIVED, f"stored items lack the value that {'.'.join(field.source)} gives it"
    if needs_value(was, field) and not field.optional and own not in history.older_values:
        return Kind.FIELD_REQUIRED, "is required, and stored items may lack it"
    if was is None:
        return (Kind.FIELD_RESTORED, "added again") if own in history.ledger else (Kind.FIELD_ADDED, "added")
    if own in history.stored.older_values and own not in history.older_values:
        older = history.stored.older_values[own]
        return Kind.FIELD_UNFILLED, f"older items read as {older}, and would turn null"
    if own in history.older_values and own not in history.stored.older_values:
        if users := ", ".join(_users(history, former, entity, field.name)):
            return Kind.FIELD_IN_USE, f"items without it would read as its default, but not to {users}"
        return Kind.FIELD_FILLED, "becomes required"
    if was.source and not field.source:
        return Kind.FIELD_UNDERIVED, "is no longer derived"
    if field.optional and not was.optional:
        return Kind.FIELD_OPTIONAL, "becomes optional"
    if was.optional and not field.optional:
        return Kind.FIELD_FILLED, "becomes required"
    if was.default != field.default and not restored:
        return Kind.FIELD_DEFAULT, "its default changed"
    if (was.rules, was.generate) != (field.rules, field.generate):
        return Kind.FIELD_RULES, "changed"
    return None


def _users(history: History, former: Entity, entity: Entity, name: str) -> list[str]:
    """What stored items hold that was worked out from a field."""
    live = entity.name in history.old.entities
    users = [
        f"index {index.name}"
        for index in former.indexes.values()
        if name in index.key and index.name in entity.indexes and (live or index.local)
    ]
    users += [f"field {field.name}" for field in entity.fields.values() if field.source[:1] == (name,)]
    users += ["unique"] * any(
        name in group and set(group) in map(set, former.unique) for group in entity.unique
    )
    return users + ["expires"] * bool(entity.expires and entity.expires.field == name)


def _rollup(history: History, entity: Entity) -> Iterator[SchemaChange]:
    assert entity.rollup
    former, where = history.old.entities.get(entity.name), entity.where
    if any(entity.name in (other.name, other.collection) for other in history.entities.values()):
        yield Kind.ROLLUP_NAME.at(where, "items are still stored under that name")
    elif former is None or former.rollup is None:
        yield Kind.ROLLUP_ADDED.at(where, "added")
    elif Part(entity.name) not in history.arriving:
        of = entity.rollup.of
        if succession.needs_ranks(entity, history.entities[of], history.new.entities[of]):
            yield Kind.ROLLUP_CHANGED.at(
                where, f"rebuilt for its min or max, as {of} is no longer append_only"
            )
        yield from _options(former, entity, _ACCESS)
        yield from _indexes(history, former, entity)
    elif history.old.entities[former.rollup.of].expires:
        yield Kind.ROLLUP_HISTORY.at(where, f"a rebuild would lose the expired items of {former.rollup.of}")
    else:
        yield Kind.ROLLUP_CHANGED.at(where, "changed")


def _indexes(history: History, former: Entity, entity: Entity) -> Iterator[SchemaChange]:
    before, after = history.old.physical_indexes, history.new.physical_indexes
    live = entity.name in history.old.entities
    for name in dict.fromkeys([*former.indexes, *entity.indexes]):
        was, index = former.indexes.get(name), entity.indexes.get(name)
        where = f"{entity.where}.indexes.{name}"
        if was and not was.local and not live:
            was = None  # a removed entity's global indexes are built anew
        physically_same = name in before and name in after and _shape(before[name]) == _shape(after[name])
        if index is None:
            if was and (physically_same or not (was.local or name in after)):
                yield Kind.INDEX_REMOVED.at(where, "removed")
        elif was is None or moves.rekeys(was, index):
            if index.local or (was and was.local):
                if physically_same:  # otherwise it is refused for the tables' sake already
                    yield Kind.LOCAL_INDEX.at(where, "stored items lack its keys")
            elif was:
                yield (Kind.ROLLUP_INDEX if entity.rollup else Kind.INDEX_KEYS).at(where, "its keys change")
            else:
                yield Kind.INDEX_ADDED.at(where, "added")
        elif not index.local and was.shards < index.shards:
            yield Kind.INDEX_GROWN.at(f"{where}.shards", f"{was.shards} becomes {index.shards}")
        elif was.most_shards != index.most_shards:
            yield Kind.SHARD_RANGE.at(f"{where}.shards", f"may grow to {index.most_shards or index.shards}")
        elif sorted(was.holds or ()) != sorted(index.holds or ()) and physically_same:
            yield Kind.INDEX_INCLUDE.at(f"{where}.include", "changed")


def _unique_changes(history: History, former: Entity, entity: Entity) -> Iterator[SchemaChange]:
    before, after = ({unique_id(one, group): group for group in one.unique} for one in (former, entity))
    derived_anew = moves.derived_anew(history.stored, former, entity) & former.fields.keys()
    for id, group in (before | after).items():
        where, what = f"{entity.where}.unique", _shown(group)
        if id not in after:
            yield Kind.UNIQUE_REMOVED.at(where, f"{what} removed")
        elif derived_anew.intersection(group):
            yield Kind.UNIQUE_DERIVED.at(where, f"the values of {what} would change")
        elif id not in before:
            yield Kind.UNIQUE_ADDED.at(where, f"{what} added")


def _options(former: Entity, entity: Entity, kinds: dict[str, Kind]) -> Iterator[SchemaChange]:
    for option, kind in kinds.items():
        was, now = (
            sort_names(one.sort, one.descending) if option == "sort" else getattr(one, option)
            for one in (former, entity)
        )
        if was != now:
            what = "changed" if option == "expires" else f"{_shown(was)} becomes {_shown(now)}"
            yield kind.at(f"{entity.where}.{option}", what)


def _shape(index: PhysicalIndex) -> object:
    return index.local, index.attributes


def _shown(value: object) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)
