"""Parses entities, rollups and their indexes."""

import re
from typing import Literal, cast, get_args

from msgspec.structs import replace

from shardline.schema.model import (
    Aggregate,
    Entity,
    Expiry,
    Field,
    Index,
    Rollup,
    RollupValue,
    sort_names,
)
from shardline.schema.parse_fields import check_field_name, parse_fields
from shardline.schema.parse_settings import parse_capacity
from shardline.schema.section import Section
from shardline.schema.types import DATE, DATETIME, DECIMAL, FLOAT, INT, JSON, NUMERIC, STRING, FieldType

MAX_SHARDS = 256
MAX_EXTREME_FIELDS = 24  # of a rollup. Each may take 4 of the 100 actions in the transaction of one change
MAX_UNIQUE = 10  # on one entity. Each may take 2 of the 100 actions in the transaction of one write
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_KEYS = ("partition", "sort", "shards", "indexes", "shared")


def parse_entity(name: str, section: Section) -> Entity:
    section.allow(
        *_KEYS, "fields", "collection", "append_only", "newest_by", "expires", "tenant", "unique", "publish"
    )
    fields = parse_fields(section)
    collection = section.get("collection", str)
    if collection is not None:
        section.check_name("collection", collection)
    partition, sort, descending = _key(section, fields)
    for key, names in (("partition", partition), ("sort", sort)):
        for field in names:
            if fields[field].optional:
                raise section.error(
                    key, f"the key field {field!r} is optional", "Remove the ? from its type."
                )
    entity = Entity(
        name=name,
        collection=collection or name,
        fields=fields,
        partition=partition,
        sort=sort,
        descending=descending,
        append_only=bool(section.get("append_only", bool)),
        publish=bool(section.get("publish", bool)),
        newest_by=_option_field(section, "newest_by", fields, (INT, DATETIME)),
        expires=_expiry(section, fields),
        tenant=_option_field(section, "tenant", fields, (STRING, INT)),
    )
    if not entity.key:
        raise section.error("sort", "the entity has no key", "Name a field in partition or in sort.")
    if entity.newest_by and (entity.append_only or entity.newest_by in entity.key):
        cause = "an append_only item or a key field never changes, so it has no newer version"
        raise section.error("newest_by", cause, "Remove newest_by, or name a field outside the key.")
    if entity.tenant and (fields[entity.tenant].source or fields[entity.tenant].generate):
        raise section.error(
            "tenant", "cannot be a derived or generated field", "Name a field that writers give."
        )
    fixed = entity.origins([*entity.key, *filter(None, [entity.newest_by])])
    for spec in fields.values():
        if spec.generate == "updated" and (spec.name in fixed or entity.append_only):
            cause = "changes with every write, so it suits no key, no newest_by and no append_only entity"
            raise section.error(
                f"fields.{spec.name}.generate", cause, 'Write generate = "created", or remove it.'
            )
    return _with_access_paths(replace(entity, unique=_unique(section, entity)), section)


def parse_rollup(name: str, section: Section, entities: dict[str, Entity]) -> Entity:
    section.allow(*_KEYS, "of", "values")
    of = section.require("of", str, '"<entity>"')
    source = section.known("of", of, entities, "an entity")
    if source.expires and not source.append_only:
        cause = f"{of} expires, and DynamoDB removes expired items days late, so its totals would be wrong"
        raise section.error("of", cause, f"Make {of} append_only, or remove its expires.")
    partition, sort, descending = _key(section, source.fields)
    grouped = [source.fields[group] for group in partition + sort]
    fields = {field.name: Field(field.name, field.type, fold=field.fold, was=field.was) for field in grouped}
    if not section.require("values", dict, '{ items = "count" }'):
        raise section.error("values", "is empty", 'Add a value, such as items = "count".')
    written = section.child("values")
    values = {}
    for value in written.values:
        check_field_name(written, value, [*fields, *written.values])
        if value in fields or any(value in field.was for field in fields.values()):
            raise written.error(value, "the rollup is grouped by a field of that name", "Rename the value.")
        values[value], fields[value] = _rollup_value(written, value, source)
    count = len({value.field for value in values.values() if value.aggregate in ("min", "max")})
    if count > MAX_EXTREME_FIELDS:
        cause = f"takes the min or max of {count} fields, and one rollup can keep {MAX_EXTREME_FIELDS}"
        raise section.error("values", cause, "Move some to a second rollup.")
    tenant = source.tenant if source.tenant in fields else None
    entity = Entity(
        name, name, fields, partition, sort, tenant=tenant, rollup=Rollup(of, values), descending=descending
    )
    return _with_access_paths(entity, section)


