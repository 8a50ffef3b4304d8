"""A schema, its items, and at least one edit of it for every kind of change."""

from datetime import UTC, date, datetime
from typing import NamedTuple

from shardline.evolve.kinds import Kind

BASE = """name = "shop"
[tables]
count = 2

[entities.order]
partition = ["customer"]
sort = ["id"]
shards = 2
#order
[entities.order.fields]
customer = "string"
id = "int"
total = "int"
placed = "datetime"
day = { type = "date", from = "placed" }
city = "string?"
note = "string?"
#fields
[entities.order.indexes]
by_city = { partition = ["city"], sort = ["total"], include = [] }
by_total = { local = true, sort = ["total"] }
#indexes

[entities.depot]
partition = ["id"]
fields = { id = "string", city = "string", total = "int" }
indexes.by_city = { partition = ["city"], include = ["total"] }

[entities.tag]
partition = ["word"]
fields = { word = "string" }

[entities.visit]
partition = ["page"]
sort = ["at"]
append_only = true
expires = { field = "at", after = "30d" }
fields = { page = "string", at = "datetime" }

[rollups.spend]
of = "order"
partition = ["customer"]
values = { orders = "count" }

[rollups.views]
of = "visit"
partition = ["page"]
values = { seen = "count" }
#end
"""
TAG = '[entities.tag]\npartition = ["word"]\nfields = { word = "string" }\n'
SPEND = '[rollups.spend]\nof = "order"\npartition = ["customer"]\nvalues = { orders = "count" }\n'
BY_CITY = 'by_city = { partition = ["city"], sort = ["total"], include = [] }\n'
DEPOT_BY_CITY = 'indexes.by_city = { partition = ["city"], include = ["total"] }\n'
BY_DAY = 'by_day = { partition = ["day"], sort = ["total"], shards = 2 }'
BY_NOTE = 'by_note = { partition = ["note"] }'
TILL = '\n[sources.till]\nentity = "order"\n'
DAILY = '[rollups.daily]\nof = "order"\npartition = []\nsort = ["day"]\nvalues = { n = "count", top = "max(total)" }'


def edit(old, new="", source=BASE):
    assert old in source
    return source.replace(old, new, 1)


def add(place, text, source=BASE):
    return edit(f"#{place}\n", f"{text}\n#{place}\n", source)


def order(number):
    day = 1 + number % 3
    return {
        "customer": f"c{number % 4}",
        "id": number,
        "total": number * 7 % 1000,
        "placed": datetime(2024, 1, day, 12, tzinfo=UTC),
        "day": date(2024, 1, day),
        "city": (None, "Oslo", "Lima")[number % 3],
        "note": None if number % 2 else "gift",
    }


class Case(NamedTuple):
    kind: Kind
    name: str
    source: str
    earlier: tuple[str, ...] = ()  # deployed after BASE and before `source`


def _cases(kind, **edits):
    sources = {name: (one,) if isinstance(one, str) else one for name, one in edits.items()}
    return [Case(kind, name, steps[-1], steps[:-1]) for name, steps in sources.items()]


SCALED = edit("count = 2", "count = 2\ncapacity = { read = [5, 50], write = [5, 50] }")
_NO_NOTE, _NO_TAG = edit('note = "string?"\n'), edit(TAG)
_LABEL = '[entities.label]\npartition = ["word"]\nfields = { word = "string", size = "int" }\n'
_RUSH = add("fields", 'rush = { type = "bool?", default = false }')
_REQUIRED = '{ type = "string", default = "none" }'
_UNIQUE = add("order", 'unique = [["id", "note"]]')
_RESHARDED = edit("shards = 2", "shards = 4")
_GROWN = edit('sort = ["total"], include', 'sort = ["total"], shards = 4, include')
_MONTHLY = 'on = { type = "date", from = "placed" }'
_ACCOUNT = '[entities.owner]\ncollection = "account"\npartition = ["customer"]\nshards = 2\nfields.customer = "string"'

_REMARK = edit('note = "string?"', 'remark = "string?"')
_RENAMED = edit('note = "string?"', 'remark = { type = "string?", was = "note" }')

