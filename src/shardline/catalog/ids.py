"""Gives out the ids and attributes that stand for a schema's names. Pure. None is ever given to a second."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, product
from string import ascii_letters, ascii_uppercase

from msgspec.structs import replace

from shardline import names
from shardline.catalog.model import Catalog
from shardline.schema.model import Entity, Schema


def with_ids(catalog: Catalog, schema: Schema) -> Catalog:
    """The guard and the publisher both work this out, so it depends on nothing that changes between them."""
    ids, keys = dict(catalog.ids), dict(catalog.index_attributes)
    for name in (*schema.entities, *schema.collections):
        ids[name] = ids.get(name) or _first_free(_ids_for(name), ids.values())
    for name in schema.physical_indexes:
        if name not in keys:
            taken = set(chain(*keys.values()))
            free = (
                attribute for attribute in _key_attributes(name, catalog.format) if attribute not in taken
            )
            keys[name] = next(free), next(free)
    return replace(catalog, ids=ids, index_attributes=keys)


def with_attributes(catalog: Catalog, schema: Schema) -> Catalog:
    attributes = {entity: dict(own) for entity, own in catalog.attributes.items()}
    for entity in schema.entities.values():
        own = attributes.setdefault(entity.name, {})
        for name in (name for name in entity.fields if name not in own.values()):
            candidates = _short_names(name, attributes) if schema.short_names else _long_names(name)
            own[_first_free(candidates, own.keys() | (entity.fields.keys() - {name}))] = name
    return replace(catalog, attributes=attributes)


def as_stored(catalog: Catalog, entity: Entity) -> Entity:
    """With the attributes of its fields and its indexes' keys."""
    attributes = {name: attribute for attribute, name in catalog.attributes[entity.name].items()}
    return replace(
        entity,
        fields={name: replace(field, attribute=attributes[name]) for name, field in entity.fields.items()},
        indexes={
            name: replace(index, key_attributes=catalog.index_attributes[name])
            for name, index in entity.indexes.items()
        },
    )


def _first_free(candidates: Iterable[str], taken: Collection[str]) -> str:
    return next(candidate for candidate in candidates if candidate not in taken)


def _initials(name: str) -> list[str]:
    """Of its words, in lower case and then in upper."""
    lower = [word[0].lower() for word in re.findall(r"[A-Z]+[a-z]*|[a-z]+", name)]
    return lower + [letter.upper() for letter in lower]


def _ids_for(name: str) -> Iterator[str]:
    """An id's only letter ends it, so none is the start of another. None starts with a digit."""
    letters = _initials(name)
    return chain(letters, (f"_{number if number > 1 else ''}{letters[0]}" for number in count(1)))


def _key_attributes(index: str, format: int) -> Iterator[str]:
    if format == 1:
        return iter((f"{names.PARTITION_KEY}_{index}", f"{names.SORT_KEY}_{index}"))
    # Lower case is left to the format's other attributes.
    return (f"{names.INTERNAL_PREFIX}{letter}{turn or ''}" for turn in count() for letter in ascii_uppercase)


def _long_names(name: str) -> Iterator[str]:
    return chain([name], (f"{name[:60]}_{number}" for number in count(2)))


def _short_names(name: str, attributes: dict[str, dict[str, str]]) -> Iterator[str]:
    """Fields of one name get one attribute where they can, so that an index that they share projects it once."""
    pairs = [pair for own in attributes.values() for pair in own.items()]
    alike = [attribute for attribute, field in pairs if field == name and len(attribute.encode()) <= 2]
    anything = ("".join(letters) for length in count(1) for letters in product(ascii_letters, repeat=length))
    hinting = [name] if len(name.encode()) == 1 else _initials(name)
    taken = {attribute for attribute, _ in pairs}
    return chain(alike, (one for one in chain(hinting, anything) if one not in taken))
