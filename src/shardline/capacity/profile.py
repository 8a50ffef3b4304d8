"""What an entity's items are like as stored: measured on a sample, or guessed from the types."""

import time
from collections import defaultdict
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardline.capacity.skew import KeyCounter, Skew
from shardline.capacity.units import Sizes
from shardline.catalog.compile import first_catalog
from shardline.catalog.layout import Layout
from shardline.errors import Invalid
from shardline.format.size import WireItem, index_entry, item_size
from shardline.format.system import with_values
from shardline.names import INTERNAL_PREFIX, VALUE
from shardline.schema.model import Entity, Field, Schema
from shardline.schema.records import Columns
from shardline.schema.types import BOOL, DATE, DATETIME, DECIMAL, FLOAT, INT, JSON, LISTS, STRING

MEASURED_ROWS = 10_000  # past this, ever fewer rows are measured; all are counted
_FIELD_VALUES = 200  # enough to find a field's commonest value to within half a percent
_STATE_BYTES = 30  # that a rollup keeps for each of its values, roughly
_GUESSES = {
    STRING: "x" * 20,
    INT: 1234567,
    FLOAT: 12.3456,
    DECIMAL: Decimal("1234.56"),
    BOOL: True,
    DATE: date(2030, 1, 1),
    DATETIME: datetime(2030, 1, 1, tzinfo=UTC),
    JSON: "x" * 200,
}
_GUESSES |= {kind: [_GUESSES[element]] * 3 for element, kind in LISTS.items()}


class PathProfile(Struct, frozen=True):
    sizes: Sizes
    present: float = 1  # the share of items that have an entry
    skew: Skew | None = None
    overhead: float = 0  # the mean bytes of the format's own attributes
    name_bytes: float = 0  # and those that `short_names` would save


class Profile(Struct, frozen=True):
    paths: dict[str | None, PathProfile]  # by index; None is the table
    rows: int = 0  # of the sample; 0 if the sizes are guesses
    items: int = 0  # that the sample would leave in the table
    rejected: int = 0
    first_rejection: str = ""
    fields: dict[str, Skew] = {}  # those that partition nothing
    groups: Skew | None = None  # of a rollup: how its source's sample falls into groups


