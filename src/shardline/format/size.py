"""Item sizes as DynamoDB counts them, for its limit and for its bill."""

from decimal import Decimal
from typing import Any

from shardline import names
from shardline.schema.model import PhysicalIndex

WireItem = dict[str, dict[str, Any]]

# DynamoDB's rule for numbers is approximate, so a little of its 400 KB stays unused.
MAX_ITEM_BYTES = 400 * 1024 - 256


def item_size(item: WireItem) -> int:
    return sum(len(name.encode()) + _value_size(value) for name, value in item.items())


def index_entry(item: WireItem, index: PhysicalIndex) -> WireItem | None:
    """What an index holds of an item, or None if the item is not in it."""
    if index.key_attributes[1] not in item:
        return None
    if index.attributes is None:
        return item
    held = (names.PARTITION_KEY, names.SORT_KEY, *index.key_attributes)
    return {name: item[name] for name in held + index.attributes if name in item}


def _value_size(value: dict[str, Any]) -> int:
    [(tag, content)] = value.items()
    if tag == "S":
        return len(content.encode())
    if tag == "N":
        negative, digits, _ = Decimal(content).as_tuple()
        return (len(bytes(digits).strip(b"\0")) + 1) // 2 + 1 + negative
    if tag == "L":
        return 3 + len(content) + sum(map(_value_size, content))
    if tag == "M":
        return 3 + len(content) + item_size(content)
    return 1
