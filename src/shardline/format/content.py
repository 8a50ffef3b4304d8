"""Compares stored items by what they say."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

import msgspec

from shardline.format import wire
from shardline.schema.model import Entity


def same_content(entity: Entity, one: Any, other: Any, except_for: Collection[str] = ()) -> bool:
    """Of two items in DynamoDB JSON. By value: a stamp's hash changes with the schema, and with a number's spelling.

    Derived values and the time of the write say nothing of their own.
    """
    items = msgspec.json.decode(one), msgspec.json.decode(other)
    for field in entity.fields.values():
        if field.source or field.generate == "updated" or field.name in except_for:
            continue
        default = None
        if field.default is not None:  # an item from before the field was added lacks it
            default = msgspec.json.decode(wire.encode(wire.attribute(field.type, field.default)))
        ours, theirs = (_value(item.get(field.attribute, default)) for item in items)
        if ours != theirs:
            return False
    return True


def _value(attribute: dict[str, Any] | None) -> Any:
    if attribute is None:
        return None
    [(tag, content)] = attribute.items()
    if tag == "L":
        return list(map(_value, content))
    if tag == "M":
        return {key: _value(element) for key, element in content.items()}
    return tag, Decimal(content) if tag == "N" else content
