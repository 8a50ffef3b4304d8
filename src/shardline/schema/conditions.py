"""`field__op=value` conditions: how they are written, and what they mean."""

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from msgspec import Struct

from shardline.errors import Invalid
from shardline.schema.jsontext import parse_json
from shardline.schema.model import Entity, Field, choices
from shardline.schema.types import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    STRING,
    FieldType,
    datetime_text,
    narrowed,
    shown,
)
from shardline.schema.values import case_folded, position_in, value_at

OPERATORS = ("eq", "ne", "lt", "lte", "gt", "gte", "in", "prefix", "contains", "exists")
CONTROLS = ("_fields", "_sort", "_limit", "_cursor", "_consistent", "_explain", "_etags")
MAX_CONDITIONS = 32
MAX_IN_VALUES = 100  # in all of a query's conditions; DynamoDB's IN takes no more
MAX_NUMBERED_STEPS = 2  # in a path. Each may mean a key or a place in a list, and so doubles its filter

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "in": lambda value, options: value in options,
    "prefix": lambda value, start: (
        datetime_text(value) if isinstance(value, datetime) else str(value)
    ).startswith(start),
    "during": lambda value, starts: datetime_text(value).startswith(starts),
    "outside": lambda value, starts: not datetime_text(value).startswith(starts),
    "contains": lambda value, part: isinstance(value, str | list) and part in value,
    "exists": lambda _, wanted: wanted,
}
_WRITTEN_AS = {"during": "in", "outside": "ne"}


_TEXT_OPERATORS = ("prefix", "contains", "during", "outside")


class Condition(Struct, frozen=True, repr_omit_defaults=True):
    """`in` and `ne` with a day become `during` and `outside`, whose value is the starts of times' texts."""

    field: str
    op: str
    value: Any  # for `in`, a sorted tuple. With a path, a tuple of the values that may be meant, unless for `exists`
    path: tuple[str, ...] = ()  # into a json field

    def holds(self, value: Any) -> bool:
        """For the value of its field."""
        if self.path:
            return self._holds_in_json(value_at(value, self.path))
        if value is None:
            return self.op in ("ne", "outside") or (self.op == "exists" and not self.value)
        return _TESTS[self.op](value, self.value)

    def _holds_in_json(self, value: Any) -> bool:
        """Values of different types are unequal, and have no order."""
        if self.op == "exists":
            return bool((value is not None) == self.value)
        found = comparable(value)
        if self.op in ("in", "ne"):
            return (found in map(comparable, self.value)) == (self.op == "in")
        if self.op == "contains" and isinstance(value, list):
            return any(comparable(one) in map(comparable, value) for one in self.value)
        test = _TESTS[self.op]
        if self.op in _TEXT_OPERATORS:
            return isinstance(value, str) and any(
                isinstance(one, str) and test(value, one) for one in self.value
            )
        return any(found[0] is kind and test(found[1], one) for kind, one in map(comparable, self.value))

    def __str__(self) -> str:
        name = ".".join((self.field, *self.path))
        is_plain = self.op == "eq" or (self.path and self.op == "in")
        return name if is_plain else f"{name}__{_WRITTEN_AS.get(self.op, self.op)}"


def comparable(value: Any) -> tuple[type, Any]:
    """A value as DynamoDB tells it from others: true is not 1, but 1.0 is."""
    if type(value) in (int, float, Decimal):
        return Decimal, Decimal(str(value))
    if isinstance(value, dict):
        return dict, frozenset((key, comparable(element)) for key, element in value.items())
    return type(value), tuple(map(comparable, value)) if isinstance(value, list) else value


def operand_type(field: Field, op: str) -> FieldType:
    if op == "exists":
        return BOOL
    return field.type.element or (STRING if op in _TEXT_OPERATORS else field.type)


def all_hold(conditions: Iterable[Condition], item: Mapping[str, Any]) -> bool:
    return all(condition.holds(item.get(condition.field)) for condition in conditions)


def parse_conditions(entity: Entity, pairs: Iterable[tuple[str, Any]], text: bool = False) -> list[Condition]:
    """With `text`, values are as typed in a URL, where `in` is repeated once for each value."""
    conditions: list[Condition] = []
    options: dict[tuple[str, tuple[str, ...]], set[Any]] = {}
    for name, value in pairs:
        field, path, op = _split(entity, name)
        if op == "in":
            if not text and (isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)):
                raise Invalid(f"{name}: expected a list, got {shown(value)}", field.name)
            listed = options.setdefault((field.name, path), set())
            for one in [value] if text else value:
                if path:
                    listed.update(map(comparable, _json_operands(name, op, one, text)))
                else:
                    listed.add(_operand(field, op, one, text))
                if len(listed) > MAX_IN_VALUES:
                    break  # refused below, however many more there are
        elif value is None and op in ("eq", "ne"):
            conditions.append(Condition(field.name, "exists", op == "ne", path))
        elif path:
            operand = (
                _operand(field, op, value, text) if op == "exists" else _json_operands(name, op, value, text)
            )
            conditions.append(Condition(field.name, "in" if op == "eq" else op, operand, path))
        elif (condition := Condition(field.name, op, _operand(field, op, value, text))) not in conditions:
            if op == "eq" and any(str(other) == field.name for other in conditions):
                raise Invalid(f"{name} is given two values; use {field.name}__in for either", field.name)
            conditions.append(condition)
        if len(conditions) + len(options) > MAX_CONDITIONS:
            raise Invalid(f"more than {MAX_CONDITIONS} conditions")
    if sum(map(len, options.values())) > MAX_IN_VALUES:
        raise Invalid(f"more than {MAX_IN_VALUES} values for `in`; ask in several queries")
    return [
        *(_whole_day(c) if _is_day(entity, c.field, c.value) else c for c in conditions),
        *(_one_of(entity, name, path, values) for (name, path), values in options.items()),
    ]


