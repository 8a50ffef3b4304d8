"""Gives stored items the keys of a new index, and changes nothing else about them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Invalid, Unreadable
from shardline.format.encoder import Encoder
from shardline.format.router import Address
from shardline.format.system import raw_attributes
from shardline.format.visibility import is_visible
from shardline.jobs.progress import Blocker
from shardline.jobs.step import Applied, Step, refusal_of
from shardline.schema.jsontext import to_json
from shardline.schema.records import Record
from shardline.table.actions import Update, unchanged
from shardline.table.backend import Backend


class IndexBackfill(Step):
    def __init__(self, backend: Backend, layout: Layout, name: str, patient: bool = True) -> None:
        super().__init__(backend, layout, name, patient)
        assert self.job.part and self.job.part.index
        own = layout.succeeding.catalog.entities[self.scanned]
        self._entity, self._path = own.entity, own.paths[self.job.part.index]
        self._keyed = {*own.entity.key, *self._path.partition, *self._path.sort}
        # The other fields count only towards the item's size, so one that cannot be read is left out.
        fields = {
            n: f if n in self._keyed else replace(f, optional=True) for n, f in own.entity.fields.items()
        }
        self._encoder = Encoder(
            replace(own.entity, fields=fields, newest_by=None), [own.table, self._path], []
        )

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        decoded, now = map(self.layout.decoder(self._entity.name).item, items), self.backend.now()
        visible = [item for item in decoded if is_visible(item.expiry.value, now)]
        return Applied(list(filter(None, self.for_each(partial(self._index, table), visible))))

    def _index(self, table: int, item: Any) -> Blocker | None:
        record, unreadable = self.layout.decoder(self._entity.name).partial_record(item)
        address = Address(table, item.partition_key.value, item.position.value)

        def write() -> None:
            keys = self._keys(record, unreadable)
            # This worker is a writer too: it must not put old keys behind the backfill of a later generation.
            if keys and self.backend.lease.current().has(self._entity.name, self._path):
                # If the expectation fails, a writer that knows the index has replaced the item.
                self.backend.tables.write(Update(address, keys, unchanged(item.stamp.value)))

        if (reason := refusal_of(write, "index keys")) is None:
            return None
        return Blocker(address, to_json({name: record[name] for name in self._entity.key}).decode(), reason)

    def _keys(self, record: Record, unreadable: dict[str, Unreadable]) -> dict[str, Raw]:
        """None at all for an item that a sparse index leaves out."""
        for name, value in record.items():
            if name in unreadable:
                if name in self._keyed:
                    raise unreadable[name]
            elif value is None and not self._entity.fields[name].optional:
                raise Invalid(f"{name}: missing, and the field is required")
        item = raw_attributes(self._encoder.put(record, self.backend.now()).items[0])
        return {attribute: item[attribute] for attribute in self._path.key_attributes if attribute in item}