def _rollup_value(section: Section, name: str, source: Entity) -> tuple[RollupValue, Field]:
    text = section.require(name, str, '"count"').strip()
    if text == "count":
        return RollupValue("count", None), Field(name, INT)
    match = re.fullmatch(r"(\w+)\s*\((.+)\)", text)
    if not match or match[1] not in get_args(Aggregate):
        fix = "Write count, or count, sum, avg, stddev, min or max with a field: avg(stars)."
        raise section.error(name, f"cannot read {text!r}", fix)
    aggregate = cast(Aggregate, match[1])
    field = section.known(name, match[2] if match[2] in source.fields else match[2].strip(), source.fields)
    kind: FieldType
    if aggregate == "count":
        kind = INT
    elif aggregate in ("min", "max") and not field.type.nested:
        kind = field.type
    elif field.type in NUMERIC:
        kind = field.type if aggregate == "sum" or field.type is DECIMAL else FLOAT
    else:
        cause = f"there is no {aggregate} of the {field.type.name} {field.name!r}"
        fix = "Name a field of single values." if aggregate in ("min", "max") else "Name a numeric field."
        raise section.error(name, cause, fix)
    return RollupValue(aggregate, field.name), Field(name, kind, optional=aggregate != "count")


def _with_access_paths(entity: Entity, section: Section) -> Entity:
    shared = section.get("shared", str)
    if shared not in (None, "read", "write") or (shared and entity.tenant):
        fix = 'Write "read" or "write", and only where there is no tenant.'
        raise section.error("shared", f"cannot be {shared!r} here", fix)
    least, most = _shards(section, entity)
    entity = replace(entity, shards=least, most_shards=most)
    indexes = {name: _index(name, child, entity) for name, child in section.children("indexes")}
    return replace(entity, indexes=indexes, shared=cast(Literal["read", "write"] | None, shared))


def _shards(section: Section, entity: Entity) -> tuple[int, int]:
    """The least, and the most if it is a range."""
    match section.values.get("shards"):
        case list() if entity.rollup:
            raise section.error("shards", "a rollup's shards do not grow by themselves", "Write one number.")
        case [int(least), int(most)] if 1 <= least <= most <= MAX_SHARDS and least is not True:
            return least, most if most > least else 0
        case list():
            raise section.error(
                "shards", "is not a range", f"Write [least, most], from 1 to {MAX_SHARDS}: [1, 64]."
            )
    return section.number("shards", 1, 1, MAX_SHARDS), 0


def _index(name: str, section: Section, entity: Entity) -> Index:
    section.allow("partition", "sort", "local", "include", "shards", "capacity")
    local = bool(section.get("local", bool))
    if local:
        for key in ("partition", "shards", "capacity"):
            if key in section.values:
                raise section.error(key, f"a local index has its table's {key}", f"Remove {key}, or local.")
        section.require("sort", list, '["<field>"]')
    partition, sort, descending = _key(section, entity.fields, entity.partition if local else None)
    as_table = sort_names(sort, descending) == sort_names(entity.sort[: len(sort)], entity.descending)
    if set(partition) == set(entity.partition) and as_table:
        # Ties then fall as in the table, so the planner may use either without changing the order.
        sort, descending = entity.sort, entity.descending
    holds = None
    if "include" in section.values:
        include = [section.known("include", field, entity.fields).name for field in section.texts("include")]
        holds = tuple(sorted({*include, *partition, *sort, *entity.key}))
    shards, most = (entity.shards, 0) if local else _shards(section, entity)
    return Index(
        name, partition, sort, local, shards, holds, parse_capacity(section), descending, most_shards=most
    )


