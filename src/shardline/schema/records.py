"""Checks incoming records against an entity. It works a column at a time, which keeps the loops in C."""

from collections.abc import Mapping, Sequence, Set
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import compress, repeat
from operator import is_not
from typing import Any

from msgspec import Struct

from shardline import names
from shardline.errors import Invalid
from shardline.schema.generate import Occasion, provisional
from shardline.schema.model import Entity, Field
from shardline.schema.types import DATE, DATETIME, INT, JSON, NUMERIC, STRING, narrowed, shown
from shardline.schema.values import case_folded, value_at

Columns = dict[str, Sequence[Any]]
Record = dict[str, Any]

_LAST_EPOCH_SECOND = 253_402_300_799  # of the year 9999. As milliseconds it is in 1978


class Checked(Struct):
    """The good records as columns of canonical values, and why each of the others was refused."""

    columns: Columns
    positions: Sequence[int]  # of the good records in the input
    errors: dict[int, Invalid]
    provisional: dict[int, tuple[str, ...]] = {}  # by position in the input; see `generate.provisional`

    def records(self) -> list[Record]:
        return to_records(self.columns)


def to_records(columns: Columns) -> list[Record]:
    return list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))


def to_columns(records: Sequence[Record]) -> Columns:
    """The inverse of `to_records`: the records have the same fields, in the same order."""
    return dict(zip(records[0], zip(*map(dict.values, records), strict=True), strict=True))


def check_records(
    entity: Entity,
    records: Sequence[Any],
    fields: Sequence[str] | None = None,
    occasion: Occasion | None = None,
    judged: bool = True,
) -> Checked:
    """Checks whole records, or with `fields` keys that hold just those.

    Only whole records get generated values, given an `occasion`, and are `judged` by their fields' rules.
    """
    errors: dict[int, Invalid] = {}
    known = entity.fields.keys() if fields is None else with_sources(entity, fields)
    if set(map(type, records)) - {dict} or not set().union(*records) <= known:
        records = [
            _known_fields(entity, known, record, position, errors) for position, record in enumerate(records)
        ]
    columns: Columns = {name: list(map(dict.get, records, repeat(name))) for name in known}
    return check_columns(entity, columns, len(records), False, fields, errors, occasion, judged)


def with_sources(entity: Entity, fields: Sequence[str]) -> set[str]:
    """The names under which a key may give these fields."""
    return {*fields, *(source[0] for name in fields if (source := entity.fields[name].source))}


def stray_in_key(entity: Entity, name: str) -> Invalid:
    fix = "To test another field, give a write an `if`, or use a query"
    return Invalid(f"{name}: one {entity.name} is named by {', '.join(entity.key)} alone. {fix}", name)


def check_columns(
    entity: Entity,
    given: Columns,
    count: int,
    text: bool = False,
    fields: Sequence[str] | None = None,
    errors: dict[int, Invalid] | None = None,
    occasion: Occasion | None = None,
    judged: bool = True,
) -> Checked:
    """Checks records that arrive as columns. With `text`, values are cells: strings, or None for nothing."""
    errors = {} if errors is None else errors
    nothing = [None] * count
    unsettled: dict[int, tuple[str, ...]] = {}
    if occasion and fields is None and (generated := entity.generated):
        given, unsettled = _with_generated(entity, generated, given, count, occasion)

    def column(field: Field) -> Sequence[Any]:
        values = given.get(field.name, nothing)
        if not field.source:
            return _column(field, values, text, errors)
        origin = entity.fields[field.source[0]]
        if fields is None:
            return _column(field, _derived(field, origin, columns[origin.name], errors), False, errors)
        # A key may give a derived field itself, in place of its source.
        own = _column(field.bare(optional=True), values, text, errors)
        own = case_folded(list(own)) if field.fold else own
        origins = _column(origin.bare(optional=True), given.get(origin.name, nothing), text, errors)
        pairs = zip(_derived(field, origin, origins, errors), own, strict=True)
        return _column(field, [one if one is not None else other for one, other in pairs], False, errors)

    columns: Columns = {}
    wanted = list(entity.fields if fields is None else fields)
    for name in sorted(wanted, key=lambda name: bool(entity.fields[name].source)):
        columns[name] = column(field := entity.fields[name])
        if field.rules and fields is None and judged:
            for position, cause in enumerate(map(field.rules.breach, columns[name])):
                if cause:
                    errors.setdefault(position, Invalid(f"{name}: {cause}", name))
    for name in entity.key:
        if entity.fields[name].type is STRING and "" in columns.get(name, ()):
            for position in (position for position, value in enumerate(columns[name]) if value == ""):
                errors.setdefault(position, Invalid(f"{name}: a key field cannot be empty", name))
    if entity.expires and (expiry := entity.expires.field) in columns and entity.fields[expiry].type is INT:
        for position, value in enumerate(columns[expiry]):
            if value and value > _LAST_EPOCH_SECOND:
                cause = f"{value} is too far ahead; an expiry is epoch seconds, not milliseconds"
                errors.setdefault(position, Invalid(f"{expiry}: {cause}", expiry))
    if not errors:
        return Checked({name: columns[name] for name in wanted}, range(count), errors, unsettled)
    good = [position not in errors for position in range(count)]
    kept: Columns = {name: list(compress(columns[name], good)) for name in wanted}
    return Checked(kept, list(compress(range(count), good)), errors, unsettled)


