"""Finds what has been erased in a message that no mapping reads: by its JSON's objects, or else by its words."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from shardline.catalog.erasures import Coverage, erasures_since
from shardline.catalog.model import Catalog
from shardline.errors import Invalid
from shardline.queue.text import body_text, parse_body
from shardline.schema.model import Entity, Field
from shardline.schema.records import Record, parse_value
from shardline.schema.types import STRING
from shardline.table.tables import Tables
from shardline.write.erased import erased_among

_WORDS = re.compile(r"""[^\s"'\\,:;=(){}\[\]]+""").findall
_QUOTED = re.compile(r'(?<=")[^"\\]+').findall
_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")
_REMOVED: Any = object()


class Pruner:
    """For one message, of the time `at`. Unless `entity` or the message's text names one, it may be of any entity."""

    def __init__(self, tables: Tables, catalog: Catalog, at: int, entity: str, text: str = "") -> None:
        entities, erasures = catalog.stored_entities, erasures_since(catalog, at)
        named = entities.keys() & ({entity} if entity in entities else _given_for("entity", text))
        every = (Coverage(catalog, entities[name], erasures) for name in named or entities)
        self._tables, self._coverages = tables, [coverage for coverage in every if coverage.erasures]
        self._removed = self._kept = 0
        self._spared: Sequence[Any] = ()
        self._keeps_positions = False

    def is_mentioned(self, text: str, how_many: Callable[[Iterable[bool]], bool] = all) -> bool:
        """Whether text that cannot be read as records holds the values that an erasure named."""
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
        words = {*_WORDS(text), *_QUOTED(text)}

        def values_of(field: Field) -> list[Any]:
            values = []
            named = (word for name in (field.name, *field.was) for word in _given_for(name, text))
            for word in words if field.type is STRING or field.type.nested else named:
                with suppress(Invalid):
                    values.append(word if field.type.nested else parse_value(field, word, text=True))
            return values

        return any(coverage.is_among(values_of, how_many) for coverage in self._coverages)

    def rest_of(self, text: str, keep_positions: bool) -> str | None:
        """The same text if nothing in it has been erased, and None if nothing else can be told apart."""
        self._keeps_positions = keep_positions
        try:
            rest = self._pruned(text) if self._coverages else text
        except RecursionError:
            return None if self.is_mentioned(text) else text
        return None if rest is _REMOVED else rest

    def around(self, spared: Sequence[Any], message: Any) -> Any:
        """The message without what has been erased. Its `spared` lists stay as they are, and such objects stay."""
        self._spared, self._removed = spared, 1
        return self._pruned(message)

    def _pruned(self, value: Any) -> Any:
        if isinstance(value, list):
            return self._pruned_list(value)
        if isinstance(value, dict):
            return self._pruned_object(value)
        if _may_be_json(value):  # as SNS nests it
            with suppress(Invalid):
                removed, rest = self._removed, self._pruned(parse_body(value))
                return value if removed == self._removed else rest if rest is _REMOVED else _text_of(rest)
        return self._remove() if self.is_mentioned(_text_of(value)) else value

    def _pruned_list(self, values: list[Any]) -> Any:
        if _is_one_of(values, self._spared):
            self._kept += 1
            return values
        pruned = list(map(self._pruned, values))
        if len(rest := [one for one in pruned if one is not _REMOVED]) == len(values):
            return rest
        if not any(isinstance(one, dict | list) or _may_be_json(one) for one in rest):
            return _REMOVED  # plain values side by side are one record's
        self._kept += 1
        if self._keeps_positions:
            return [None if one is _REMOVED else one for one in pruned]
        return rest

    def _pruned_object(self, value: dict[str, Any]) -> Any:
        own = [coverage for coverage in self._coverages if _has_key(coverage.entity, value)]
        if own and not _holds(value, self._spared):
            if any(self._is_erased(coverage, value) for coverage in own):
                return self._remove()
            self._kept += 1
            return value
        kept = self._kept
        self._kept += _is_one_of(value, self._spared)
        inner = {
            name: self._pruned(one)
            for name, one in value.items()
            if isinstance(one, dict | list) or _may_be_json(one)
        }
        if self._kept == kept:
            if any(one is _REMOVED for one in inner.values()):
                return _REMOVED
            if (flat := value.keys() - inner.keys()) and self._is_other(value, flat):
                return value | inner
            return self._remove() if self.is_mentioned(_text_of(value)) else value
        # It holds others' records, so it stays, without its own erased values.
        how_many = any if self._removed else all
        for name in value.keys() - inner.keys():
            if self.is_mentioned(_text_of({name: value[name]}), how_many):
                inner[name], self._removed = "", self._removed + 1
        return {name: one for name, one in (value | inner).items() if one is not _REMOVED}

    def _is_other(self, value: dict[str, Any], flat: set[str]) -> bool:
        """Whether an object without a whole key still shows that no erasure is about it."""
        return all(c.tested <= flat and not self._is_erased(c, value) for c in self._coverages)

    def _is_erased(self, coverage: Coverage, record: Record) -> bool:
        entity, tested = coverage.entity, coverage.tested
        if erased_among(self._tables, coverage, [typed(entity, record, whole=False)])[0]:
            return True
        # A tested field that it lacks may be there under a wrong name.
        untested = entity.fields.keys() - tested
        named = {entity.aliases.get(name, name): value for name, value in record.items()}
        rest = {name: value for name, value in named.items() if name not in untested}
        return bool(tested - rest.keys() and rest.keys() - tested) and self.is_mentioned(_text_of(rest))

    def _remove(self) -> Any:
        self._removed += 1
        return _REMOVED


def typed(entity: Entity, record: Record, whole: bool) -> Record:
    """As far as its values are good."""
    values = {name: field.default for name, field in entity.fields.items() if whole and not field.source}
    for name, value in record.items():
        field = entity.fields.get(entity.aliases.get(name, name))
        if field and value is not None and not (whole and field.source):
            values[field.name] = value
            with suppress(Invalid):
                values[field.name] = parse_value(field, value)
    return values


def _has_key(entity: Entity, value: dict[str, Any]) -> bool:
    """Whether it is a record, rather than what is around some."""
    named = {entity.aliases.get(name, name): one for name, one in value.items()}
    key = {name for name in entity.origins(entity.key) if not entity.fields[name].generate}
    if key == set(entity.origins(entity.key)) and len(key) > 1:
        return key <= named.keys()
    # One field may as well stand in an envelope.
    unknown = (one for name, one in named.items() if name not in entity.fields)
    nests = any(isinstance(one, dict | list) for one in unknown)
    return key <= named.keys() and bool(named.keys() & entity.fields.keys()) and not nests


def _is_one_of(value: Any, parts: Sequence[Any]) -> bool:
    return any(value is part for part in parts)


def _holds(value: Any, parts: Sequence[Any]) -> bool:
    inner = value.values() if parts and isinstance(value, dict) else ()
    return _is_one_of(value, parts) or any(_holds(one, parts) for one in inner)


def _may_be_json(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip("\ufeff \t\r\n").startswith(("{", "["))


def _text_of(value: Any) -> str:
    return value if isinstance(value, str) else body_text(value).decode()


def _given_for(name: str, text: str) -> list[str]:
    return re.findall(rf"""\b{re.escape(name)}[\\"'\s]*[:=][\\"'\s]*([^\s"'\\,}}]+)""", text)
