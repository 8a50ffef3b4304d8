"""Fits a caller's model to an entity: checks the one against the other, and turns items into models and back."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, ClassVar, Protocol, get_type_hints

import msgspec
from msgspec import Struct

from shardline.cached import cached_property
from shardline.errors import Invalid, Unreadable
from shardline.format.decoder import Decoder
from shardline.format.stamps import etag_of
from shardline.schema.jsontext import to_json
from shardline.schema.model import Entity, Field
from shardline.schema.objects import as_builtins, is_model, is_pydantic
from shardline.schema.records import Record
from shardline.schema.types import shown
from shardline.store.annotations import Fit, fit_of, takes_none
from shardline.store.pydantic_schemas import constructed, is_plain, one_way_parts

ETAG_MEMBER = "etag"  # takes the item's ETag, unless the entity has a field of that name


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Pydantic(Protocol):
    def model_dump(self) -> Any: ...


Writable = Mapping[str, Any] | Struct | _Dataclass | _Pydantic


class _Member(Struct, frozen=True):
    name: str
    alias: str | None
    annotation: Any


class Binding:
    """One model and one entity. A member stands for the field of its name, or else for that of its alias."""

    def __init__(self, entity: Entity, model: type) -> None:
        self.entity, self._model, self._is_pydantic = entity, model, is_pydantic(model)
        self.takes_etag = False
        self._members: dict[str, _Member] = {}  # by field
        self._converted: set[str] = set()  # fields whose member is of another type, such as UUID for a string
        self._earlier_names: dict[str, str] = {}  # by which the model knows fields that were renamed
        for member in _members_of(model):
            known = member.name in entity.fields or member.name in entity.aliases
            name = member.name if known else member.alias or member.name
            if member.name == ETAG_MEMBER and not known and name not in entity.fields:
                self.takes_etag = True
                continue
            try:
                field = entity.field(name)
                if field.name in self._members:
                    raise Invalid(f"{self._members[field.name].name} stands for {field.name} too", field.name)
                if not _fits_as_it_is(field, member.annotation):
                    self._converted.add(field.name)
            except Invalid as error:
                raise error.within(f"{model.__name__}.{member.name}") from None
            self._members[field.name] = member
            if field.name != name:
                self._earlier_names[field.name] = name
        self.fields = tuple(name for name in entity.fields if name in self._members)
        self._refusing_null = [
            name
            for name in self.fields
            if entity.fields[name].optional and not takes_none(self._members[name].annotation)
        ]
        self._builders = lru_cache(16)(self._builder)

    def for_reading(self) -> "Binding":
        """Raises unless the model can hold every item. One that is only written need not."""
        for name in self._refusing_null:
            cause = f"{name} of {self.entity.name} may be null; add `| None` to its type"
            raise Invalid(f"{self._model.__name__}.{self._members[name].name}: {cause}", name)
        if self._one_way:
            raise Invalid(
                f"{self._model.__name__} would not read back what it writes: {self._one_way}", "model"
            )
        return self

    @cached_property
    def _one_way(self) -> str | None:
        return next(one_way_parts(self._model), None) if self._converted and self._is_pydantic else None

    def fields_instead_of(self, asked: object) -> tuple[str, ...]:
        if asked is not None:
            raise Invalid(
                f"_fields: {self._model.__name__} says which fields are read; use a smaller model", "_fields"
            )
        return self.fields

    def record(self, instance: Any) -> Record:
        record = dict(instance.__pydantic_extra__ or {}) if self._is_pydantic else {}
        for name, member in self._members.items():
            if (value := getattr(instance, member.name)) is not msgspec.UNSET:
                try:
                    record[name] = as_builtins(value) if name in self._converted else value
                except ValueError as error:
                    raise Invalid(f"{name}: {error}", name) from None
        return record

    def instance(self, record: Mapping[str, Any], etag: str | None = None) -> Any:
        values, name = {ETAG_MEMBER: etag} if self.takes_etag else {}, ""
        try:
            if self._is_pydantic:
                return self._validate([values | {name: record.get(name) for name in self.fields}])[0]
            for name in self.fields:
                convert, value = self._converters.get(name), record.get(name)
                values[self._members[name].name] = convert(value) if convert else value
            name = ""
            return self._model(**values)
        except ValueError as error:
            raise self._unreadable(record, name, error) from error

    def instances(self, decoder: Decoder, items: list[Any]) -> list[Any]:
        """The form of a query's rows."""
        try:
            return self._builders(decoder)(items)
        except ValueError:  # once more, to name the item
            return list(map(self.instance, decoder.records(items)))

    def tagged_instances(self, decoder: Decoder, items: list[Any]) -> list[Any]:
        """As `instances`, with their ETags."""
        return [self.instance(decoder.record(item), etag_of(item.stamp.value)) for item in items]

    def _builder(self, decoder: Decoder) -> Callable[[list[Any]], list[Any]]:
        keywords = {name: member.name for name, member in self._members.items()}
        if not self._is_pydantic:
            return decoder.constructor(self._model, keywords, self._converters)

        def validated(items: list[Any]) -> list[Any]:
            return self._validate(decoder.records(items))  # it reads dicts faster than it reads attributes

        if self._converted or not is_plain(self._model):
            return validated
        values = decoder.renaming(keywords)
        lack = decoder.null_test(
            name for name, one in self._members.items() if not takes_none(one.annotation)
        )
        return lambda items: validated(items) if any(lack(items)) else constructed(self._model, values(items))

    @cached_property
    def _converters(self) -> dict[str, Callable[[Any], Any]]:
        return {
            name: partial(msgspec.convert, type=self._members[name].annotation) for name in self._converted
        }

    def _validate(self, records: list[Any]) -> list[Any]:
        for name, earlier in self._earlier_names.items():
            for record in records:
                record[earlier] = record.pop(name)
        return self._validator(records)

    @cached_property
    def _validator(self) -> Callable[[list[Any]], list[Any]]:
        from pydantic import TypeAdapter

        adapter: Any = TypeAdapter(list[self._model])  # type: ignore[name-defined]
        return partial(adapter.validate_python, strict=False, by_name=True, by_alias=True)

    def _unreadable(self, record: Mapping[str, Any], name: str, error: ValueError) -> Unreadable:
        cause = str(error)
        if hasattr(error, "errors"):  # pydantic's
            first = error.errors()[0]
            name, cause = "".join(map(str, first["loc"][1:2])), first["msg"]
        key = {part: record[part] for part in self.entity.key if part in record}
        subject = f"{f'{name} of ' if name else ''}the {self.entity.name} {to_json(key).decode()}"
        return Unreadable(f"{subject} does not fit {self._model.__name__}: {cause}", key, name)


