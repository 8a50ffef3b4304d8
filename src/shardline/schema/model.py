"""A validated schema, as values."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from shardline import names
from shardline.cached import cached_property
from shardline.errors import Invalid, NotFound
from shardline.schema.types import JSON, MAX_JSON_DEPTH, FieldType, shown
from shardline.schema.values import Rules

T = TypeVar("T")
Aggregate = Literal["count", "sum", "avg", "stddev", "min", "max"]
Generator = Literal["uuid7", "created", "updated"]


class Capacity(Struct, frozen=True):
    """Autoscaled capacity: (least, most) units a second, and the target use in percent."""

    read: tuple[int, int]
    write: tuple[int, int]
    target: int = 70


class Field(Struct, frozen=True, omit_defaults=True):
    name: str
    type: FieldType
    optional: bool = False
    default: Any = None
    source: tuple[str, ...] = ()  # of a derived field: another field, then a path into its JSON
    attribute: str = ""  # the name that it is stored under; its own if left out
    older: Any = None  # what items that were written before it existed read as
    rules: Rules | None = None
    fold: bool = False
    generate: Generator | None = None
    was: tuple[str, ...] = ()  # earlier names, which inputs may still use
    widening: bool = False  # it is a decimal on the other side of a move

    def __post_init__(self) -> None:
        force_setattr(self, "attribute", self.attribute or self.name)
        for slot in ("default", "older"):  # the catalog's JSON has no dates
            if (value := getattr(self, slot)) is not None:
                force_setattr(self, slot, self.type.coerce(value))
        if self.rules:
            force_setattr(self, "rules", self.rules.typed(self.type))

    @property
    def derivation(self) -> tuple[tuple[str, ...], bool]:
        return self.source, self.fold

    @property
    def is_needed(self) -> bool:
        """Whether a writer must give it, or its source."""
        return not self.optional and self.default is None and not self.generate

    def bare(self, optional: bool) -> "Field":
        """One that takes any stored value of its type as it is."""
        return Field(self.name, self.type, optional, attribute=self.attribute, widening=self.widening)


class Index(Struct, frozen=True):
    """A local index has its entity's partition and shards."""

    name: str
    partition: tuple[str, ...]
    sort: tuple[str, ...]
    local: bool = False
    shards: int = 1
    holds: tuple[str, ...] | None = None  # `include` and all key fields; None for every field
    capacity: Capacity | None = None
    descending: tuple[str, ...] = ()  # of `sort`
    key_attributes: tuple[str, ...] = ()  # partition and sort, once a catalog has named them
    most_shards: int = 0  # that a hot partition may get; 0 unless `shards` is a range

    @property
    def key(self) -> tuple[str, ...]:
        return self.partition + self.sort


class Expiry(Struct, frozen=True):
    field: str
    after_seconds: int = 0


class RollupValue(Struct, frozen=True):
    aggregate: Aggregate
    field: str | None  # None counts items


class Rollup(Struct, frozen=True):
    of: str
    values: dict[str, RollupValue]


