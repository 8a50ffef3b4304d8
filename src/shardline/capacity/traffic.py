"""The expected traffic, from a TOML file and from `entity.key=value` on the command line."""

import re
from collections.abc import Callable, Iterable, Iterator
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from shardline.capacity.units import KB, MONTH_SECONDS
from shardline.catalog.model import qualified
from shardline.errors import Invalid
from shardline.read.query import DEFAULT_LIMIT, MAX_LIMIT
from shardline.schema.model import Entity, Schema, choices
from shardline.schema.parse import read_settings
from shardline.schema.types import shown

NEW_ITEMS = ("ingest", "put")
UPDATES = ("replace", "patch", "transact", "idempotent")
WRITES = (*NEW_ITEMS, *UPDATES, "delete")

_AMOUNT = re.compile(r"((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9_]*[0-9])?(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?) *(.*)")
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}
_PERIODS = {"": 1, "/s": 1, "/min": 60, "/h": 3600, "/day": 86400, "/month": MONTH_SECONDS}


class PathTraffic(Struct):
    """What is said of one entity's table, of one index, or of a collection."""

    rates: dict[str, float] = {}  # a second on average, by operation
    limit: int = DEFAULT_LIMIT
    rows: int | None = None  # that a query matches
    fields: tuple[str, ...] | None = None  # that a query asks for
    consistent: float = 0  # the share of reads that are
    hottest: float | None = None  # the share of traffic that goes to one partition
    moves: float = 0  # the share of updates that change this index's key
    size: int | None = None  # bytes of an item as stored
    items: int | None = None  # stored
    samples: list[Path] = []

    def rate(self, *operations: str) -> float:
        return sum(self.rates.get(operation, 0) for operation in operations)


class Traffic(Struct):
    paths: dict[str, PathTraffic] = {}  # by "entity", "entity.index" or "collection"
    peak: float = 1  # the busiest second over the average one

    def of(self, name: str, index: str | None = None) -> PathTraffic:
        return self.paths.get(qualified(name, index)) or PathTraffic()

    @property
    def is_stated(self) -> bool:
        return any(rate for path in self.paths.values() for rate in path.rates.values())


class _Setting(NamedTuple):
    key: str
    value: Any
    folder: Path  # that a file's name is relative to
    origin: str


def load_traffic(
    schema: Schema, file: Path | None = None, arguments: Iterable[str] = (), samples: Iterable[str] = ()
) -> Traffic:
    """Arguments win over the file. Samples, which are `entity=file`, add to the file's."""
    settings, stated = [], set()
    if file:
        settings += [_Setting(*pair, file.parent, f"{file}: ") for pair in _flat(read_settings(file))]
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            example = f"{next(iter(schema.entities))}.put=100"
            raise Invalid(f"cannot read {shown(argument)}; write {example}, or --sample ENTITY=FILE")
        if (key := key.strip()) in stated and not key.endswith(".sample"):
            raise Invalid(f"{key}: is given twice")
        stated.add(key)
        settings.append(_Setting(key, value, Path(), ""))
    settings += [_sample(schema, text) for text in samples]
    traffic = Traffic()
    for setting in settings:
        try:
            _apply(traffic, schema, setting)
        except ValueError as error:
            raise Invalid(f"{setting.origin}{setting.key}: {error}") from None
    return traffic


