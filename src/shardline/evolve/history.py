"""What a catalog says about the stored items, set against the schema that is wanted next."""

from collections.abc import Iterable

from msgspec.structs import replace

from shardline.catalog.compile import with_names
from shardline.catalog.ids import as_stored
from shardline.catalog.model import Catalog, Part, qualified
from shardline.schema.jsontext import to_json
from shardline.schema.model import Entity, Field, Index, Schema


class History:
    def __init__(self, stored: Catalog, new: Schema) -> None:
        # Both under the new names, and with their attributes.
        self.stored = stored = with_names(stored, new)
        entities = {name: as_stored(stored, entity) for name, entity in new.entities.items()}
        self.new = new = replace(new, entities=entities)
        self.old = stored.schema
        # Every entity that may have items, as it was last deployed.
        every = stored.removed | {name: stored.entities[name] for name in written(self.old)}
        self.entities = {name: own.entity for name, own in every.items()}
        self.ledger = stored.ledger | _types(self.entities.values())
        self.older_values = self._next_older_values()
        # An entity's local index entries stay right while it is away, since nothing writes to it.
        kept = {
            Part(entity.name, index.name): _index_recipe(entity, index, stored.older_values)
            for entity in self.entities.values()
            for index in entity.indexes.values()
            if index.local
        }
        before, after = _recipes(self.old, stored.older_values), _recipes(new, self.older_values)
        reusable = kept | before
        # The indexes and rollups of the new schema for which nothing stored will do.
        self.arriving = [part for part, recipe in after.items() if reusable.get(part) != recipe]
        # Those of the old schema that writers will stop keeping, and the others.
        self.leaving = [part for part, recipe in before.items() if after.get(part) != recipe]
        self.staying = [part for part in before if part not in self.leaving]
        self.next_ledger = self.ledger | _types(written(new).values())
        self.next_removed = {name: own for name, own in every.items() if name not in new.entities}

    def _next_older_values(self) -> dict[str, str]:
        older_values = dict(self.stored.older_values)
        for entity in written(self.new).values():
            if (former := self.entities.get(entity.name)) is None:
                continue
            for field in entity.fields.values():
                if field.optional and field.default is None:
                    older_values.pop(qualified(entity.name, field.name), None)
                elif field.default is not None and needs_value(former.fields.get(field.name), field):
                    text = to_json(field.default).decode() if field.type.nested else str(field.default)
                    older_values.setdefault(qualified(entity.name, field.name), text)
        return older_values


def written(schema: Schema) -> dict[str, Entity]:
    """The entities that are not rollups."""
    return {name: entity for name, entity in schema.entities.items() if not entity.rollup}


def needs_value(was: Field | None, field: Field) -> bool:
    """Whether stored items may lack a field that is new, or newly required."""
    return was is None or (was.optional and not field.optional)


def _recipes(schema: Schema, older_values: dict[str, str]) -> dict[Part, object]:
    """For each index and rollup, all that its stored entries depend on."""
    recipes: dict[Part, object] = {}
    for entity in schema.entities.values():
        own = None
        if rollup := entity.rollup:
            local = {index.name: index_key(index) for index in entity.indexes.values() if index.local}
            older = [older_values.get(qualified(rollup.of, name)) for name in entity.source_fields]
            keys = entity.partition, entity.sort, entity.descending, entity.shards
            types = {name: field.type for name, field in entity.fields.items()}
            recipes[Part(entity.name)] = own = rollup, keys, local, types, older
        for index in entity.indexes.values():
            recipes[Part(entity.name, index.name)] = _index_recipe(entity, index, older_values, own)
    return recipes


def _index_recipe(
    entity: Entity, index: Index, older_values: dict[str, str], rollup: object = None
) -> object:
    older = [None if rollup else older_values.get(qualified(entity.name, name)) for name in index.key]
    return index_key(index), older, rollup


def index_key(index: Index) -> object:
    return index.local, () if index.local else index.partition, index.sort, index.descending


def _types(entities: Iterable[Entity]) -> dict[str, str]:
    return {
        qualified(entity.name, f.name): f.type.name for entity in entities for f in entity.fields.values()
    }