def _is_day(entity: Entity, field: str, operand: Any) -> bool:
    return type(operand) is date and entity.fields[field].type is DATETIME


def _whole_day(condition: Condition) -> Condition:
    field, op, day = condition.field, condition.op, condition.value
    if op == "eq":
        return Condition(field, "prefix", str(day))
    if op == "ne":
        return Condition(field, "outside", (str(day),))
    return Condition(field, op, datetime.combine(day, time.max if op in ("lte", "gt") else time.min, UTC))


def _one_of(entity: Entity, field: str, path: tuple[str, ...], values: set[Any]) -> Condition:
    if path:
        return Condition(field, "in", tuple(sorted((value for _, value in values), key=repr)), path)
    if not (days := {value for value in values if _is_day(entity, field, value)}):
        return Condition(field, "in", tuple(sorted(values)))
    times = [datetime_text(value) for value in values - days if value.date() not in days]
    return Condition(field, "during", tuple(sorted([*map(str, days), *times])))


def operators_for(field: Field) -> tuple[str, ...]:
    if field.type.nested:
        return ("contains", "exists")
    if field.type is STRING:
        return OPERATORS
    barred = ("contains",) if field.type in (DATE, DATETIME) else ("contains", "prefix")
    return tuple(op for op in OPERATORS if op not in barred and (field.type is not BOOL or op[0] not in "lg"))


def _split(entity: Entity, name: str) -> tuple[Field, tuple[str, ...], str]:
    stem, _, op = str(name).rpartition("__")
    is_field = name in entity.fields or name in entity.aliases
    if is_field or not (stem in entity.fields or (stem and op in OPERATORS)):
        stem, op = name, "eq"
    field, path = entity.field_and_path(stem)
    if op not in (allowed := OPERATORS if path else operators_for(field)):
        cause = f"{shown(op)} is not an operator for the {field.type.name} {field.name!r}"
        raise Invalid(f"{cause}; {choices(op, allowed)}", field.name)
    if sum(position_in(step) is not None for step in path) > MAX_NUMBERED_STEPS:
        raise Invalid(f"{name}: a condition's path may hold {MAX_NUMBERED_STEPS} numbers", field.name)
    return field, path, op


def _json_operands(name: str, op: str, value: Any, text: bool) -> tuple[Any, ...]:
    """A URL cannot tell 5 from "5", so there it means either. A comparison then takes the number."""
    meant = [value]
    if text and op != "prefix":
        with suppress(Invalid):
            if isinstance(parsed := parse_json(value), bool | int | Decimal):
                meant = [parsed] if op[0] in "lg" else [value, parsed]
    try:
        if op == "prefix" or (isinstance(meant[0], bool) and op[0] in "lg"):
            return (STRING.coerce(value),)
        return tuple(
            one if isinstance(one, bool) else (STRING if isinstance(one, str) else DECIMAL).coerce(one)
            for one in meant
        )
    except ValueError:
        expected = "a string" if op == "prefix" else "a string, a number, true or false"
        raise Invalid(f"{name}: expected {expected}, got {shown(value)}", name) from None


def _as_day(value: Any, text: bool) -> Any:
    with suppress(ValueError):
        return DATE.parse(value) if text else DATE.coerce(value)
    return None


def _operand(field: Field, op: str, value: Any, text: bool) -> Any:
    kind = operand_type(field, op)
    if kind is DATETIME and (day := _as_day(value, text)):
        if field.type.element:
            cause = "DynamoDB finds only an exact time in a list, and not a whole day"
            raise Invalid(
                f"{field.name}: {cause}; give the time, or keep the days in a list[date]", field.name
            )
        return day
    try:
        if field.widening and kind is field.type:
            return narrowed(kind, value, text)
        operand = kind.parse(value) if text else kind.coerce(value)
    except ValueError as error:
        hint = "; in a URL, write + as %2B" if text and kind is DATETIME and " " in value else ""
        if text and op == "in" and "," in value:
            hint = f"; repeat {field.name}__in for each value"
        raise Invalid(f"{field.name}: {error}{hint}", field.name) from None
    return case_folded(operand) if field.fold else operand
