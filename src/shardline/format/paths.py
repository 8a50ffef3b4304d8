"""Access paths as the catalog holds them. A storage format is a way of choosing these values, and nothing more."""

import re
from collections.abc import Callable, Iterable
from hashlib import blake2b
from secrets import token_hex
from string import ascii_letters, digits
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shardline.cached import cached_property
from shardline.format.keys import BOTTOM, END, PACKED_DATE, TOP
from shardline.schema.model import Field, sort_names
from shardline.schema.types import DATE, FieldType

TABLE = "_table"  # the name of an entity's own path. No index's name starts so
_SHARD_DIGITS = digits + ascii_letters
_SHARD_MARKS = ("", "-", ".", ":", "=")  # before the digit, for each further round of them
_SPLIT = "!"  # around the name of a split, where a shard would start
# The catalog numbers the placements that moves make. No value in a key holds a bare "!".
_NUMBERS = re.compile(r"^([0-9]+)\."), re.compile(rf"{_SPLIT}([0-9]+)\.[0-9a-f]+{_SPLIT}")

Prefixes = tuple[str, str]  # how the partition keys and the sort keys of some items start


class Split(Struct, frozen=True, omit_defaults=True):
    """The sort keys of one partition from `start` up to the next split's."""

    start: str  # never a key itself
    placement: "Placement | None" = None  # None where they are placed as any other partition's
    name: str = ""


class Placement(Struct, frozen=True, omit_defaults=True, dict=True):
    """How the partitions of a path are spread over partition keys and tables."""

    prefix: str  # of all its partition keys, and of no other placement's under the same attribute
    generation: int = 0  # rises when the path is built anew, which leaves the old entries behind
    shards: int = 1
    tables: int = 1
    compact: bool = False  # a shard takes one character or two, and the last value has no END
    fixed: bool = False  # its shards never rise in place, so a lone one takes no character
    written: int = 0  # of a global index that has just gained shards: how many writers may use as yet
    splits: dict[str, tuple[Split, ...]] = {}  # by `partition_hash`, in order

    @property
    def used(self) -> int:
        return self.written or self.shards

    def grown(self) -> "Placement":
        """With all its shards in use."""
        return replace(self, written=0).with_each_split(Placement.grown)

    def with_each_split(self, change: Callable[["Placement"], "Placement"]) -> "Placement":
        splits = {
            name: tuple(replace(one, placement=one.placement and change(one.placement)) for one in some)
            for name, some in self.splits.items()
        }
        return replace(self, splits=splits)

    def at(self, partition: str, sort_key: str) -> "Placement":
        """That of one key."""
        spans = self.spans(partition)
        return next((placement for placement, (_, end) in spans if sort_key < end), spans[-1][0])

    def spans(self, partition: str) -> list[tuple["Placement", tuple[str, str]]]:
        """Those of one partition, each with the bounds of its sort keys."""
        splits = (self.splits and self.splits.get(partition_hash(partition))) or (Split(BOTTOM),)
        ends = [*(one.start for one in splits[1:]), TOP]
        return [(one.placement or self, (one.start, end)) for one, end in zip(splits, ends, strict=True)]

    def with_split(self, partition: str, span: tuple[str, str], shards: int | None, name: str) -> "Placement":
        """With a span of one partition on shards of its own, or for None back among the others."""
        hashed, (low, high) = partition_hash(partition), span
        old = self.splits.get(hashed, (Split(BOTTOM),))
        own = shards and self._of_split(name, shards)
        rest = [replace([one for one in old if one.start <= high][-1], start=high)] if high != TOP else []
        new = (
            *(one for one in old if one.start < low),
            Split(low, own or None, name),
            *rest,
            *(one for one in old if one.start > high),
        )
        splits = {key: some for key, some in self.splits.items() if key != hashed}
        return replace(self, splits=splits | ({hashed: new} if any(one.placement for one in new) else {}))

    def with_splits_of(self, earlier: "Placement", most: int) -> "Placement":
        """With the partitions that were split there, each as a whole, on as many shards as any of it had."""
        splits: dict[str, tuple[Split, ...]] = {}
        for hashed, some in earlier.splits.items():
            had, name = max((one.placement.shards, one.name) for one in some if one.placement)
            if (shards := min(had, most)) > self.shards:
                # An index's split has no name, and shares the keys of its first shards.
                own = self._of_split(name, shards) if name else replace(self, shards=shards)
                splits[hashed] = (Split(BOTTOM, own, name),)
        return replace(self, splits=splits)

    def _of_split(self, name: str, shards: int) -> "Placement":
        return Placement(f"{self.prefix}{_SPLIT}{name}{_SPLIT}", 0, shards, self.tables, self.compact)

    def holds(self, partition_key: str) -> bool:
        """Whether it is one of its own, and not of one of its splits."""
        return partition_key.startswith(self.prefix) and not partition_key.startswith(
            _SPLIT, len(self.prefix)
        )

    @cached_property
    def shard_prefixes(self) -> tuple[str, ...]:
        """None is the start of another. Unless it is `fixed`, none changes with the number of shards."""
        if self.fixed and self.shards == 1:
            return (self.prefix,)
        if not self.compact:
            return tuple(f"{self.prefix}{shard}{END}" for shard in range(self.shards))
        places = (divmod(shard, len(_SHARD_DIGITS)) for shard in range(self.shards))
        return tuple(self.prefix + _SHARD_MARKS[mark] + _SHARD_DIGITS[digit] for mark, digit in places)

    def partition_key(self, shard: int, partition: str) -> str:
        return self.shard_prefixes[shard] + (partition[:-1] if self.compact else partition)

    def partition_keys(self, shards: Iterable[int], partitions: Iterable[str]) -> list[str]:
        """Pair by pair. A partition is the text of its values."""
        prefixes, end = self.shard_prefixes, -1 if self.compact else None
        return [prefixes[shard] + text[:end] for shard, text in zip(shards, partitions, strict=False)]

    def partition_in(self, partition_key: str) -> str:
        """The inverse of `partition_keys`, where the partition has a field."""
        rest = partition_key[len(self.prefix) :]
        if rest.startswith(_SPLIT):
            rest = rest.split(_SPLIT, 2)[2]
        elif self.fixed and self.shards == 1:
            return rest + END
        return rest[1 + (rest[:1] in _SHARD_MARKS) :] + END if self.compact else rest.partition(END)[2]