class Entity(Struct, frozen=True, dict=True):
    """An entity, or a rollup as the read-only entity that it is to readers."""

    name: str
    collection: str  # its own name if it shares its partitions with no other
    fields: dict[str, Field]
    partition: tuple[str, ...]
    sort: tuple[str, ...] = ()
    shards: int = 1
    indexes: dict[str, Index] = {}
    append_only: bool = False
    newest_by: str | None = None
    expires: Expiry | None = None
    tenant: str | None = None
    shared: Literal["read", "write"] | None = None  # what every tenant may do, if it has no `tenant`
    rollup: Rollup | None = None
    descending: tuple[str, ...] = ()  # of `sort`
    unique: tuple[tuple[str, ...], ...] = ()
    publish: bool = False
    most_shards: int = 0  # that a hot partition may get; 0 unless `shards` is a range

    @cached_property
    def key(self) -> tuple[str, ...]:
        return self.partition + self.sort

    @property
    def where(self) -> str:
        """Its key in the schema file."""
        return f"{'rollups' if self.rollup else 'entities'}.{self.name}"

    @property
    def keyed(self) -> set[str]:
        """The fields in its own key or in an index's."""
        return set(self.key).union(*(index.key for index in self.indexes.values()))

    @property
    def source_fields(self) -> list[str]:
        """Of a rollup: those that it groups by, and those that it measures."""
        values = sorted(self.rollup.values.items()) if self.rollup else []
        return [*self.key, *(value.field for _, value in values if value.field)]

    def declaring(self, index: str | None) -> "Entity | Index":
        """What gives an access path its key and its shards: the index, or else the entity itself."""
        return self.indexes[index] if index else self

    @cached_property
    def generated(self) -> list[Field]:
        return [field for field in self.fields.values() if field.generate]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The present name for each that `was` gives."""
        return {old: name for name, field in self.fields.items() for old in field.was}

    @cached_property
    def has_plain_key(self) -> bool:
        """Whether its values need only their types' checks."""
        return not any(self.fields[name].fold or self.fields[name].widening for name in self.key)

    def respelled(self, given: Mapping[str, T]) -> Mapping[str, T]:
        """Under the present names."""
        if not (aliases := self.aliases) or aliases.keys().isdisjoint(given):
            return given
        present = {}
        for old, value in given.items():
            if (name := aliases.get(old, old)) in present:
                raise Invalid(f"{name}: is given under two of its names", name)
            present[name] = value
        return present

    @cached_property
    def inputs(self) -> set[str]:
        """The fields from which anything else that is stored is worked out."""
        used = self.keyed.union(*(field.source[:1] for field in self.fields.values()), *self.unique)
        return used | {self.expires.field} if self.expires else used

    def field(self, name: object) -> Field:
        if not isinstance(name, str):
            raise Invalid(f"expected the name of a field of {self.name}, got {shown(name)}", str(name))
        if name in self.fields:
            return self.fields[name]
        if name in self.aliases:
            return self.fields[self.aliases[name]]
        raise Invalid(f"unknown field {shown(name)} in {self.name}; {choices(name, self.fields)}", name)

    def field_and_path(self, name: object) -> tuple[Field, tuple[str, ...]]:
        """A field, or a path into a json field. The longest name that fits is the field."""
        if isinstance(name, str) and name not in self.fields:
            leading = [stem for stem in (*self.fields, *self.aliases) if name.startswith(f"{stem}.")]
            if name not in self.aliases and (stem := max(leading, key=len, default=None)):
                field, path = self.field(stem), tuple(name[len(stem) + 1 :].split(".", MAX_JSON_DEPTH))
                if field.type is not JSON:
                    raise Invalid(f"{name}: the {field.type.name} {field.name!r} takes no path", name)
                if "" in path or len(path) > MAX_JSON_DEPTH or not name.isprintable():
                    cause = f"a path has 1 to {MAX_JSON_DEPTH} printable steps, and none is empty"
                    raise Invalid(f"{shown(name)}: {cause}", field.name)
                return field, path
        return self.field(name), ()

    def origins(self, fields: Iterable[str]) -> set[str]:
        """The fields that these come from: each itself, or its source."""
        return {(self.fields[name].source or (name,))[0] for name in fields}


class EventSource(Struct, frozen=True):
    """A queue of its own for one entity, and where things stand in its messages."""

    name: str
    entity: str
    record: tuple[str, ...] = ()  # the path to the record, or to a list of them
    at: tuple[str, ...] = ()  # and to the time of the change
    ignores_unknown: bool = False


class PhysicalIndex(Struct, frozen=True):
    """What every table gets for all the indexes of one name."""

    name: str
    local: bool
    attributes: tuple[str, ...] | None  # projected besides the keys; None for all
    capacity: Capacity | None
    key_attributes: tuple[str, ...]


