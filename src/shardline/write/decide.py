"""What a single write does to the item that is stored. Pure: the caller reads, and commits on condition."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from shardline.errors import Conflict, Invalid, NotFound, PreconditionFailed, Unreadable
from shardline.format import stamps
from shardline.format.content import same_content
from shardline.format.encoder import Encoder
from shardline.format.system import with_values
from shardline.schema.generate import update_times
from shardline.schema.model import Entity
from shardline.schema.records import Columns, Record, check_record, to_columns, with_kept
from shardline.write.edits import edited
from shardline.write.requests import Write


class Unmatched(Conflict):
    """A write's condition does not hold."""


class Stored(Struct, frozen=True):
    stamp: str | None = None  # None if there is no item, not even a tombstone
    record: Record | None = None  # None if no item shows
    foreign: dict[str, Any] = {}  # for an update to keep: attributes that this schema doesn't know (yet)
    unreadable: dict[str, Unreadable] = {}  # fields that are stored with another type, and null in `record`
    item: Any = None  # in DynamoDB's JSON, whether it shows or not

    def value(self, field: str) -> Any:
        if field in self.unreadable:
            raise self.unreadable[field]
        return (self.record or {}).get(field)

    def has_order(self, entity: Entity) -> bool:
        return self.stamp is not None and stamps.has_order(self.stamp, entity.newest_by is not None)


class Decision(Struct, frozen=True):
    item: bytes | None  # what to store; None leaves the item as it is
    stamp: str | None  # afterwards
    record: Record | None  # afterwards
    order: str = ""  # how the new stamp starts

    @property
    def etag(self) -> str | None:
        return stamps.etag_of(self.stamp) if self.stamp and self.record is not None else None


def is_blind(write: Write) -> bool:
    """Whether a first try needs no read."""
    needs_version = write.entity.newest_by is not None and not write.values
    return write.kind in ("put", "delete") and not (
        write.has_conditions or needs_version or write.provisional or write.restores
    )


def decide(write: Write, stored: Stored, encoder: Encoder, now: float, write_id: str) -> Decision:
    _check_conditions(write, stored)
    entity = write.entity
    unchanged = Decision(None, stored.stamp, stored.record)
    if write.kind == "check":
        return unchanged
    at = int(now * 1e6)
    ordered = stored.stamp if stored.has_order(entity) else None  # the stamp that this write must follow
    if ordered and not entity.newest_by and not entity.append_only:
        at = max(at, stamps.time_of(ordered) + 1)

    record = None
    if write.kind == "delete":
        if entity.newest_by and not write.values:
            order = stamps.order_of(ordered) if ordered else stamps.NO_VERSION
            stamp = order + stamps.DELETE + write_id
            item = encoder.timed_tombstone(write.key, stamp, stamps.time_order(at))
            return Decision(item, stamp, None, order)
        columns: Columns = {name: [value] for name, value in (write.key | write.values).items()}
        encoded = encoder.tombstones(columns, at, now, write_id)
    else:
        record = _put_over(write, stored) if write.kind == "put" else _updated(write, stored, now)
        columns = {name: [value] for name, value in record.items()}
        encoded = encoder.puts(columns, at, now, write_id)
    if encoded.errors:
        raise encoded.errors[0]

    stamp, order = encoded.stamps[0], next(iter(encoder.orders(columns, at)))
    if write.restores:
        return Decision(encoded.items[0], stamp, record, order)
    damaged = not stored.stamp or bool(stored.unreadable)  # a put may mend it
    if entity.append_only and stored.record is not None and not damaged:
        if not same_content(entity, encoded.items[0], stored.item):
            raise Conflict(f"{entity.name} is append_only, and this key is stored with other content")
        return unchanged
    if entity.newest_by and ordered and ordered >= order:
        same_version = ordered.startswith(order)
        if same_version and same_content(entity, encoded.items[0], stored.item):
            return Decision(None, stored.stamp, record)
        if not (same_version and write.kind == "delete"):
            raise Conflict(f"{entity.newest_by}: must be greater than that of the stored {entity.name}")
    return Decision(with_values(encoded.items[0], stored.foreign), stamp, record, order)


def decide_puts(writes: Sequence[Write], encoder: Encoder, now: float, write_id: str) -> list[Decision]:
    """What `decide` makes of blind puts that meet no item, but together. Nothing if it would refuse one."""
    records, at = [write.values for write in writes], int(now * 1e6)
    encoded = encoder.puts(columns := to_columns(records), at, now, write_id)
    if encoded.errors:
        return []
    return list(map(Decision, encoded.items, encoded.stamps, records, encoder.orders(columns, at)))


def _check_conditions(write: Write, stored: Stored) -> None:
    name = write.entity.name
    matches = {"*", stamps.etag_of(stored.stamp)} if stored.record is not None else set()
    if write.if_match is not None and not matches.intersection(write.if_match):
        raise PreconditionFailed(f"the {name} has changed" if matches else f"there is no such {name}")
    if write.if_none_match is not None and matches.intersection(write.if_none_match):
        raise PreconditionFailed(f"the {name} exists already")
    if write.creates and matches:
        raise Conflict(f"the {name} exists already")
    if stored.record is None and (write.kind == "update" or (write.kind == "check" and not write.conditions)):
        raise NotFound(f"there is no such {name}")
    for condition in write.conditions:
        if not condition.holds(stored.value(condition.field)):
            absent = "" if stored.record else f", as there is no such {name}"
            raise Unmatched(f"the condition {condition} does not hold{absent}")


def _put_over(write: Write, stored: Stored) -> Record:
    kept = {name: stored.record[name] for name in write.provisional} if stored.record else {}
    return with_kept(write.entity, write.values, kept)


def _updated(write: Write, stored: Stored, now: float) -> Record:
    assert stored.record is not None
    entity, times = write.entity, update_times(write.entity, now)
    replaced = {*times, *(e.field for e in write.edits if e.verb in ("set", "remove") and not e.path)}
    before = {name: None if name in replaced else stored.value(name) for name in stored.record}
    # The edits have been judged, but not what is derived from them.
    record = check_record(entity, edited(entity, before, write.edits) | times, judged=False)
    touched = {edit.field for edit in write.edits}
    for name, field in entity.fields.items():
        changed = field.source and field.source[0] in touched and record[name] != stored.record[name]
        if changed and field.rules and (cause := field.rules.breach(record[name])):
            raise Invalid(f"{name}: {cause}", name)
    for name, value in write.key.items():
        if record[name] != value:
            raise Invalid(f"{name}: is a key field, and this update would change it", name)
    return record