CASES = [
    *_cases(Kind.SHORT_NAMES, on=edit("count = 2", "count = 2\nshort_names = true")),
    *_cases(Kind.FIELD_RENAMED, optional=_RENAMED),
    *_cases(Kind.FIELD_REPLACED, no_was=_REMARK),
    *_cases(Kind.FIELD_MERGED, late=(_REMARK, _RENAMED)),
    *_cases(Kind.KEYS, direction=edit('sort = ["id"]', 'sort = ["-id"]')),
    *_cases(Kind.INDEX_KEYS, direction=edit(BY_CITY, BY_CITY.replace("total", "-total"))),
    *_cases(
        Kind.SETTINGS,
        capacity=SCALED,
        api=add("end", '[api]\ncors = ["https://example.com"]'),
    ),
    *_cases(Kind.ACCESS, tenant=add("order", 'tenant = "customer"'), shared=add("order", 'shared = "read"')),
    *_cases(Kind.SOURCE, added=BASE + TILL, mapped=(BASE + TILL, BASE + TILL + 'record = "sale"')),
    *_cases(Kind.SOURCE_REMOVED, removed=(BASE + TILL, BASE)),
    *_cases(Kind.PUBLISH, on=add("order", "publish = true"), off=(add("order", "publish = true"), BASE)),
    *_cases(Kind.ENTITY_ADDED, entity=add("end", _LABEL)),
    *_cases(Kind.ENTITY_REMOVED, entity=_NO_TAG),
    *_cases(Kind.ENTITY_RESTORED, entity=(_NO_TAG, BASE)),
    *_cases(
        Kind.FIELD_ADDED,
        optional=add("fields", 'rush = "bool?"'),
        default=add("fields", 'rush = { type = "bool", default = false }'),
        derived_from_new=add("fields", 'sent = "datetime?"\nsent_on = { type = "date?", from = "sent" }'),
    ),
    *_cases(Kind.FIELD_REMOVED, field=_NO_NOTE),
    *_cases(Kind.FIELD_RESTORED, field=(_NO_NOTE, BASE)),
    *_cases(Kind.FIELD_OPTIONAL, field=edit('total = "int"\n', 'total = "int?"\n')),
    *_cases(Kind.FIELD_FILLED, field=edit('note = "string?"', f"note = {_REQUIRED}")),
    *_cases(Kind.FIELD_DEFAULT, field=edit('note = "string?"', 'note = { type = "string?", default = "-" }')),
    *_cases(Kind.FIELD_RULES, rule=edit('note = "string?"', 'note = { type = "string?", max_length = 9 }')),
    *_cases(
        Kind.FIELD_DERIVED, fold=add("fields", 'town = { type = "string?", from = "city", fold = true }')
    ),
    *_cases(Kind.UNIQUE_ADDED, unique=_UNIQUE),
    *_cases(Kind.UNIQUE_REMOVED, unique=(_UNIQUE, BASE)),
    *_cases(
        Kind.UNIQUE_DERIVED,
        unique=(_UNIQUE, edit('note = "string?"', 'note = { type = "string?", from = "city" }', _UNIQUE)),
    ),
    *_cases(Kind.FIELD_UNDERIVED, field=edit('{ type = "date", from = "placed" }', '"date"')),
    *_cases(Kind.INDEX_REMOVED, shared=edit(DEPOT_BY_CITY), own=(add("indexes", BY_DAY), BASE)),
    *_cases(Kind.INDEX_INCLUDE, narrower=edit('include = ["total"]', "include = []")),
    *_cases(Kind.ROLLUP_REMOVED, rollup=edit(SPEND)),
    *_cases(Kind.INDEX_ADDED, index=add("indexes", BY_DAY), shared=(edit(DEPOT_BY_CITY), BASE)),
    *_cases(Kind.ROLLUP_ADDED, rollup=add("end", DAILY)),
    *_cases(Kind.ROLLUP_CHANGED, value=edit('orders = "count"', 'orders = "count", paid = "sum(total)"')),
    *_cases(Kind.NAME, name=edit('"shop"', '"store"')),
    *_cases(Kind.TABLE_COUNT, more=edit("count = 2", "count = 3")),
    *_cases(Kind.FEWER_TABLES, fewer=edit("count = 2", "count = 1")),
    *_cases(
        Kind.KEYS,
        partition=edit('partition = ["word"]', 'partition = []\nsort = ["word"]'),
        collection=add("order", 'collection = "account"'),
        direction=edit('sort = ["id"]', 'sort = ["-id"]'),
    ),
    *_cases(Kind.IDENTITY, sort=edit('sort = ["id"]', 'sort = ["id", "total"]')),
    *_cases(
        Kind.KEY_WIDENED,
        table=edit('id = "int"', 'id = "decimal"'),
        index=edit('total = "int"\n', 'total = "decimal"\n'),
    ),
    *_cases(Kind.FIELD_WIDENED, field=edit('total = "int" }', 'total = "decimal" }')),
    *_cases(Kind.INDEX_GROWN, shards=_GROWN),
    *_cases(
        Kind.SHARD_RANGE,
        table=edit("shards = 2", "shards = [2, 8]"),
        index=edit("shards = 4", "shards = [1, 4]", _GROWN),
    ),
    *_cases(Kind.MOVE_UNDONE, shards=(_RESHARDED, BASE)),
    *_cases(
        Kind.MOVE_BUSY,
        again=(_RESHARDED, edit("shards = 2", "shards = 8")),
        index=(_RESHARDED, add("indexes", BY_DAY, _RESHARDED)),
    ),
    *_cases(
        Kind.BESIDE_MOVE,
        member=add("order", 'collection = "account"') + _ACCOUNT,
        rollup=add("fields", _MONTHLY, add("end", DAILY.replace('"day"', '"on"'))),
    ),
    *_cases(Kind.SHARDS, shards=edit("shards = 2", "shards = 4")),
    *_cases(Kind.APPEND_ONLY, added=add("order", "append_only = true")),
    *_cases(Kind.NEWEST_BY, added=add("order", 'newest_by = "placed"')),
    *_cases(
        Kind.EXPIRES,
        longer=edit("30d", "90d"),
        removed=edit('expires = { field = "at", after = "30d" }\n'),
    ),
    *_cases(
        Kind.LOCAL_INDEX,
        added=add("indexes", 'by_placed = { local = true, sort = ["placed"] }'),
        changed=edit('local = true, sort = ["total"]', 'local = true, sort = ["placed"]'),
        removed=edit('by_total = { local = true, sort = ["total"] }\n'),
        shared=edit(DEPOT_BY_CITY, DEPOT_BY_CITY + 'indexes.by_total = { local = true, sort = ["total"] }\n'),
        new_entity=add("end", _LABEL + 'indexes.own = { local = true, sort = ["size"] }'),
    ),
    *_cases(
        Kind.FIELD_TYPE,
        retyped=edit('note = "string?"', 'note = "int?"'),
        key=edit('id = "int"', 'id = "string"'),
        key_after_removal=(_NO_TAG, edit('word = "string"', 'word = "int"')),
        after_removal=(_NO_NOTE, edit('note = "string?"', 'note = "int?"')),
    ),
    *_cases(
        Kind.FIELD_REQUIRED,
        added=add("fields", 'rush = "bool"'),
        made=edit('note = "string?"', 'note = "string"'),
    ),
    *_cases(Kind.FIELD_UNFILLED, field=(_RUSH, add("fields", 'rush = "bool?"'))),
    *_cases(Kind.FIELD_IN_USE, index=edit('city = "string?"', f"city = {_REQUIRED}")),
    *_cases(
        Kind.FIELD_DERIVED,
        added=add("fields", _MONTHLY),
        changed=edit('from = "placed"', 'from = "total"'),
        after_removal=(edit('day = { type = "date", from = "placed" }\n'), BASE),
    ),
    *_cases(
        Kind.INDEX_KEYS,
        sort=edit('sort = ["total"], include', 'sort = ["total", "id"], include'),
        shards=(_GROWN, BASE),
    ),
    *_cases(
        Kind.ROLLUP_INDEX,
        sort=tuple(
            edit(SPEND, f"{SPEND}indexes.top = {{ partition = {key} }}\n") for key in ([], '["orders"]')
        ),
    ),
    *_cases(
        Kind.INDEX_PROJECTION,
        wider=edit("include = []", 'include = ["note"]'),
        shared=edit(TAG, TAG + 'indexes.by_city = { partition = [], sort = ["word"] }\n'),
        narrowed_by_removal=edit(BY_CITY),
    ),
    *_cases(
        Kind.TWO_INDEXES,
        added=add("indexes", f"{BY_DAY}\n{BY_NOTE}"),
        swapped=(add("indexes", BY_DAY), add("indexes", BY_NOTE)),
    ),
    *_cases(Kind.TABLES_BUSY, billing=add("indexes", BY_DAY, SCALED)),
    *_cases(Kind.ROLLUP_HISTORY, value=edit('seen = "count"', 'seen = "count", last = "max(at)"')),
    *_cases(Kind.ROLLUP_NAME, name=edit(TAG, SPEND.replace("spend", "tag"))),
]
# These depend on the state of the tables, and have tests of their own.
BY_STATE = {
    Kind.ENTITY_BEHIND,
    Kind.INDEX_BUSY,
    Kind.INDEX_CAPACITY,
    Kind.RETAINED,
    Kind.BEING_SWEPT,
    Kind.ERASING,
}


def case_id(case):
    return f"{case.kind.name.lower()}-{case.name}"
