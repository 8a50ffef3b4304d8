"""Chooses the access path: the conditions and `_sort` settle the order, then `_fields` the cheapest way to it."""

import json
from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct

from shardline.catalog.layout import BACKFILL_RETRY_SECONDS
from shardline.errors import Invalid, NoAccessPath, Unavailable
from shardline.format.paths import AccessPath
from shardline.read.query import Query
from shardline.read.ranges import Lookup, lookup_on
from shardline.schema.model import Entity, sort_names
from shardline.schema.types import DATETIME, JSON, STRING

_TYPICAL_BYTES = {STRING: 30, JSON: 200, DATETIME: 27}
_ROWS_IF_UNLIMITED = 10_000


class Plan(Struct, frozen=True):
    lookup: Lookup
    descending: bool  # against the order of the path's keys
    fields: tuple[str, ...]
    covering: bool  # False if items must be fetched from the table

    @property
    def path(self) -> AccessPath:
        return self.lookup.path


def plan(entity: Entity, paths: Sequence[AccessPath], query: Query, pinned: str | None = None) -> Plan:
    """`pinned` is the label of the path that earlier pages used."""
    fixed = {c.field for c in query.conditions if c.op == "eq" or (c.op == "in" and len(c.value) == 1)}
    fixed |= {c.field for c in query.conditions if c.op == "exists" and not c.value}
    wanted: dict[str, bool] = {}  # whether each descends
    for name, descending in query.sort:
        if name not in fixed:
            wanted.setdefault(name, descending)
    fields = tuple(entity.fields) if query.fields is None else query.fields

    def backwards(path: AccessPath) -> bool:
        name, descending = next(iter([*wanted.items(), *query.sort]), ("", False))
        return descending != (name in path.descending)

    def order(path: AccessPath) -> list[tuple[str | None, bool]]:
        """Each field with whether it descends, until no two items tie. None stands for a hash."""
        last = (None,) if path.tie_break == "hash" else path.ties + path.partition
        known: set[str | None] = set(fixed)
        ordering, reverse = [], backwards(path)
        for name in (*path.sort, *last):
            if name not in known and not known.issuperset(entity.key):
                ordering.append((name, reverse != (name in path.descending)))
                known.add(name)
        return ordering

    def sorts(path: AccessPath) -> bool:
        given, asked = order(path), list(wanted.items())
        # The ties of a very long key fall by a hash, so no caller may ask for their order.
        promised = list(takewhile(lambda step: step[0] not in path.ties, given))
        return promised[: len(asked)] == asked or asked[: len(given)] == given == promised

    def planned(option: Lookup) -> Plan:
        needed = {*fields, *(condition.field for condition in option.filters)}
        return Plan(option, backwards(option.path), fields, option.path.holds(needed))

    options, refusals = [], []
    for path in filter(sorts, paths):
        try:
            if found := lookup_on(entity, path, query.conditions):
                options.append(found)
        except Invalid as refusal:  # past a limit of this path, which another may not have
            refusals.append(refusal)
    if not options:
        raise refusals[0] if refusals else _no_path(entity, paths, query, wanted)
    if query.consistent and not (options := [option for option in options if not option.path.is_global]):
        cause = "only a global index serves this query, and DynamoDB cannot read those consistently"
        raise Invalid(f"_consistent: {cause}", "_consistent")
    if not (options := [option for option in options if option.path.ready]):
        raise Unavailable(
            f"this query of {entity.name} must wait until its index or rollup is backfilled; see `shardline status`",
            BACKFILL_RETRY_SECONDS,
        )
    if pinned is not None:
        for option in options:
            if option.path.label == pinned:
                return planned(option)
        raise Invalid(
            "_cursor: a deploy has removed its access path or changed its order; start again", "_cursor"
        )

    def narrowness(option: Lookup) -> tuple[bool, int, bool]:
        one_item = not option.path.index and len(option.listed) == len(entity.key)
        return one_item, len(option.listed), any(option.confining)

    def preference(option: Lookup) -> tuple[object, ...]:
        path = option.path
        filterable = path.holds(condition.field for condition in option.filters)
        return *narrowness(option), filterable, not path.index, path.holds(entity.fields), not path.is_global

    best = max(options, key=preference)
    alike = [o for o in options if order(o.path) == order(best.path) and narrowness(o) == narrowness(best)]
    return min(map(planned, alike), key=lambda choice: _read_units(entity, choice, query.limit))


def _read_units(entity: Entity, choice: Plan, limit: int | None) -> float:
    """A guess, good only for comparing paths."""
    held = [field for field in entity.fields.values() if choice.path.holds([field.name])]
    width = sum(
        len(field.name) + _TYPICAL_BYTES.get(field.type, 60 if field.type.nested else 6) for field in held
    )
    rows = limit or _ROWS_IF_UNLIMITED
    return choice.lookup.fan_out / 2 + rows * width / 8192 + (0 if choice.covering else rows / 2)


def _no_path(entity: Entity, paths: Sequence[AccessPath], query: Query, sort: dict[str, bool]) -> Invalid:
    for name in sort:
        if (kind := entity.fields[name].type).nested:
            return Invalid(f"_sort: the {kind.name} field {name!r} has no order", "_sort")
    plain = [c for c in query.conditions if not c.path]
    listed = [c.field for c in plain if c.op in ("eq", "in") and c.field not in sort]
    ranged = [c.field for c in plain if c.op in ("lt", "lte", "gt", "gte", "prefix", "during")]
    tenant = [entity.tenant] if entity.tenant else []  # an index without it would cross tenants
    partition = list(dict.fromkeys(tenant + listed))
    ordering = [name for name in sort if name not in tenant] or [
        name for name in ranged if name not in partition
    ][:1]
    words = "_".join(partition + ordering) or "all"
    name = ("by_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in words))[:60]
    name += "_2" * (name in entity.indexes)
    # An index is read either way, so only mixed directions need a sign.
    signed = () if all(sort.values()) else tuple(name for name in sort if sort[name])
    lists = [json.dumps(names, ensure_ascii=False) for names in (partition, sort_names(ordering, signed))]
    line = f"indexes.{name} = {{ partition = {lists[0]}, sort = {lists[1]} }}"
    known = list(map(str, paths))
    section = f"[{'rollups' if entity.rollup else 'entities'}.{entity.name}]"
    also = f"give {tenant[0]} a value and " if tenant and tenant[0] not in listed else ""
    return NoAccessPath(
        f"no access path of {entity.name} serves this query. It has: {'; '.join(known)}. "
        "For a one-off, `shardline query --scan` and Python's `scan()` look through every item. "
        f"Otherwise give a value for each partition field of one, or {also}add this under {section}: {line}",
        known,
        line,
    )
