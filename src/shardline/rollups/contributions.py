"""Turns source items into contributions: what one item now gives one group."""

from base64 import urlsafe_b64encode
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.catalog.mirror import Mirror
from shardline.errors import Invalid, Unreadable
from shardline.format import stamps
from shardline.format.keys import END
from shardline.format.router import Address, is_home, key_digest
from shardline.format.visibility import TOMBSTONE
from shardline.rollups.recipe import Recipe, Values
from shardline.schema.records import Record, check_record, with_sources


class Position(Struct, frozen=True):
    """Where a record stands in the stream. Stamps cannot order records, as a direct load ignores them."""

    second: int
    sequence: int
    mark: int = 0  # tells apart what a hint stored, which has no place of its own

    def following(self, last: "Position | None") -> "Position | None":
        """What to remember once this record has been applied after `last`, or None if it is no newer.

        Either part is proof enough: times are rough, and sequence numbers begin anew in a restored table.
        """
        if last is None or self.second > last.second:
            return self
        return Position(last.second, self.sequence) if self.sequence > last.sequence else None

    def __str__(self) -> str:
        return END.join(map(str, [self.second, self.sequence] + [self.mark] * bool(self.mark)))

    @classmethod
    def parse(cls, text: str) -> "Position":
        return cls(*map(int, text.split(END)))


BACKFILLED = Position(0, 0)  # before every record


class Contribution(Struct, frozen=True):
    item: str  # a hash of the source item's key
    position: Position
    values: Values | None  # None if the item has left the group
    source: Address | None = None  # of a hint: where the item is, whose values count as they are now


class Group(Struct):
    key: Record
    address: Address  # of its total
    changes: list[Contribution]


class Membership(Struct, frozen=True):
    """The group that an item is in, and what it gives to it."""

    group: tuple[Any, ...]
    values: Values


class Contributions:
    """Collects those for one rollup, keeping the latest for each item and group."""

    def __init__(self, layout: Layout, name: str) -> None:
        self.layout = layout
        self.recipe = Recipe.of(layout.schema, name)
        self.left_out = 0  # items that no group can hold: too long a key, or not of the schema's types
        self.decoder = layout.decoder(self.recipe.source.name, self.recipe.fields)
        self._source = layout.table(self.recipe.source.name)
        self._counted = layout.catalog.entities[name].counted
        if self._counted:
            self.recipe = replace(self.recipe, has_ranks=not self._counted.entity.append_only)
            self._as_counted = Mirror(layout.catalog.entities[self.recipe.source.name], self._counted)
        self._latest: dict[tuple[Any, ...], dict[str, Contribution]] = {}

    def item_of(self, partition_key: str, sort_key: str) -> str | None:
        """None for an item of another entity, or a copy that is not where readers look for it."""
        path = self._source
        if not is_home(path, partition_key, sort_key):
            return None
        if self._counted:
            if (counted := self._as_counted.address(Address(0, partition_key, sort_key))) is None:
                key = self.layout.encoder(self.recipe.source.name).key_of(partition_key, sort_key)
                return short_hash(
                    repr([key[name] for name in sorted(key) if not self.recipe.source.fields[name].source])
                )
            path, partition_key, sort_key = self._counted.table, counted.partition_key, counted.sort_key
        return short_hash(path.partition_in(partition_key) + sort_key)

    def hint(self, image: bytes) -> None:
        """Has the item's part in this image's group looked at."""
        source = self.layout.schema.entities[self.recipe.source.name]
        if (membership := self.membership_of(self.decoder.item(image))) is None:
            return
        with suppress(Invalid, Unreadable):  # no item of this entity has such a key
            decoder = self.layout.decoder(source.name, tuple(sorted(with_sources(source, source.key))))
            key = check_record(source, decoder.record(decoder.item(image)), source.key)
            address = self.layout.encoder(source.name).address(key)
            item = self.item_of(address.partition_key, address.sort_key)
            assert item
            self.recipe = replace(self.recipe, hinted=True)
            changes = self._latest.setdefault(membership.group, {})
            changes[item] = Contribution(item, BACKFILLED, None, address)

    def looked_at(self, group: Group, hint: Contribution, stored: Any) -> Contribution | None:
        """A hint with its item's values of the moment. None if the item has only expired, and so still counts."""
        item = stored and self.decoder.item(stored)
        gone = not item or (item.expiry.value == TOMBSTONE and not stamps.is_delete(item.stamp.value or ""))
        if gone and self.recipe.source.append_only:
            return None
        membership = self.membership_of(item)
        if membership and membership.group == tuple(group.key.values()):
            return replace(hint, values=membership.values)
        return hint

    def membership_of(self, item: Any) -> Membership | None:
        if not item or item.expiry.value == TOMBSTONE:
            return None
        record, unreadable = self.decoder.partial_record(item)
        try:
            if unreadable:
                raise ValueError
            group = self.recipe.group_of(record)
            return None if group is None else Membership(group, self.recipe.values_of(record))
        except ValueError:
            self.left_out += 1
            return None

    def add(self, item: str, position: Position, old: Membership | None, new: Membership | None) -> None:
        if old == new:
            return
        if old and not (new and new.group == old.group):
            self._keep(old.group, Contribution(item, position, None))
        if new:
            self._keep(new.group, Contribution(item, position, new.values))

    def take(self) -> list[Group]:
        encoder, groups = self.layout.encoder(self.recipe.rollup.name), []
        while self._latest:
            values, changes = self._latest.popitem()
            key = dict(zip(self.recipe.rollup.key, values, strict=True))
            try:
                groups.append(Group(key, encoder.address(key), list(changes.values())))
            except Invalid:
                self.left_out += len(changes)
        return groups

    def _keep(self, group: tuple[Any, ...], change: Contribution) -> None:
        changes = self._latest.setdefault(group, {})
        last = changes.get(change.item)
        if position := change.position.following(last.position if last else None):
            changes[change.item] = replace(change, position=position)


def short_hash(text: str) -> str:
    return urlsafe_b64encode(key_digest(text))[:22].decode()
