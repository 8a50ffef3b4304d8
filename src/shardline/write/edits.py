"""What a PATCH changes: its words checked against the schema, and applied to a record. Pure."""

from collections.abc import Iterator, Mapping
from decimal import Context, Decimal
from itertools import pairwise
from types import NoneType
from typing import Any, Literal

from msgspec import Struct

from shardline.errors import Conflict, Invalid, Unavailable
from shardline.schema.conditions import comparable
from shardline.schema.model import Entity, Field
from shardline.schema.records import Record, parse_value
from shardline.schema.types import FLOAT, JSON, NUMERIC, shown
from shardline.schema.values import Rules, position_in, value_at

Verb = Literal["set", "remove", "add", "discard", "append"]
VERBS: tuple[Verb, ...] = ("set", "remove", "add", "discard", "append")  # in the order that they apply

_GONE = object()
EXACT = Context(prec=300)  # spans DynamoDB's whole range, so that a sum is refused rather than rounded


class FieldEdit(Struct, frozen=True):
    verb: Verb
    field: str
    path: tuple[str, ...]  # into a json field
    value: Any = None

    @property
    def name(self) -> str:
        return ".".join((self.field, *self.path))


def parse_edits(entity: Entity, key: Record, words: Mapping[str, Any]) -> tuple[FieldEdit, ...]:
    edits = tuple([_edit(entity, key, *change) for change in _changes(words)])
    if len(edits) == 1:
        return edits
    if not edits:
        raise Invalid("an update needs something to set, add, remove, append or discard")
    ordered = sorted(edits, key=lambda edit: (edit.field, edit.path))
    for one, other in pairwise(ordered):
        swaps = one.path == other.path and (one.verb, other.verb) == ("discard", "append")
        if one.field == other.field and other.path[: len(one.path)] == one.path and not swaps:
            raise Invalid(f"{one.name}: is changed twice in one update", one.name)
    return edits


def words_object(words: Mapping[str, Any], word: str) -> Mapping[str, Any]:
    value = words.get(word)
    if value is not None and not isinstance(value, Mapping):
        raise Invalid(f"{word}: expected an object, got {shown(value)}", word)
    return value or {}


def edited(entity: Entity, record: Record, edits: tuple[FieldEdit, ...]) -> Record:
    """Raises Conflict where a stored value does not suit its edit, or would break a rule after it."""
    result = dict(record)
    for name in {edit.field for edit in edits if edit.path}:
        result[name] = JSON.coerce(result[name])  # a copy
    emptied: list[list[Any]] = []
    for edit in edits:
        if edit.path:
            result[edit.field] = _edited_within(result[edit.field], edit.path, edit, emptied)
            continue
        field = entity.fields[edit.field]
        result[edit.field] = value = _applied(
            edit, result[edit.field], field.widening or field.type is not FLOAT
        )
        if field.widening and edit.verb == "add":
            try:
                parse_value(field, value)
            except Invalid as error:
                raise Unavailable(str(error)) from None
        if field.rules and (edit.verb == "add" or (edit.verb == "append" and edit.value)):
            # The values that a list had are not this write's to answer for.
            rules = field.rules if edit.verb == "add" else Rules(max_length=field.rules.max_length)
            if cause := rules.breach(value):
                raise Conflict(f"{field.name}: {cause} after this {edit.verb}", field=field.name)
    for values in emptied:  # last, so that positions mean what they did before the update
        values[:] = [value for value in values if value is not _GONE]
    return result


def _changes(words: Mapping[str, Any]) -> Iterator[tuple[Verb, Any, Any]]:
    for verb in VERBS:
        if (names := words.get(verb)) is None:
            continue
        if verb != "remove":
            for name, value in words_object(words, verb).items():
                yield verb, name, value
        elif isinstance(names, list | tuple):
            yield from ((verb, name, None) for name in names)
        else:
            raise Invalid(f"remove: expected a list of fields, got {shown(names)}", verb)