class AccessPath(Struct, frozen=True, omit_defaults=True):
    """The table or one index, as one entity sees it."""

    name: str
    kind: Literal["table", "local", "global"]
    partition: tuple[str, ...]
    sort: tuple[str, ...]
    partition_attribute: str
    sort_attribute: str
    sort_prefix: str  # may be empty on a global index
    placement: Placement  # a local index has its table's
    # What ends an index's sort key, and makes its order total: a hash of the item's key, or the fields in `ties`.
    tie_break: Literal["hash", "key"] | None = None
    ties: tuple[str, ...] = ()  # the entity's key fields that are not among the index's
    descending: tuple[str, ...] = ()  # of `sort` and `ties`
    packed_dates: bool = False  # in the keys that an index adds
    held: tuple[str, ...] | None = None  # None for every field
    ready: bool = True  # False while readers must avoid it
    reordered: int = 0  # rises when a move gives it another order

    @property
    def index(self) -> str | None:
        return None if self.kind == "table" else self.name

    @property
    def label(self) -> str:
        """Tells it from an earlier path of the same name, which may have had another order."""
        generation = self.placement.generation
        return self.name + f".{generation}" * bool(generation) + f"/{self.reordered}" * bool(self.reordered)

    @property
    def prefixes(self) -> Prefixes:
        return self.placement.prefix, self.sort_prefix

    def partition_in(self, partition_key: str) -> str:
        """The text of its values."""
        return self.placement.partition_in(partition_key) if self.partition else ""

    @property
    def is_global(self) -> bool:
        return self.kind == "global"

    @property
    def key_attributes(self) -> tuple[str, ...]:
        """Those that an index adds to an item."""
        return (self.sort_attribute, self.partition_attribute)[: 1 + self.is_global]

    @property
    def fan_out(self) -> int:
        return self.placement.shards * (self.placement.tables if self.is_global else 1)

    def key_type(self, field: Field) -> FieldType:
        as_table = field.name in self.partition and not self.is_global
        return PACKED_DATE if field.type is DATE and self.packed_dates and not as_table else field.type

    def holds(self, fields: Iterable[str]) -> bool:
        return self.held is None or set(fields) <= set(self.held)

    def __str__(self) -> str:
        kind = f"{self.kind} index {self.name}" if self.index else "table"
        partition = ", ".join(self.partition) or "everything"
        sort = ", ".join(sort_names(self.sort, self.descending))
        return f"{kind}: by {partition}" + (f", sorted by {sort}" if sort else "")


def split_name(version: int) -> str:
    """For a split that follows this version of the catalog."""
    return f"{version}.{token_hex(4)}"


def placement_rank(partition_key: str) -> tuple[int, int]:
    """Of a table's partition key. A placement or a split that was made later has the greater."""
    placement, split = (
        int(found[1]) if (found := pattern.search(partition_key)) else 0 for pattern in _NUMBERS
    )
    return placement, split


def partition_hash(partition: str) -> str:
    """What stands for a partition in the catalog, in logs and in `status`, since its values may be personal."""
    return blake2b(partition.encode(), digest_size=8).hexdigest()