class Jwt(Struct, frozen=True):
    issuer: str
    audience: tuple[str, ...]
    tenant_claim: str | None
    read_scope: str
    write_scope: str


class ApiSettings(Struct, frozen=True):
    jwt: Jwt | None = None  # None: access is by IAM
    cors: tuple[str, ...] = ()
    rate: int = 1000  # requests a second
    burst: int = 1000  # some regions allow no more than 1,250


class Schema(Struct, frozen=True):
    """The schema as one stage sees it. `source` is the file's text, which a deployed schema lacks."""

    name: str
    source: str
    stage: str
    entities: dict[str, Entity]  # rollups too
    table_count: int = 1
    capacity: Capacity | None = None  # None: on demand
    api: ApiSettings = ApiSettings()
    short_names: bool = False  # for the attributes of new fields
    sources: dict[str, EventSource] = {}

    @property
    def stack(self) -> str:
        return names.stack_name(self.name, self.stage)

    @property
    def rollups(self) -> list[Entity]:
        return [entity for entity in self.entities.values() if entity.rollup]

    @property
    def source_by_rollup(self) -> dict[str, str]:
        """By rollup, the entity that it counts."""
        return {name: entity.rollup.of for name, entity in self.entities.items() if entity.rollup}

    @property
    def published(self) -> list[str]:
        return [entity.name for entity in self.entities.values() if entity.publish]

    @property
    def has_stream(self) -> bool:
        """Even without rollups: no rollback could bring back a stream that a deploy had turned off.

        A stream that nothing reads is free on AWS, but the emulator would hold it in memory.
        """
        return bool(self.rollups or self.published) or self.stage != names.LOCAL_STAGE

    @property
    def collections(self) -> dict[str, list[Entity]]:
        """The named collections and their entities."""
        members: dict[str, list[Entity]] = {}
        for entity in self.entities.values():
            if entity.collection != entity.name:
                members.setdefault(entity.collection, []).append(entity)
        return members

    @property
    def physical_indexes(self) -> dict[str, PhysicalIndex]:
        sharing: dict[str, list[Index]] = {}
        for entity in self.entities.values():
            for index in entity.indexes.values():
                stored = index.holds and tuple(entity.fields[name].attribute for name in index.holds)
                sharing.setdefault(index.name, []).append(replace(index, holds=stored))
        return {name: _physical(indexes) for name, indexes in sorted(sharing.items())}

    def entity(self, name: object) -> Entity:
        return entity_among(self.entities, name)


def entity_among(entities: Mapping[str, Entity], name: object) -> Entity:
    if isinstance(name, str) and name in entities:
        return entities[name]
    raise NotFound(f"unknown entity {shown(name)}; {choices(name, entities)}")


def _physical(indexes: list[Index]) -> PhysicalIndex:
    attributes = None
    if all(index.holds is not None for index in indexes):
        held = {name for index in indexes for name in index.holds or ()}
        attributes = tuple(sorted(held | {names.EXPIRY, names.STAMP}))
    capacity = next((index.capacity for index in indexes if index.capacity), None)
    return PhysicalIndex(indexes[0].name, indexes[0].local, attributes, capacity, indexes[0].key_attributes)


def sort_names(sort: Iterable[str], descending: tuple[str, ...]) -> list[str]:
    """As a schema writes them."""
    return ["-" * (name in descending) + name for name in sort]


def shards_toml(key: Entity | Index) -> str:
    return str([key.shards, key.most_shards] if key.most_shards else key.shards)


def choices(given: object, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known."""
    from difflib import get_close_matches

    options = list(known)
    if close := get_close_matches(str(given)[:100], options, cutoff=0.75):
        return f"did you mean {next((name for name in close if name == f'{given}s'), close[0])!r}?"
    return "choose from " + ", ".join(options[:30]) + (", ..." if len(options) > 30 else "")


def next_split(shards: int, most: int) -> int:
    """What a hot partition grows to. In few steps, since each takes a minute and the demand is unknown."""
    return min(most, max(16, 4 * shards))
