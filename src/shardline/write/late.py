"""Writes that were answered after their lease had run out, by when a move may have passed their items by."""

from contextlib import suppress
from typing import Any

from shardline import names
from shardline.catalog.layout import Layout
from shardline.catalog.mirror import Mirror
from shardline.errors import Unavailable
from shardline.format import stamps
from shardline.format.router import Address
from shardline.format.system import raw_attributes, system_item
from shardline.table.actions import EXISTS, Delete, Update
from shardline.table.backend import Backend
from shardline.write.companions import Superseded, check_current, reconcile
from shardline.write.decide import is_blind
from shardline.write.item_write import stamp_in
from shardline.write.receipts import Receipted, place_hashes
from shardline.write.requests import Write
from shardline.write.unique import reserve

_SIGNATURE_SECONDS = 900  # after which AWS refuses a request


def holds(backend: Backend, then: Layout, entity: str, address: Address, stamp: str | None) -> bool:
    """Whether such a write, made by the layout `then`, is stored wherever its item is kept now.

    It removes what the write left where the item is no longer kept, since the sweep may be over.
    """
    now = backend.lease.current(max_age=0)
    if entity not in now.schema.entities or now.sides(entity) == then.sides(entity):
        return True
    home = Mirror(then.catalog.entities[entity], now.catalog.entities[entity]).address(address)
    if home is None:
        return False
    # The job that reserves unique values may have passed it too.
    if now.schema.entities[entity].unique and reserve(backend, now, entity, home):
        return False
    written, kept = then.copies(entity, address), now.copies(entity, home)
    for stray in written - kept:
        if now.schema.entities[entity].publish and all(
            job.kind != "sweep" for job in now.catalog.jobs.values()
        ):
            # It came after the sweep, so the feed has not sent it, and must not take it back.
            marked = raw_attributes(system_item(stray, {names.COPIED: True}))[names.COPIED]
            backend.tables.write(Update(stray, {names.COPIED: marked}, EXISTS))
        backend.tables.write(Delete(stray))
    if kept <= written:
        return True
    with suppress(Unavailable):
        if home in written or (stamp and stamp_in(backend.tables.get(home)) == stamp):
            return reconcile(backend, now, entity, home)
    return False


def receipt_holds(backend: Backend, layout: Layout, receipted: Receipted) -> bool:
    """The same for the writes of a receipt, whose writer may have died before it could ask. Raises Superseded."""
    writes = receipted.writes
    addresses = [layout.encoder(write.entity.name).address(write.key) for write in writes]
    places = place_hashes(layout, writes, addresses)
    check_current(backend, layout, {write.entity.name for write in writes})
    if receipted.places is None or set(places) <= set(receipted.places):
        return True
    made = [one for one in zip(writes, addresses, receipted.stamps, strict=True) if one[2]]
    if places[0] in receipted.places:  # readers see them, and their copies must have them by the flip
        if all(reconcile(backend, layout, write.entity.name, address) for write, address, _ in made):
            return True
        raise Superseded("writers keep changing an item that is being moved; send it again")
    if receipted.made_at + _SIGNATURE_SECONDS < layout.catalog.moved_since:
        return True
    found = backend.tables.get_many([address for _, address, _ in made], True).items
    erased = any(erasure.at > receipted.made_at * 1e6 for erasure in layout.catalog.erasures)
    return all(
        _came_through(write, stamp or "", found[address])
        if address in found
        else erased or write.kind != "put"
        for write, address, stamp in made
    )


def _came_through(write: Write, stamp: str, item: Any) -> bool:
    """Whether a write from before a flip is sure to have had its effect on this item."""
    current = stamp_in(item) or ""
    if current.endswith(stamp):  # a copy's may have grown
        return True
    # Nothing is left of a blind write after another, nor of any after a delete. What was copied was made over it.
    replaced = is_blind(write) or stamps.is_delete(current) or names.COPIED in raw_attributes(item)
    return current > stamp and replaced