class Profiler:
    """Takes a sample a chunk at a time, and keeps only counts."""

    def __init__(self, layout: Layout, entity: Entity) -> None:
        self.entity = entity
        self._encoder = layout.encoder(entity.name)
        self._indexes = [i for i in layout.schema.physical_indexes.values() if i.name in entity.indexes]
        self._sizes: dict[str | None, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._savings = _name_savings(layout, entity)
        self._overheads: dict[str | None, float] = defaultdict(float)  # sums, by weight
        self._name_bytes: dict[str | None, float] = defaultdict(float)
        self._rows = self._rejected = 0
        self._first_rejection = ""
        self._random = Random(0)
        keys = [entity.partition, *(index.partition for index in entity.indexes.values())]
        keys += [
            key for rollup in rollups_of(layout.schema, entity) for key in (rollup.partition, rollup.key)
        ]
        self._keys = {key: KeyCounter() for key in keys}
        self._fields = {
            field.name: KeyCounter(_FIELD_VALUES)
            for field in entity.fields.values()
            if field.type in (STRING, INT, BOOL, DATE) and (field.name,) not in self._keys
        }

    def add(self, columns: Columns) -> dict[int, Invalid]:
        """Takes checked records, and returns why some cannot be stored."""
        now = time.time()
        encoded = self._encoder.puts(columns, int(now * 1e6), now)
        good = [row for row in range(len(encoded.items)) if row not in encoded.errors]
        if not good:
            return encoded.errors
        if encoded.errors:
            columns = {name: [values[row] for row in good] for name, values in columns.items()}
        self._rows += len(good)
        for key, counter in self._keys.items():
            counter.add(zip(*(columns[name] for name in key), strict=True) if key else [()] * len(good))
        for name, counter in self._fields.items():
            counter.add(zip(columns[name], strict=True))
        items = [encoded.items[row] for row in good]
        count = min(len(items), len(items) * MEASURED_ROWS // self._rows + 1)
        for item in self._random.sample(items, count):
            self._measure(item, len(items) / count)
        self._measure(max(items, key=len), 0)  # so that the largest is known
        return encoded.errors

    def reject(self, reason: str) -> None:
        self._rejected += 1
        self._first_rejection = self._first_rejection or reason

    def profile(self, guess: Profile) -> Profile:
        """The guess stands in for an index that the sample never reaches."""
        entity = self.entity
        if not self._rows:
            raise Invalid(f"the sample of {entity.name} has no usable row. {self._first_rejection}".strip())
        paths = {}
        for name in (None, *entity.indexes):
            skew, weights = self.skew(entity.declaring(name).partition), self._sizes[name]
            path = guess.paths[name]
            if count := sum(weights.values()):
                overhead, name_bytes = self._overheads[name] / count, self._name_bytes[name] / count
                path = PathProfile(Sizes(weights), overhead=overhead, name_bytes=name_bytes)
            paths[name] = replace(path, present=skew.items / self._rows if skew else 0, skew=skew)
        fields = {name: skew for name, counter in self._fields.items() if (skew := counter.skew())}
        table = paths[None].skew
        items = table.keys if table and not entity.sort else self._rows
        return Profile(paths, self._rows, items, self._rejected, self._first_rejection, fields)

    def skew(self, key: tuple[str, ...]) -> Skew | None:
        return self._keys[key].skew()

    def _measure(self, text: bytes, weight: float) -> None:
        item = msgspec.json.decode(text)
        size = item_size(item)
        for name, entry in ((None, item), *((i.name, index_entry(item, i)) for i in self._indexes)):
            if entry:
                self._sizes[name][size if entry is item else item_size(entry)] += weight
                self._overheads[name] += _overhead(entry) * weight
                self._name_bytes[name] += sum(self._savings.get(key, 0) for key in entry) * weight


def _overhead(entry: WireItem) -> int:
    return item_size({name: value for name, value in entry.items() if name.startswith(INTERNAL_PREFIX)})


def _name_savings(layout: Layout, entity: Entity) -> dict[str, int]:
    """The bytes that `short_names` would take off each attribute."""
    short = first_catalog(replace(layout.schema, short_names=True)).schema.entities[entity.name].fields
    return {
        field.attribute: len(field.attribute.encode()) - len(short[name].attribute.encode())
        for name, field in entity.fields.items()
    }


def rollups_of(schema: Schema, source: Entity) -> list[Entity]:
    return [schema.entities[name] for name, of in schema.source_by_rollup.items() if of == source.name]


def _guess(field: Field) -> Any:
    if field.generate == "uuid7":
        return "x" * 36
    if field.rules and field.rules.choices and not field.type.element:
        return field.rules.choices[0]
    return _GUESSES[field.type]


def guessed(layout: Layout, entity: Entity) -> Profile:
    """From one item that has every field, each with a value of a common length."""
    columns: dict[str, Any] = {name: [_guess(field)] for name, field in entity.fields.items()}
    now = time.time()
    encoded = layout.encoder(entity.name).puts(columns, int(now * 1e6), now).items[0]
    state = "x" * _STATE_BYTES * len(entity.rollup.values) if entity.rollup else None
    item = msgspec.json.decode(with_values(encoded, {VALUE: state}))
    physical = layout.schema.physical_indexes
    entries = {None: item} | {name: index_entry(item, physical[name]) or {} for name in entity.indexes}
    savings = _name_savings(layout, entity)

    def path(entry: WireItem) -> PathProfile:
        name_bytes = sum(savings.get(key, 0) for key in entry)
        return PathProfile(Sizes({item_size(entry): 1}), overhead=_overhead(entry), name_bytes=name_bytes)

    return Profile({name: path(entry) for name, entry in entries.items()})
