"""What conditions mean on one access path: its partitions, its ranges of sort keys, and what is left over."""

from collections.abc import Sequence
from itertools import product, repeat
from math import prod
from typing import Any

from msgspec import Struct

from shardline.errors import Invalid
from shardline.format import keys
from shardline.format.keys import END, before, key_part
from shardline.format.paths import AccessPath
from shardline.format.router import places_of
from shardline.schema.conditions import Condition
from shardline.schema.model import Entity
from shardline.schema.records import Record
from shardline.schema.types import FieldType

MAX_LANES = 4096  # partitions x shards x ranges
_MAX_LANES_FOR_IN = 256  # past this, `in` on a sort field is one range and a filter

Range = tuple[str, str]  # both ends included


class Lookup(Struct, frozen=True):
    """The partitions and ranges of one access path that hold a query's matches."""

    path: AccessPath
    partitions: list[str]
    ranges: list[Range]
    filters: tuple[Condition, ...]
    listed: dict[str, list[Any]]  # the key fields that are held to listed values
    confining: list[list[Condition]]  # what holds the next sort field to each of its ranges

    @property
    def fan_out(self) -> int:
        if self.path.placement.splits:
            return sum(
                len(places_of(self.path, text, span)) for text in self.partitions for span in self.ranges
            )
        return len(self.partitions) * self.path.fan_out * len(self.ranges)

    def partition_values(self) -> list[Record]:
        return self._choices(self.path.partition)

    def range_values(self) -> list[Record]:
        """Each as the conditions that give it."""
        return [
            start | {str(condition): condition.value for condition in some}
            for start in self._choices(self.path.sort)
            for some in map(_tightest, self.confining)
        ]

    def _choices(self, fields: tuple[str, ...]) -> list[Record]:
        names = [name for name in fields if name in self.listed]
        return [dict(zip(names, row, strict=True)) for row in product(*map(self.listed.__getitem__, names))]


def lookup_on(entity: Entity, path: AccessPath, conditions: Sequence[Condition]) -> Lookup | None:
    """None unless the conditions name the path's partitions."""
    left = list(conditions)
    listed: dict[str, list[Any]] = {}

    def take_listed(name: str, most: int, null: bool) -> list[str] | None:
        own = [condition for condition in left if condition.field == name]
        values = _listed(own, null)
        if values is None or len(values) > most:
            return None
        listed[name] = values
        left[:] = [condition for condition in left if condition.field != name]
        return [
            key_part(path.key_type(entity.fields[name]), value, name in path.descending) + END
            for value in values
        ]

    choices = []
    for name in path.partition:
        if (parts := take_listed(name, MAX_LANES, null=False)) is None:
            return None
        choices.append(parts)
    lanes = prod(map(len, choices)) * path.fan_out
    if lanes > MAX_LANES:
        raise Invalid(
            f"the query would read {lanes:,} shards, over the limit of {MAX_LANES:,}; list fewer values"
        )
    partitions = list(map("".join, product(*choices)))

    starts = [path.sort_prefix]
    for name in path.sort:
        most = max(1, _MAX_LANES_FOR_IN // max(1, lanes * len(starts)))
        parts = take_listed(name, most, null=True)
        if parts is None:
            own = [condition for condition in left if condition.field == name]
            bounding = [condition for condition in own if condition.op not in ("ne", "outside", "contains")]
            days = [Condition(name, "prefix", day) for c in own if c.op == "during" for day in c.value]
            confining = [[*bounding, day] for day in days] if 0 < len(days) <= most else [bounding]
            ranges = [
                _range(start, path.key_type(entity.fields[name]), some, name in path.descending)
                for start in starts
                for some in confining
            ]
            left = [c for c in left if c not in bounding or c.op in ("in", "during")]
            break
        starts = [start + part for start in starts for part in parts]
    else:
        ranges, confining = list(map(keys.bounds, starts)), [[]]

    shortest = path.placement.partition_keys(repeat(0), partitions)
    if not all(keys.fits(key, keys.MAX_PARTITION_KEY_BYTES) for key in shortest):
        raise Invalid(f"{', '.join(path.partition)}: too long to be a key", path.partition[0])
    if not all(keys.fits(end, keys.MAX_SORT_KEY_BYTES) for ends in ranges for end in ends):
        raise Invalid(f"{', '.join(path.sort)}: too long to be a key", path.sort[0])
    ranges = [(low, high) for low, high in ranges if low <= high]
    return Lookup(path, partitions, ranges, tuple(left), listed, confining)


def _tightest(span: list[Condition]) -> list[Condition]:
    """In an order in which, of two with one operator, the tighter is the later."""
    upper = sorted((c for c in span if c.op in ("lt", "lte")), key=lambda c: c.value, reverse=True)
    lower = sorted((c for c in span if c.op in ("gt", "gte")), key=lambda c: c.value)
    return lower + upper + [c for c in span if c.op not in ("lt", "lte", "gt", "gte")]


def _listed(conditions: list[Condition], null: bool) -> list[Any] | None:
    """The values that one field's conditions allow, in order, if they can be listed."""
    for condition in conditions:
        if condition.op in ("eq", "in"):
            values = condition.value if condition.op == "in" else [condition.value]
        elif null and condition.op == "exists" and not condition.value:
            values = [None]
        else:
            continue
        return [value for value in values if all(other.holds(value) for other in conditions)]
    return None


def _range(start: str, kind: FieldType, conditions: list[Condition], descending: bool) -> Range:
    def equal(value: Any) -> Range:
        return keys.bounds(start + key_part(kind, value, descending) + END)

    def beginning(text: str) -> Range:
        return keys.prefix_bounds(kind, start, text, descending)

    def beyond(value: Any, greater: bool, including: bool) -> Range:
        key, past = equal(value)
        if greater != descending:
            return key if including else past, whole[1]
        return whole[0], past if including else before(key)

    whole = keys.bounds(start)
    # Null is less than any value, and meets no bound.
    spans = [beyond(None, greater=True, including=False) if conditions else whole]
    for condition in conditions:
        op, value = condition.op, condition.value
        if op in ("gt", "gte", "lt", "lte"):
            spans.append(beyond(value, op.startswith("g"), op.endswith("e")))
        elif op in ("in", "during"):
            lows, highs = zip(*map(equal if op == "in" else beginning, (value[0], value[-1])), strict=True)
            spans.append((min(lows), max(highs)))
        elif op == "prefix":
            spans.append(beginning(value))
    return max(low for low, _ in spans), min(high for _, high in spans)
