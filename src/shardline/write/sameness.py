"""Tells whether a retry is the same request, whatever has been deployed in between. Pure."""

from contextlib import suppress
from copy import copy
from decimal import Decimal
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Invalid
from shardline.schema.conditions import parse_conditions
from shardline.schema.model import Entity, Field
from shardline.schema.types import DECIMAL, FLOAT, TYPES
from shardline.write.edits import EXACT
from shardline.write.requests import Write


def as_given(write: Write) -> tuple[Any, ...]:
    """Only what the caller said, by attribute, since no deploy changes that."""
    entity, fields, conditions = write.entity, write.entity.fields, write.conditions
    if write.kind == "put":
        given = {name: value for name, value in write.given.items() if value is not None}
        values = {
            n: _unrounded(fields[n], value, given[n]) for n, value in write.values.items() if n in given
        }
        for name in values:
            if fields[name].source:
                with suppress(ValueError):
                    values[name] = fields[name].type.coerce(given[name])
    else:
        values = {n: v for n, v in write.key.items() if not _follows_key(entity, fields[n])} | write.values
    if any(fields[c.field].fold or fields[c.field].type is FLOAT for c in conditions):
        with suppress(Invalid):  # only a float takes more digits than DynamoDB keeps
            exact = replace(entity, fields={name: _exact(own) for name, own in fields.items()})
            conditions = tuple(parse_conditions(exact, write.words["if"].items()))
    parts: dict[tuple[str, ...], Any] = {
        ("", fields[name].attribute): value for name, value in values.items()
    }
    for edit in write.edits:
        field = fields[edit.field]
        asked = entity.respelled(write.words[edit.verb]) if edit.verb in ("set", "add") else {}
        parts[edit.verb, field.attribute, *edit.path] = _unrounded(field, edit.value, asked.get(edit.field))
    tests = [((c.op, fields[c.field].attribute, *c.path), c.value) for c in conditions]
    said = [
        (name, _untyped(value)) for name, value in sorted([*parts.items(), *tests], key=lambda one: one[0])
    ]
    return entity.name, write.kind, write.creates, write.if_match, write.if_none_match, said


def lenient(layout: Layout) -> Layout:
    """Its schema takes writes that a deploy has since ruled out. It serves to find their receipts, never to store."""

    def loosened(entity: Entity) -> Entity:
        keyed = [n for n, own in entity.fields.items() if n in entity.key or _follows_key(entity, own)]
        fields = {
            name: replace(own, rules=None)
            if name in keyed
            else replace(own, rules=None, optional=True, source=(), fold=False)
            for name, own in entity.fields.items()
        }
        for known, kind in layout.catalog.ledger.items():
            owner, _, name = known.partition(".")
            if owner == entity.name and name not in fields and name not in entity.aliases:
                fields[name] = Field(name, TYPES[kind], True, attribute=layout.catalog.attribute_of(known))
        sort = tuple(name for name in keyed if name not in entity.partition)
        return replace(entity, fields=fields, sort=sort, append_only=False)

    loose = copy(layout)
    loose.schema = replace(
        layout.schema, entities={n: loosened(e) for n, e in layout.schema.entities.items()}
    )
    return loose


def _follows_key(entity: Entity, field: Field) -> bool:
    """Such a field may join or leave the key."""
    return bool(field.source) and field.source[0] in entity.key


def _exact(field: Field) -> Field:
    return replace(field, fold=False, widening=False, type=DECIMAL if field.type is FLOAT else field.type)


def _unrounded(field: Field, value: Any, given: Any) -> Any:
    """A float may become a decimal, which keeps every digit that it is given."""
    return given if field.type is FLOAT and type(given) in (int, Decimal) else value


def _untyped(value: Any) -> Any:
    """A number is the same once its field is widened."""
    if type(value) in (int, float, Decimal):
        return Raw(str(EXACT.normalize(Decimal(str(value or 0)))))
    return list(map(_untyped, value)) if isinstance(value, list | tuple) else value
