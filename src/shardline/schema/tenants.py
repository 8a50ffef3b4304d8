"""Binds reads and writes to the caller's tenant. It never looks at stored data, so a refusal reveals none."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from shardline.errors import Forbidden, Invalid
from shardline.schema.conditions import Condition
from shardline.schema.model import Entity, Schema, entity_among
from shardline.schema.types import INT, STRING, shown


def is_open(entity: Entity, writing: bool) -> bool:
    """Whether tenants may touch any of it."""
    if entity.tenant is not None:
        return True
    return (entity.shared == "write" and not entity.rollup) if writing else entity.shared is not None


def _closed(name: str) -> Forbidden:
    return Forbidden(f"{name} is closed to tenants")


class Tenant(Struct, frozen=True):
    """`claim` is None for a caller who may touch everything."""

    claim: str | None = None

    @classmethod
    def named(cls, name: object) -> "Tenant":
        if isinstance(name, str | int):
            with suppress(ValueError):
                return cls(STRING.coerce(name) if isinstance(name, str) else str(INT.coerce(name)))
        raise Invalid(f"tenant: expected a string or a whole number, got {shown(name)}", "tenant")

    def entity(self, schema: Schema, name: object) -> Entity:
        """Comes before any other check of a request, whose error could describe an entity that is closed."""
        if self.claim is None:
            return schema.entity(name)
        known = {entity.name: entity for entity in schema.entities.values() if is_open(entity, writing=False)}
        if isinstance(name, str) and name in schema.entities and name not in known:
            raise _closed(name)
        return entity_among(known, name)

    def members(self, schema: Schema, name: object) -> list[Entity] | None:
        """The entities of a collection, or None if `name` is no collection's."""
        if not isinstance(name, str) or name in schema.entities:
            return None
        members = schema.collections.get(name)
        if self.claim is not None and not all(is_open(entity, writing=False) for entity in members or ()):
            raise _closed(name)
        return members

    def conditions(self, entity: Entity, asked: tuple[Condition, ...]) -> tuple[Condition, ...]:
        if (own := self._own(entity, writing=False)) is None:
            return asked
        assert entity.tenant
        for condition in asked:
            if condition.field == entity.tenant and not condition.holds(own):
                raise self._foreign(entity)
        return (Condition(entity.tenant, "eq", own), *(c for c in asked if c.field != entity.tenant))

    def bind(self, entity: Entity, record: Any, writing: bool) -> Any:
        """An item or a key, with the tenant filled in if it was left out."""
        if (own := self._own(entity, writing)) is None or not isinstance(record, Mapping):
            return record
        record = entity.respelled(record)
        given = record.get(entity.tenant)
        if given is not None and given != own:
            raise self._foreign(entity)
        return {**record, entity.tenant: own}

    def _own(self, entity: Entity, writing: bool) -> Any:
        """The value that the entity's tenant field must have, or None if nothing binds it."""
        if self.claim is None:
            return None
        if not is_open(entity, writing=False):
            raise _closed(entity.name)
        if writing and not is_open(entity, writing=True):
            raise Forbidden(f"{entity.name} is read-only for tenants")
        if entity.tenant is None:
            return None
        # A rollup under IAM may have one, and so may an entity that release 0.1 deployed.
        partitions = [entity.partition, *(index.partition for index in entity.indexes.values())]
        if any(entity.tenant not in partition for partition in partitions):
            raise Forbidden(f"{entity.name} has an access path that crosses tenants")
        with suppress(ValueError):
            own = entity.fields[entity.tenant].type.parse(self.claim)
            if self.claim and str(own) == self.claim:  # "07" must not become tenant 7
                return own
        raise Forbidden(f"the caller's tenant is not a valid {entity.tenant}")

    def _foreign(self, entity: Entity) -> Forbidden:
        return Forbidden(f"{entity.tenant}: is not the caller's tenant")
