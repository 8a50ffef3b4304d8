"""What a rollup needs from each item of its source."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from shardline.schema.model import Entity, RollupValue, Schema
from shardline.schema.records import Record
from shardline.schema.types import DECIMAL, STRING
from shardline.table.tables import MAX_ACTIONS

MAX_TEXT = 240  # characters of a minimum or maximum. One more still fits a sort key

End = Literal["min", "max"]
Values = dict[str, Any]  # what one item gives its group, by source field. Nulls are left out


class Recipe(Struct, frozen=True):
    rollup: Entity
    source: Entity
    values: dict[str, RollupValue]
    measured: tuple[str, ...]  # the source fields that any value uses
    summed: frozenset[str]
    squared: frozenset[str]
    ends: dict[str, tuple[End, ...]]  # the fields that have a minimum or a maximum
    has_ranks: bool
    hinted: bool = False  # each change also checks its source item

    @classmethod
    def of(cls, schema: Schema, name: str) -> "Recipe":
        rollup = schema.entity(name)
        assert rollup.rollup, f"{name} is no rollup"
        values = rollup.rollup.values
        uses: dict[str, set[str]] = {}
        source = schema.entities[rollup.rollup.of]
        fields = dict(source.fields)
        for shown, value in values.items():
            if value.field is not None:
                uses.setdefault(value.field, set()).add(value.aggregate)
                if rollup.fields[shown].type is DECIMAL:  # the source's may still be moving to that
                    fields[value.field] = replace(fields[value.field], type=DECIMAL)
        both: tuple[End, ...] = ("min", "max")
        ends = {field: tuple(end for end in both if end in used) for field, used in uses.items()}
        return cls(
            rollup,
            replace(source, fields=fields),
            values,
            measured=tuple(sorted(uses)),
            summed=frozenset(field for field, used in uses.items() if used & {"sum", "avg", "stddev"}),
            squared=frozenset(field for field, used in uses.items() if "stddev" in used),
            ends={field: wanted for field, wanted in sorted(ends.items()) if wanted},
            has_ranks=not source.append_only,
        )

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.rollup.key + self.measured))

    @property
    def ranked(self) -> tuple[str, ...]:
        """The fields whose values are also stored in order, since their extremes can be taken away."""
        return tuple(self.ends) if self.has_ranks else ()

    @property
    def actions(self) -> int:
        """The most that a change, or the total of its group, adds to a transaction."""
        return 1 + self.hinted + 2 * len(self.ranked)

    @property
    def changes_per_transaction(self) -> int:
        return MAX_ACTIONS // self.actions - 1

    def group_of(self, record: Record) -> tuple[Any, ...] | None:
        """Raises ValueError, as `values_of` does, for what no write through the schema could have stored."""
        if any(record[name] is None for name in self.rollup.key):
            return None
        return tuple(self.rollup.fields[name].type.coerce(record[name]) for name in self.rollup.key)

    def values_of(self, record: Record) -> Values:
        return {name: self.kept(name, record[name]) for name in self.measured if record.get(name) is not None}

    def kept(self, field: str, value: Any) -> Any:
        """As much of a value as the rollup needs."""
        if field not in self.summed and field not in self.ends:
            return True
        kind = self.source.fields[field].type
        return kind.coerce(value[: MAX_TEXT + 1] if kind is STRING else value)