def check_record(
    entity: Entity, record: Any, fields: Sequence[str] | None = None, judged: bool = True
) -> Record:
    checked = check_records(entity, [record], fields, None, judged)
    if checked.errors:
        raise checked.errors[0]
    return {name: values[0] for name, values in checked.columns.items()}


def with_kept(entity: Entity, record: Record, stored: Record) -> Record:
    """A checked record whose provisional fields take these values of the item that it replaces."""
    kept = {name: value for name, value in stored.items() if value is not None}
    return check_record(entity, record | kept, judged=False) if kept else record


def check_key(entity: Entity, key: Any) -> Record:
    """Refuses any other field, which its sender may have meant as a condition."""
    if type(key) is dict and len(key) == len(parts := entity.key) and entity.has_plain_key:
        try:  # the usual case is worth sparing the columns
            values = {name: entity.fields[name].type.coerce(key[name]) for name in parts}
            if "" not in values.values():
                return values
        except (KeyError, ValueError):
            pass
    return check_record(entity, key, entity.key)


def parse_value(field: Field, value: Any, text: bool = False) -> Any:
    try:
        if field.widening:
            return narrowed(field.type, value, text)
        value = field.type.parse(value) if text else field.type.coerce(value)
    except ValueError as error:
        raise Invalid(f"{field.name}: {error}", field.name) from None
    return case_folded(value) if field.fold else value


def _with_generated(
    entity: Entity, generated: list[Field], given: Columns, count: int, occasion: Occasion
) -> tuple[Columns, dict[int, tuple[str, ...]]]:
    filled = {field.name: list(given.get(field.name) or [None] * count) for field in generated}
    unsettled = {}
    for position in range(count):
        if missing := [field for field in generated if filled[field.name][position] is None]:
            for name, value in occasion.values(missing, position).items():
                filled[name][position] = value
            # An id that is the same in every run may name a stored item, as one that is given does.
            fresh = [field for field in missing if field.generate != "uuid7" or not occasion.identify]
            if kept := provisional(entity, missing) or provisional(entity, fresh):
                unsettled[position] = kept
    return {**given, **filled}, unsettled


def _known_fields(
    entity: Entity, known: Set[str], record: Any, position: int, errors: dict[int, Invalid]
) -> Record:
    try:
        if not isinstance(record, Mapping):
            raise Invalid(f"a record must be an object, not {shown(record)}")
        record = entity.respelled(record)
        if names.ETAG_KEY in record and names.ETAG_KEY not in known and known == entity.fields.keys():
            record = {name: value for name, value in record.items() if name != names.ETAG_KEY}
        if strays := record.keys() - known:
            name = next(name for name in record if name in strays)  # the same in every process
            raise stray_in_key(entity, entity.field(name).name)
    except Invalid as error:
        errors[position] = error
        return {}
    return dict(record)


def _column(field: Field, values: Sequence[Any], text: bool, errors: dict[int, Invalid]) -> Sequence[Any]:
    if not values:
        return values
    if not field.widening and (whole := field.type.coerce_column(values, text)) is not None:
        return whole
    may_lack = field.optional or field.default is not None
    present = list(compress(values, map(is_not, values, repeat(None))))
    # A caller may change the record that a put returns, so each gets its own copy of a nested default.
    copies = field.type.nested and field.default is not None
    if may_lack and len(present) < len(values) and not (copies or field.widening):
        if not present:
            return [field.default] * len(values)
        if (whole := field.type.coerce_column(present, text)) is not None:
            take = iter(whole).__next__
            return [field.default if value is None else take() for value in values]
    result = []
    for position, value in enumerate(values):
        try:
            value = None if value is None else parse_value(field, value, text)
            if value is None and copies:
                value = field.type.coerce(field.default)
            if value is None and not may_lack:
                origin = f" (it comes from {'.'.join(field.source)})" if field.source else ""
                raise Invalid(f"{field.name}: missing, and the field is required{origin}", field.name)
        except Invalid as error:
            errors.setdefault(position, error)
            value = None
        result.append(field.default if value is None else value)
    return result


def _derived(field: Field, origin: Field, values: Sequence[Any], errors: dict[int, Invalid]) -> list[Any]:
    result = []
    for position, value in enumerate(values):
        try:
            derived = _derive(field, origin, value)
            result.append(case_folded(derived) if field.fold else derived)
        except (ValueError, OverflowError, OSError) as error:
            cause = f"{field.name}, which comes from {'.'.join(field.source)}: {error}"
            errors.setdefault(position, Invalid(cause, field.name))
            result.append(None)
    return result


def _derive(field: Field, origin: Field, value: Any) -> Any:
    value = value_at(value, field.source[1:])
    if value is None or field.type is origin.type or field.type is JSON:
        return value
    if field.type in (DATE, DATETIME):
        if type(value) in (int, float, Decimal):
            value = datetime.fromtimestamp(float(value), UTC)
        moment = DATETIME.coerce(value.strip() if isinstance(value, str) else value)
        return date(moment.year, moment.month, moment.day) if field.type is DATE else moment
    if origin.type is STRING or (isinstance(value, str) and field.type in NUMERIC):
        return field.type.parse(value)
    return value
