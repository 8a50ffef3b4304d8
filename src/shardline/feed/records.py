"""Which change a record of a table's stream stands for, if any. Pure."""

from typing import Any

import msgspec
from msgspec.structs import replace

from shardline import names
from shardline.catalog.layout import Layout
from shardline.feed.change import Change, ChangeKind, key_only
from shardline.format.images import StreamRecord
from shardline.format.paths import placement_rank
from shardline.format.router import Address, is_home
from shardline.format.system import raw_attributes
from shardline.format.visibility import TOMBSTONE, is_visible
from shardline.schema.model import Entity
from shardline.schema.records import Record
from shardline.write.item_write import stamp_in

# As text, since Python takes true for 1.
_comparable = msgspec.json.Encoder(order="sorted").encode


def change_in(layout: Layout, entity: Entity, record: StreamRecord) -> Change | None:
    """`layout` must have been read after the record was written."""
    return _change(layout, entity, record) if _is_write(layout, entity.name, record) else None


def swept_from(layout: Layout, entity: Entity, record: StreamRecord) -> Address | None:
    """Where an item is now, if the record sweeps a copy of it whose last write may have missed its move."""
    if record.new or not record.old or names.COPIED in raw_attributes(record.old):
        return None
    if is_home(layout.table(entity.name), record.partition_key, record.sort_key):
        return None
    if record.second < layout.catalog.published_since.get(entity.name, 0):
        return None
    return layout.home_of(entity.name, Address(0, record.partition_key, record.sort_key))


def correction(layout: Layout, entity: Entity, swept: StreamRecord, item: Any) -> Change | None:
    """Takes back a write that the flip dropped. If the item has been written since, that has sent it whole."""
    if item and (
        names.COPIED not in raw_attributes(item) or (stamp_in(item) or "").endswith(stamp_in(swept.old) or "")
    ):
        return None
    return _change(layout, entity, replace(swept, new=item and bytes(item)))


def _change(layout: Layout, entity: Entity, record: StreamRecord) -> Change | None:
    decoder = layout.decoder(entity.name)
    before, after = (_unless_deleted(image and decoder.item(image)) for image in (record.old, record.new))
    if not before and not after:
        return None
    if before and after and before.stamp.value and before.stamp == after.stamp:  # a backfill, or a sweep
        return None
    (old, old_faults), (new, new_faults) = (
        decoder.partial_record(item) if item else (None, {}) for item in (before, after)
    )
    changed = _changed(entity, old or {}, new or {})
    if not changed and old_faults.keys() == new_faults.keys():
        return None
    if before and after and not is_visible(before.expiry.value, record.second):
        old, old_faults, changed = None, {}, _changed(entity, {}, new or {})
    kind: ChangeKind = "deleted" if not new else "updated" if old else "created"
    change = Change(entity.name, kind, _key(entity, new or old or {}), old, new, changed, _revision(record))
    if record.new and not new and names.ERASED in raw_attributes(record.new):
        return key_only(replace(change, changed=[]), "erased")
    return key_only(change, "unreadable") if new_faults else change


def _is_write(layout: Layout, entity: str, record: StreamRecord) -> bool:
    """False for all that a move does, and for what came before the entity was published."""
    catalog = layout.catalog
    if record.copied or record.second < catalog.published_since.get(entity, 0):
        return False
    if is_home(layout.table(entity), record.partition_key, record.sort_key):
        return True
    if record.new is None:  # a sweep
        return False
    # A writer that was paused may store an item after its move, on the side that was left alone. Nothing reads that.
    return record.second <= catalog.flipped_at or bool(
        raw_attributes(record.new).keys() & {names.PAIRED, names.ERASED}
    )


def _unless_deleted(item: Any) -> Any:
    return item if item and item.expiry.value != TOMBSTONE else None


def _changed(entity: Entity, old: Record, new: Record) -> list[str]:
    return [name for name in entity.fields if _comparable(old.get(name)) != _comparable(new.get(name))]


def _key(entity: Entity, record: Record) -> Record:
    """Without the fields that are derived from its others. A move may add those, and the item is still the same."""
    derived = {name for name in entity.key if not set(entity.fields[name].source[:1]).isdisjoint(entity.key)}
    return {name: record[name] for name in entity.key if name not in derived}


def _revision(record: StreamRecord) -> str:
    """Stamps cannot order every write, but the stream does, in one place. Between two places, the second decides.

    Within a second the newer place is the later: a writer that goes back to an older one waits for the next.
    """
    placement, split = placement_rank(record.partition_key)
    return f"{record.second:010d}.{placement:06d}.{split:09d}.{record.sequence:040d}"
