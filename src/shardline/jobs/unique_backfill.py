"""Reserves the unique values of stored items, and lists those whose value another item has."""

from msgspec import Raw

from shardline.format.router import Address
from shardline.jobs.progress import Blocker
from shardline.jobs.step import Step
from shardline.schema.jsontext import to_json
from shardline.write.companions import check_current
from shardline.write.unique import reserve


class UniqueBackfill(Step):
    def visit(self, address: Address, item: Raw) -> Blocker | None:
        entity = self.scanned
        if not self.layout.holds(entity, address):
            return None
        check_current(self.backend, self.layout, {entity})
        if (refusal := reserve(self.backend, self.layout, entity, address, item)) is None:
            return None
        key = self.layout.encoder(entity).key_of(address.partition_key, address.sort_key)
        return Blocker(address, to_json(key).decode(), str(refusal))