def _key(
    section: Section, fields: dict[str, Field], partition: tuple[str, ...] | None = None
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The partition fields, the sort fields, and those of them that descend."""
    if partition is None:
        section.require("partition", list, '["<field>"], or [] for one partition of everything')
        partition = section.texts("partition")
    written = section.texts("sort")
    sort = tuple(name if name in fields else name.removeprefix("-") for name in written)
    if twice := [name for name in sort if sort.count(name) > 1]:
        raise section.error("sort", f"holds {twice[0]!r} twice", "Remove one.")
    if signed := [name for name in partition if name not in fields and name.removeprefix("-") in fields]:
        raise section.error("partition", f"has no order, so {signed[0]!r} cannot descend", "Remove the -.")
    for key, names in (("partition", partition), ("sort", sort)):
        for name in names:
            if section.known(key, name, fields).type.element:
                raise section.error(
                    key, f"the list {name!r} has no order", "Give each value an item of its own."
                )
            if fields[name].type is JSON:
                fix = f'Derive a field from it: {{ type = "string", from = "{name}.<path>" }}'
                raise section.error(key, f"the json field {name!r} has no order", fix)
    if both := [name for name in sort if name in partition]:
        raise section.error("sort", f"{both[0]!r} is in the partition already", "Remove it from sort.")
    return partition, sort, tuple(name for name, text in zip(sort, written, strict=True) if name != text)


def _unique(section: Section, entity: Entity) -> tuple[tuple[str, ...], ...]:
    groups: list[tuple[str, ...]] = []
    for given in section.get("unique", list) or []:
        if not isinstance(given, list) or not given:
            fix = 'Write a list for each: [["email"], ["org", "number"]].'
            raise section.error("unique", "takes lists of the fields that are unique together", fix)
        group = Section({"unique": given}, section.file, section.path).texts("unique")
        for name in group:
            field = section.known("unique", name, entity.fields)
            if field.type.nested or field.generate == "updated":
                raise section.error(
                    "unique", f"{name!r} is a list, json or the time of a write", "Name another field."
                )
        if set(group) >= set(entity.key) or set(group) in map(set, groups):
            raise section.error("unique", f"{', '.join(group)} are unique already", "Remove that list.")
        if entity.tenant and entity.tenant not in group:
            cause = "would tell one tenant what another has stored"
            raise section.error("unique", cause, f"Add {entity.tenant!r} to each list.")
        groups.append(group)
    if len(groups) > MAX_UNIQUE:
        raise section.error("unique", f"has {len(groups)} lists", f"Keep to {MAX_UNIQUE}.")
    return tuple(groups)


def _option_field(
    section: Section, key: str, fields: dict[str, Field], kinds: tuple[FieldType, ...], optional: bool = False
) -> str | None:
    name = section.get(key, str)
    if name is not None:
        field = section.known(key, name, fields)
        if field.type not in kinds or (field.optional and not optional):
            wanted = ("" if optional else "required ") + " or ".join(kind.name for kind in kinds)
            written = field.type.name + "?" * field.optional
            raise section.error(key, f"{name!r} has type {written}", f"Name a field of type {wanted}.")
    return name


def _expiry(entity: Section, fields: dict[str, Field]) -> Expiry | None:
    if "expires" not in entity.values:
        return None
    section = entity.child("expires")
    section.allow("field", "after")
    field = section.require("field", str, '"<field>"')
    _option_field(section, "field", fields, (DATETIME, DATE, INT), optional=True)
    after = section.get("after", str) if "after" in section.values else "0s"
    match = re.fullmatch(r"([0-9]{1,9}) ?([smhdw])", after or "")
    if not match:
        raise section.error("after", f"cannot read {after!r}", 'Write a number and s, m, h, d or w: "30d".')
    return Expiry(field, int(match[1]) * _SECONDS[match[2]])