def _sample(schema: Schema, text: str) -> _Setting:
    name, equals, file = text.partition("=")
    if not equals:
        first, *others = (entity.name for entity in schema.entities.values() if not entity.rollup)
        if others:
            raise Invalid(f"--sample: say whose it is, as in --sample {first}={text}")
        name, file = first, text
    return _Setting(f"{name}.sample", file, Path(), "")


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _apply(traffic: Traffic, schema: Schema, setting: _Setting) -> None:
    if setting.key == "peak":
        traffic.peak = _amount(setting.value, {"": 1, "x": 1}, 1, 1e6, "a factor of 1 or more")
        return
    owner, _, key = setting.key.rpartition(".")
    if not owner:
        raise ValueError(f"say whose it is, as in {next(iter(schema.entities))}.{key}")
    if key not in (allowed := _keys_of(schema, owner)):
        known = key in (*WRITES, "get", "sample", "fields", "moves", *_READERS)
        cause = f"does not apply to {owner}" if known else "unknown key"
        raise ValueError(f"{cause}; {choices('' if known else key, allowed)}")
    path = traffic.paths.setdefault(owner, PathTraffic())
    if key == "sample":
        # Path.expanduser raises where ~name is a file's name, and no user's.
        path.samples += [setting.folder / expanduser(name) for name in _texts(setting.value)]  # noqa: PTH111
    elif key == "fields":
        entity = schema.entities[owner.partition(".")[0]]
        path.fields = tuple(entity.field(name).name for name in _field_names(entity, setting.value))
    elif key in _READERS:
        setattr(path, key, _READERS[key](setting.value))
    else:
        path.rates[key] = _per_second(setting.value)


def _keys_of(schema: Schema, owner: str) -> list[str]:
    reading = ["query", "limit", "rows"]
    if owner in schema.collections:
        return [*reading, "consistent"]
    name, _, index = owner.partition(".")
    if name not in schema.entities:
        raise ValueError(f"unknown entity; {choices(name, [*schema.entities, *schema.collections])}")
    entity = schema.entities[name]
    if index:
        if index not in entity.indexes:
            others = choices(index, entity.indexes) if entity.indexes else "it has none"
            raise ValueError(f"{name} has no such index; {others}")
        return [*reading, "fields", "moves", "consistent" if entity.indexes[index].local else "hottest"]
    keys = ["get", *reading, "consistent", "hottest", "size", "items"]
    if entity.rollup:
        return keys
    return [*((*NEW_ITEMS, "transact") if entity.append_only else WRITES), *keys, "sample"]


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(one, str) and one for one in values):
        raise ValueError(f"expected a name or a list of names, got {shown(value)}")
    return values


def _field_names(entity: Entity, value: Any) -> list[str]:
    if isinstance(value, str) and value not in entity.fields:
        return [name.strip() for name in value.split(",")]
    return _texts(value)


def _amount(value: Any, units: dict[str, float], least: float, most: float, expected: str) -> float:
    match = _AMOUNT.fullmatch(str(value).strip().lower()[:100])
    try:
        if match and least <= (amount := float(match[1].replace(",", "")) * units[match[2]]) <= most:
            return amount
    except (KeyError, ValueError):
        pass
    raise ValueError(f"expected {expected}, got {shown(value)}")


def _per_second(value: Any) -> float:
    units = {
        multiple + period: times / seconds
        for multiple, times in _MULTIPLES.items()
        for period, seconds in _PERIODS.items()
    }
    return _amount(value, units, 0, 1e9, "a rate such as 200 (a second), 30/min or 5M/day")


def _share(value: Any) -> float:
    truth = {"true": "1", "false": "0"}.get(str(value).lower(), value)
    return _amount(truth, {"": 1, "%": 0.01}, 0, 1, "a share such as 5% or 0.05")


def _count_up_to(most: float) -> Callable[[Any], int]:
    return lambda value: round(_amount(value, _MULTIPLES, 1, most, f"a count from 1 to {most:,.0f}"))


def _byte_size(value: Any) -> int:
    units: dict[str, float] = {"": 1, "b": 1, "kb": KB, "kib": KB}
    return round(_amount(value, units, 1, 400 * KB, "a size such as 300 (bytes) or 2KB, up to 400KB"))


_READERS: dict[str, Callable[[Any], float]] = {
    "limit": _count_up_to(MAX_LIMIT),
    "rows": _count_up_to(1e15),
    "items": _count_up_to(1e15),
    "consistent": _share,
    "hottest": _share,
    "moves": _share,
    "size": _byte_size,
}
