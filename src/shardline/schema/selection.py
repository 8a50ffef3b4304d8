"""The items that a restore or an erasure is about."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from shardline.errors import Invalid
from shardline.schema.conditions import Condition, parse_conditions
from shardline.schema.model import Entity, entity_among
from shardline.schema.records import parse_value


class Selection(Struct, frozen=True):
    """One tenant's, one entity's that match, both at once, or all. Values are text, as on a command line."""

    tenant: str | None = None
    entity: str | None = None
    conditions: Sequence[tuple[str, str]] = ()

    def among(self, entities: Mapping[str, Entity]) -> dict[str, list[Condition]]:
        """The entities that it touches, each with what its items must meet. Raises if there is none."""
        if self.tenant is not None and not self.tenant.strip():
            raise Invalid("tenant: is empty; name one", "tenant")
        if self.entity is not None and (rollup := entity_among(entities, self.entity).rollup):
            raise Invalid(f"{self.entity} is a rollup, and follows its source; name {rollup.of}")
        found = {name: tests for name, one in entities.items() if (tests := self.of(one)) is not None}
        if not found:
            subject = f"{self.entity} has no" if self.entity else "no entity has a"
            raise Invalid(f"{subject} `tenant` in the schema; name an entity and its conditions", "tenant")
        return found

    def of(self, entity: Entity) -> list[Condition] | None:
        if entity.rollup or self.entity not in (None, entity.name):
            return None
        conditions = parse_conditions(entity, self.conditions, text=True)
        if self.tenant is None:
            return conditions
        if entity.tenant is None:
            return None
        own = parse_value(entity.fields[entity.tenant], self.tenant, text=True)
        return [Condition(entity.tenant, "eq", own), *conditions]