def _edit(entity: Entity, key: Record, verb: Verb, given: Any, value: Any) -> FieldEdit:
    field, path = entity.field_and_path(given)
    name = field.name
    if field.source:
        raise Invalid(f"{name}: is derived; change {field.source[0]}", name)
    if field.generate == "updated":
        raise Invalid(f"{name}: is set by every write, and cannot be changed", name)
    if verb in ("append", "discard"):
        if not field.type.nested:
            raise Invalid(f"{name}: {verb} needs a list, and this is {field.type.with_article}", name)
        if not isinstance(value, list | tuple):
            raise Invalid(f"{given}: {verb} takes a list of values, got {shown(value)}", name)
    if path:
        return FieldEdit(verb, name, path, _path_value(field, path, verb, value))
    if verb == "add" and field.type not in NUMERIC:
        raise Invalid(f"{name}: cannot add to {field.type.with_article}", name)
    if value is None and verb != "add":
        if not field.optional and field.default is None:
            raise Invalid(f"{name}: is required, and cannot be removed", name)
        edit = FieldEdit("remove", name, ())
    else:
        edit = FieldEdit(verb, name, (), parse_value(field, value))
    if verb in ("set", "append") and field.rules and (cause := field.rules.breach(edit.value)):
        raise Invalid(f"{name}: {cause}", name)
    if name in key and (edit.verb != "set" or edit.value != key[name]):
        raise Invalid(f"{name}: is a key field, and cannot change; put a new item and delete this one", name)
    return edit


def _path_value(field: Field, path: tuple[str, ...], verb: Verb, value: Any) -> Any:
    if verb == "add" and (isinstance(value, bool) or not isinstance(value, int | float | Decimal)):
        raise Invalid(f"{'.'.join((field.name, *path))}: expected a number, got {shown(value)}", field.name)
    for step in reversed(path):  # checked in its place, where it may be too deep
        value = {step: value}
    return value_at(parse_value(field, value), path)


def _applied(edit: FieldEdit, value: Any, exact: bool = True) -> Any:
    if edit.verb in ("set", "remove"):
        return edit.value
    if edit.verb == "add":
        if type(value) not in (int, float, Decimal, NoneType):
            raise Conflict(f"{edit.name}: holds {shown(value)}, which is no number", field=edit.field)
        terms = value or 0, edit.value
        if not exact or all(type(term) is int for term in terms):
            return sum(terms)
        return EXACT.add(*(Decimal(str(term)) for term in terms))
    if not isinstance(value, list | None):
        raise Conflict(f"{edit.name}: holds {shown(value)}, which is no list", field=edit.field)
    if edit.verb == "append":
        return [*(value or ()), *edit.value]
    unwanted = set(map(comparable, edit.value))
    return value and [one for one in value if comparable(one) not in unwanted]


def _edited_within(holder: Any, path: tuple[str, ...], edit: FieldEdit, emptied: list[list[Any]]) -> Any:
    """Objects that the path lacks are made, unless the edit only takes away."""
    takes_away = edit.verb in ("remove", "discard")
    step: Any = position_in(path[0]) if isinstance(holder, list) else path[0]
    in_list = isinstance(holder, list) and step is not None and step < len(holder)
    if not in_list and not (isinstance(holder, dict) and step in holder):
        if takes_away:
            return holder
        if not isinstance(holder, dict | None):
            cause = f"{shown(holder)} stands in the way, and has no {path[0]!r}"
            raise Conflict(f"{edit.name}: {cause}", field=edit.field)
        holder = (holder or {}) | {step: None}
    if path[1:]:
        holder[step] = _edited_within(holder[step], path[1:], edit, emptied)
    elif edit.verb != "remove":
        holder[step] = _applied(edit, holder[step])
    elif in_list:
        holder[step] = _GONE
        emptied.append(holder)
    else:
        del holder[step]
    return holder
