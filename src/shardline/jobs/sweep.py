"""Removes what nothing reads any more: whole items, or some attributes of an entity's."""

from collections.abc import Sequence
from functools import partial

from msgspec import Raw

from shardline.aws.batches import in_slices
from shardline.format.paths import Prefixes
from shardline.format.router import Address, address_in
from shardline.format.system import raw_attributes
from shardline.jobs.ranges import drop_unused_ranges
from shardline.jobs.step import Applied, Step
from shardline.table.actions import EXISTS, Update
from shardline.table.tables import BATCH_WRITE_ITEMS


class Sweep(Step):
    def prefixes(self) -> list[Prefixes]:
        return list(self.job.prefixes)

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        addresses = [
            address for address in map(partial(address_in, table), items) if address.starts(self.job.prefixes)
        ]
        self.for_each(self.backend.tables.delete_many, in_slices(addresses, BATCH_WRITE_ITEMS))
        return Applied()

    def conclude(self, deadline: float) -> None:
        drop_unused_ranges(self.backend.tables, self.layout.catalog)


class AttributeSweep(Step):
    """Stamps stay as they are, and so ETags. Writers no longer carry these attributes along."""

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        holding = [item for item in items if not raw_attributes(item).keys().isdisjoint(self.job.attributes)]
        return super().apply(table, holding)

    def visit(self, address: Address, item: Raw) -> None:
        # A deploy may have brought the index back, and dropped this job.
        if self.backend.lease.current().catalog.jobs.get(self.name) == self.job:
            self.backend.tables.write(Update(address, dict.fromkeys(self.job.attributes), EXISTS))
