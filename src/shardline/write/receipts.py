"""Receipts: what a write with an idempotency key did, stored in the same transaction as the write."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from shardline import names
from shardline.catalog.layout import Layout
from shardline.errors import Invalid, Unavailable
from shardline.format.router import Address, table_of
from shardline.format.system import raw_attributes, system_item, values_in
from shardline.format.visibility import is_visible, milliseconds
from shardline.schema.records import Record, check_record
from shardline.schema.tenants import Tenant
from shardline.table.actions import Put, number_below
from shardline.write.decide import Decision
from shardline.write.requests import Write, new_seed, with_keys_from
from shardline.write.sameness import as_given

RECEIPT_SECONDS = 86400
UNKNOWN_FATE = "the write may or may not have been applied; read the item"
MAX_KEY_LENGTH = 255
RECEIPT_PREFIXES = ("~receipt#", "~receipt")
_REQUEST, _STAMPS, _PLACES, _TOMBSTONES, _SEED = "~request", "~stamps", "~places", "~tombstones", "~seed"
_GIVEN = "~given"


class Receipt(Struct, frozen=True):
    address: Address
    # Two hashes of the writes, to catch a key that is used for something else.
    request: str  # as this schema reads them. Releases up to 0.3.0 store and compare no other
    given: str  # as any schema does
    seed: str | None  # of the keys that they generate, by which a retry finds their items
    deletes: list[int]  # the positions of those that delete

    @classmethod
    def of(cls, layout: Layout, tenant: Tenant, key: str, writes: list[Write], now: float) -> "Receipt":
        if not isinstance(key, str) or not 1 <= len(key) <= MAX_KEY_LENGTH:
            raise Invalid(
                f"an idempotency key is text of 1 to {MAX_KEY_LENGTH} characters", "Idempotency-Key"
            )
        address = receipt_address(layout, RECEIPT_PREFIXES[1], _hash([ascii(tenant.claim), ascii(key)]))
        seed = new_seed(now) if any(write.generates_key for write in writes) else None
        given = _hash(list(map(as_given, writes)))[:16]
        deletes = [position for position, write in enumerate(writes) if write.kind == "delete"]
        return cls(address, _request_hash(writes, with_implied=False), given, seed, deletes)

    def put(
        self, decisions: list[Decision] | None, now: float, stored: Any = None, places: Sequence[str] = ()
    ) -> Put:
        """A lone write's item is kept too, since its answer holds the item: `stored`, if it changed nothing.

        Without `decisions`, what became of it is unknown.
        """
        expected = number_below(names.EXPIRY, milliseconds(now) + 1) if decisions else None
        decisions = decisions or []
        shows = len(decisions) == 1 and decisions[0].record is not None
        kept = raw_attributes(decisions[0].item or stored) if shows else {}
        expiry = int(now) + RECEIPT_SECONDS
        values = {
            name: value for name, value in kept.items() if not name.startswith(names.INTERNAL_PREFIX)
        } | {
            _REQUEST: self.request,
            _GIVEN: self.given,
            _STAMPS: [decision.etag and decision.stamp for decision in decisions],
            _PLACES: list(places),
            names.EXPIRY: expiry * 1000,
            names.TTL: expiry,
        }
        if self.seed:
            values[_SEED] = self.seed
        if decisions and self.deletes:  # one for each, or a later delete's stamp would pass for an earlier's
            values[_TOMBSTONES] = [decisions[p].stamp if decisions[p].item else None for p in self.deletes]
        return Put(self.address, system_item(self.address, values), expected)

    def replay(self, layout: Layout, writes: list[Write], stored: Any, now: float) -> list[Decision] | None:
        """The earlier outcome, unless the stored receipt has expired."""
        expiry, request, given, stamps = values_in(stored, names.EXPIRY, _REQUEST, _GIVEN, _STAMPS)
        if not is_visible(expiry, now):
            return None
        # Receipts stored by release 0.1 hash the implied values too.
        if given != self.given and request not in (self.request, _request_hash(writes, with_implied=True)):
            raise Invalid("this idempotency key was used for a different request", "Idempotency-Key")
        if not stamps:
            raise Unavailable(UNKNOWN_FATE)
        holds_item = len(writes) == 1 and item_attributes(stored)
        record = record_in(layout, writes[0].entity.name, stored) if holds_item else {}
        return [Decision(None, stamp, record) for stamp in stamps]


def item_attributes(receipt: Any) -> list[str]:
    """Those of the item that it holds."""
    return [name for name in raw_attributes(receipt) if not name.startswith(names.INTERNAL_PREFIX)]


def record_in(layout: Layout, name: str, receipt: Any) -> Record:
    """With the fields that have been derived since, which no move gives to a receipt."""
    entity, decoder, kept = layout.schema.entities[name], layout.decoder(name), item_attributes(receipt)
    record = decoder.partial_record(decoder.item(receipt))[0]
    for field in entity.fields.values():
        if field.source and field.attribute not in kept:
            with suppress(Invalid):
                record |= check_record(entity, {field.source[0]: record[field.source[0]]}, [field.name])
    return record


def receipt_address(layout: Layout, prefix: str, digest: str) -> Address:
    """It stays the same when tables are added."""
    partition, tables = f"{prefix}#{digest}", layout.catalog.receipt_tables or layout.schema.table_count
    return Address(table_of(partition, 0, tables), partition, prefix)


class Receipted(Struct, frozen=True):
    """What a stored receipt says of where and when its writes were made."""

    writes: list[Write]  # with the keys that they were given then
    places: list[str] | None  # None in an older release's that cannot tell
    made_at: float
    stamps: list[str | None]  # of each write that stored something

    @classmethod
    def of(cls, stored: Any, writes: list[Write]) -> "Receipted":
        places, ttl, stamps, tombstones, seed = values_in(
            stored, _PLACES, names.TTL, _STAMPS, _TOMBSTONES, _SEED
        )
        if not seed and any(write.generates_key for write in writes):
            places = None
        deleted = iter(tombstones or ())
        stamps = [
            next(deleted, None) if write.kind == "delete" else None if write.kind == "check" else stamp
            for write, stamp in zip(writes, stamps, strict=True)
        ]
        return cls(with_keys_from(seed, writes), places, ttl - RECEIPT_SECONDS, stamps)


def place_hashes(layout: Layout, writes: list[Write], addresses: list[Address]) -> list[str]:
    """A hash of where these items are read, and then one of where their copies are, if they have any."""
    copies = [
        copy
        for write, address in zip(writes, addresses, strict=True)
        for copy in layout.copies(write.entity.name, address) - {address} or {address}
    ]
    return [_hash(side)[:12] for side in ([addresses] if copies == addresses else [addresses, copies])]


def _request_hash(writes: list[Write], with_implied: bool) -> str:
    """Implied values change when a deploy adds a field or changes a default, and generated ones with every try."""
    request = []
    for w in writes:
        key, values = (
            {
                name: value
                for name, value in record.items()
                if with_implied or w.kind != "put" or w.given.get(name) is not None
            }
            for record in (w.key, w.values)
        )
        plain = [edit for edit in w.edits if not edit.path and edit.verb in ("set", "remove", "add")]
        values |= {edit.field: edit.value for edit in plain if edit.verb != "add"}
        amounts = {edit.field: edit.value for edit in plain if edit.verb == "add"}
        # As release 0.1 hashed them, and then whatever it did not have.
        others = sorted(map(_hash, (edit for edit in w.edits if edit not in plain))) + ["create"] * w.creates
        request.append((w.entity.name, w.kind, key, values, amounts, w.if_match, w.if_none_match, *others))
    return _hash([request, [sorted(map(repr, write.conditions)) for write in writes]])


def _hash(value: Any) -> str:
    return blake2b(msgspec.json.encode(value, order="deterministic"), digest_size=16).hexdigest()