_bindings: dict[tuple[str, type], Binding] = {}


def binding_of(entity: Entity, model: type) -> Binding:
    """Checked anew whenever a deploy has changed the schema."""
    known = _bindings.get((entity.name, model))
    if known is None or known.entity is not entity:
        known = _bindings[entity.name, model] = Binding(entity, model)
    return known


def as_record(entity: Entity, given: Any) -> Any:
    """A model's instance as a record. Anything else is left for the record's checks."""
    kind = type(given)
    return given if kind is dict or not is_model(kind) else binding_of(entity, kind).record(given)


def check_model(model: object) -> None:
    if not isinstance(model, type) or not is_model(model):
        expected = "a dataclass, a msgspec Struct or a pydantic 2 model"
        raise Invalid(f"model: expected {expected}, got {shown(model)}", "model")


def _members_of(model: Any) -> list[_Member]:
    if is_pydantic(model):
        model.model_rebuild(raise_errors=False)  # resolves names that were defined after it
        return [
            _Member(name, spec.alias or spec.serialization_alias, spec.annotation)
            for name, spec in model.model_fields.items()
        ]
    try:
        if issubclass(model, Struct):
            return [_Member(spec.name, spec.encode_name, spec.type) for spec in msgspec.structs.fields(model)]
        hints = get_type_hints(model)
    except NameError as error:
        raise Invalid(f"the types of {model.__name__} cannot be looked up: {error}", "model") from None
    specs = [spec for spec in dataclasses.fields(model) if spec.init]
    return [_Member(spec.name, spec.metadata.get("alias"), hints[spec.name]) for spec in specs]


def _fits_as_it_is(field: Field, annotation: Any) -> bool:
    """False if its values need converting. Raises if they are of another kind."""
    if (fit := fit_of(annotation, field.type.python)) is Fit.NEVER:
        named = annotation.__name__ if type(annotation) is type else annotation
        raise Invalid(f"{named} cannot hold a field of type {field.type.name}", field.name)
    return fit is Fit.AS_IT_IS
