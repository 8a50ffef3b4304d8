"""A query as callers write it: conditions by field, and the controls that start with an underscore."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from shardline.errors import Invalid
from shardline.names import ETAG_KEY
from shardline.schema.conditions import CONTROLS, Condition, parse_conditions
from shardline.schema.model import Entity, choices
from shardline.schema.types import BOOL, INT, STRING, FieldType, shown

DEFAULT_LIMIT = 100
MAX_LIMIT = 100_000


class Query(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    fields: tuple[str, ...] | None = None
    sort: tuple[tuple[str, bool], ...] = ()  # field, descending
    limit: int | None = None
    cursor: str | None = None
    consistent: bool = False
    explain: bool = False
    etags: bool = False


def parse_query(entity: Entity, pairs: Iterable[tuple[str, Any]], text: bool = False) -> Query:
    controls: dict[str, list[Any]] = {}
    asked = []
    for name, value in pairs:
        if name in CONTROLS:
            if value is not None:
                controls.setdefault(name, []).append(value)
        elif str(name).startswith("_") and not any(name.startswith(field) for field in entity.fields):
            raise Invalid(f"unknown control {shown(name)}; {choices(name, CONTROLS)}", name)
        else:
            asked.append((name, value))

    def single(name: str, kind: FieldType) -> Any:
        if name not in controls:
            return None
        try:
            if len(controls[name]) > 1:
                raise ValueError("is given twice")
            return kind.parse(controls[name][0]) if text else kind.coerce(controls[name][0])
        except ValueError as error:
            raise Invalid(f"{name}: {error}", name) from None

    def flag(name: str) -> bool:
        return controls.get(name) == [""] or bool(single(name, BOOL))

    limit = single("_limit", INT)
    if limit is not None and limit < 1:
        raise Invalid(f"_limit: must be at least 1, not {limit}", "_limit")
    fields = None
    if "_fields" in controls:
        fields = tuple(dict.fromkeys(entity.field(n).name for n in _names(entity, "_fields", controls)))
    sort = [_sort_field(entity, name) for name in _names(entity, "_sort", controls)]
    conditions = tuple(parse_conditions(entity, asked, text))
    cursor = single("_cursor", STRING) or None
    if flag("_etags") and ETAG_KEY in (fields or entity.fields):
        raise Invalid(
            f"_etags: {entity.name} has a field named {ETAG_KEY}; leave it out of _fields", "_etags"
        )
    return Query(
        conditions, fields, tuple(sort), limit, cursor, *map(flag, ("_consistent", "_explain", "_etags"))
    )


def _names(entity: Entity, control: str, controls: dict[str, list[Any]]) -> list[str]:
    names: list[str] = []
    for value in controls.get(control, ()):
        if isinstance(value, str):  # a field's own name may hold a comma
            whole = value in entity.fields or value.removeprefix("-") in entity.fields
            names += [value] if whole else [n if n in entity.fields else n.strip() for n in value.split(",")]
        elif isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
            names += value
        else:
            raise Invalid(f"{control}: expected field names, got {shown(value)}", control)
    if control == "_fields" and not names:
        raise Invalid("_fields: names no field", control)
    return names


def _sort_field(entity: Entity, name: str) -> tuple[str, bool]:
    descending = name not in entity.fields and name.startswith("-")
    return entity.field(name[1:] if descending else name).name, descending
