"""Erasures as the catalog keeps them, and which records they cover. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from shardline.catalog.model import Catalog, Erasure
from shardline.errors import Invalid, ShardlineError
from shardline.format.router import Address, key_digest, table_of
from shardline.schema.hashed import HashedCondition, plain_text, value_hash
from shardline.schema.model import Entity, Field
from shardline.schema.records import check_record
from shardline.schema.selection import Selection

# A message can be 31 days late, and a point-in-time restore reaches 35 days back.
ERASURE_SECONDS = 36 * 86400
MAX_ERASED_VALUES = 2000  # that the catalog holds hashes of
# The kinds of an erasure's jobs, in their order, with what each removes.
ERASURE_STEPS = {"erase": "items", "traces": "traces", "totals": "rollups", "letters": "dead letters"}
_CLOCK_ERROR_SECONDS = 1  # between SQS and DynamoDB


def with_erasure(catalog: Catalog, selection: Selection, segments: int, now: float) -> Catalog:
    """With its first job."""
    entities, salt = catalog.stored_entities, catalog.erasures[0].salt if catalog.erasures else token_hex(8)
    conditions = {
        name: tuple(HashedCondition.of(entities[name].fields[c.field], c, salt) for c in some)
        for name, some in selection.among(entities).items()
    }
    at = max([int((now + _CLOCK_ERROR_SECONDS) * 1e6), *(one.at for one in catalog.erasures[-1:])])
    erasure = Erasure(catalog.version + 1, at, salt, conditions)
    kept = (*without_old_erasures(catalog, now).erasures, erasure)
    if sum(map(_size, kept)) > MAX_ERASED_VALUES:
        free = datetime.fromtimestamp(kept[0].at / 1e6 + ERASURE_SECONDS + 86400, UTC).date()
        raise ShardlineError(
            f"a stage takes erasures of {MAX_ERASED_VALUES:,} values in 36 days; try again on {free}"
        )
    rollups = [own for own in (*catalog.entities.values(), *catalog.successors.values()) if own.entity.rollup]
    prefixes = tuple(own.table.prefixes for own in rollups)
    return replace(catalog, erasures=kept).with_job(erasure.name, "erase", segments, prefixes=prefixes)


def without_old_erasures(catalog: Catalog, now: float) -> Catalog:
    oldest = (now - ERASURE_SECONDS) * 1e6
    kept = tuple(one for one in catalog.erasures if one.at > oldest or one.name in catalog.jobs)
    return catalog if len(kept) == len(catalog.erasures) else replace(catalog, erasures=kept)


def running_erasures(catalog: Catalog) -> list[Erasure]:
    return [erasure for erasure in catalog.erasures if erasure.name in catalog.jobs]


def with_counts(catalog: Catalog, name: str, **counts: int) -> Catalog:
    counted = (replace(one, **counts) if one.name == name else one for one in catalog.erasures)
    return replace(catalog, erasures=tuple(counted))


def erasures_since(catalog: Catalog, at: int) -> list[Erasure]:
    """Those that hold against a write of this time, in epoch microseconds."""
    return list(takewhile(lambda erasure: erasure.at >= at, reversed(catalog.erasures)))


class Coverage:
    """What some erasures cover of one entity."""

    def __init__(self, catalog: Catalog, entity: Entity, erasures: Iterable[Erasure]) -> None:
        self.entity, self._catalog = entity, catalog
        self.erasures = [erasure for erasure in erasures if entity.name in erasure.conditions]
        self._fields = {field.attribute: field for field in entity.fields.values()}
        attributes = {c.attribute for erasure in self.erasures for c in self._conditions(erasure)}
        self.tested = {field.name for attribute, field in self._fields.items() if attribute in attributes}
        # Whether another version of an erased item might not meet the conditions.
        self.needs_marks = not attributes <= {entity.fields[name].attribute for name in entity.key}
        # There may be thousands, so each is found by a value that it names, if it does.
        self._by_value: dict[tuple[str, str], dict[str, list[Erasure]]] = defaultdict(dict)
        self._others: list[Erasure] = []
        for erasure in self.erasures:
            naming = (c for c in self._conditions(erasure) if c.op == "in" and not (c.negated or c.path))
            if (first := next(naming, None)) is None:
                self._others.append(erasure)
                continue
            for hashed in first.hashes:
                self._by_value[first.attribute, erasure.salt].setdefault(hashed, []).append(erasure)

    def covers(self, record: Mapping[str, Any]) -> bool:
        """A field that the record lacks, as a key does, meets no condition."""

        def holds(condition: HashedCondition, salt: str) -> bool:
            known = self._value(condition.attribute, record)
            return known is not None and condition.holds(*known, salt)

        return any(all(holds(c, one.salt) for c in self._conditions(one)) for one in self._candidates(record))

    def is_among(
        self, values_of: Callable[[Field], list[Any]], how_many: Callable[[Iterable[bool]], bool]
    ) -> bool:
        """Whether some erasure names values, and all or any of them are among those that might be its fields'."""
        values = {field.attribute: values_of(field) for field in map(self.entity.field, self.tested)}

        def is_there(condition: HashedCondition, salt: str) -> bool:
            found, bare = values.get(condition.attribute, ()), replace(condition, path=())
            return any(bare.holds(self._fields[condition.attribute], value, salt) for value in found)

        naming = (
            ([c for c in self._conditions(one) if c.hashes and not c.negated], one.salt)
            for one in self.erasures
        )
        return any(
            some and how_many(is_there(condition, salt) for condition in some) for some, salt in naming
        )

    def mark_of(self, record: Mapping[str, Any]) -> Address | None:
        """Of the item that says that this key was erased. No move changes it. None without the whole key."""
        fields, key = self.entity.fields, self.entity.key
        own = sorted(
            (fields[name].attribute, name) for name in key if (fields[name].source or ("",))[0] not in key
        )
        if any(record.get(name) is None for _, name in own):
            return None
        texts = [self.erasures[0].salt, self.entity.name, *(plain_text(record[name]) for _, name in own)]
        partition = f"~erased#{key_digest(ascii(texts)).hex()}"
        tables = self._catalog.receipt_tables or self._catalog.settings.table_count
        return Address(table_of(partition, 0, tables), partition, "~erased")

    def _conditions(self, erasure: Erasure) -> tuple[HashedCondition, ...]:
        return erasure.conditions[self.entity.name]

    def _candidates(self, record: Mapping[str, Any]) -> Iterator[Erasure]:
        yield from self._others
        for (attribute, salt), erasures in self._by_value.items():
            if known := self._value(attribute, record):
                yield from erasures.get(value_hash(salt, plain_text(known[1])), ())

    def _value(self, attribute: str, record: Mapping[str, Any]) -> tuple[Field, Any] | None:
        field = self._fields.get(attribute)
        if field and field.name in record:
            return field, record[field.name]
        if field and field.source and (origin := field.source[0]) in record:
            with suppress(Invalid):
                return field, check_record(self.entity, {origin: record[origin]}, [field.name])[field.name]
        return None


def _size(erasure: Erasure) -> int:
    return len({hashed for some in erasure.conditions.values() for c in some for hashed in c.hashes}) or 1
