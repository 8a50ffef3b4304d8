"""A job's own items in table 0: how far each segment has come, and the stored items that hold it up."""

from collections.abc import Iterator
from secrets import token_hex
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shardline import names
from shardline.catalog.model import Catalog
from shardline.format.answers import StartKey
from shardline.format.router import Address, Place, address_in, key_digest
from shardline.format.system import json_value, json_value_in, system_item, values_in
from shardline.table.actions import Delete, Expectation, Put, unchanged
from shardline.table.queries import RangeQuery
from shardline.table.tables import Segment, Tables

PROGRESS_PREFIXES = ("~backfill#", "~")
_SEGMENT, _BLOCKER, _STARTED = "~segment#", "~misfit#", "~started"


class Checkpoint(Struct, frozen=True):
    start_key: StartKey | None = None
    items: int = 0
    done: bool = False
    trouble: str = ""  # why the latest turn stopped early
    stamp: str | None = None  # None until it is stored
    erased: int = 0  # of an erasure: items, or dead letters that lost records
    dropped: int = 0  # of an erasure: dead letters that went as a whole


class Blocker(Struct, frozen=True):
    """An item that keeps a job from ending until someone changes or deletes it."""

    address: Address
    key: str  # as a person would write it
    reason: str


class Progress:
    def __init__(self, tables: Tables, job: str, id: int) -> None:
        self._tables, self._partition = tables, f"{PROGRESS_PREFIXES[0]}{job}#{id}"

    def note_started(self) -> None:
        """All its tasks have been sent."""
        address = Address(0, self._partition, _STARTED)
        self._tables.write(Put(address, system_item(address, {})))

    def was_started(self) -> bool:
        return self._tables.get(Address(0, self._partition, _STARTED)) is not None

    def checkpoint(self, segment: Segment) -> Checkpoint:
        item = self._tables.get(self._segment_address(segment))
        return json_value_in(item, Checkpoint) if item else Checkpoint()

    def checkpoints(self) -> list[Checkpoint]:
        return [json_value_in(item, Checkpoint) for item in self._items(_SEGMENT)]

    def save(self, segment: Segment, checkpoint: Checkpoint) -> Checkpoint | None:
        """None if another worker has saved this segment since `checkpoint` was read."""
        saved = replace(checkpoint, stamp=token_hex(8))
        stored = self._put(self._segment_address(segment), saved, saved.stamp, unchanged(checkpoint.stamp))
        return saved if stored else None

    def blockers(self) -> Iterator[Blocker]:
        return (json_value_in(item, Blocker) for item in self._items(_BLOCKER))

    def add(self, blocker: Blocker) -> None:
        self._put(self._blocker_address(blocker), blocker)

    def drop(self, blocker: Blocker) -> None:
        self._tables.write(Delete(self._blocker_address(blocker)))

    def clear(self) -> None:
        for item in self._items("~"):
            self._tables.write(Delete(address_in(0, item)))

    def _items(self, prefix: str) -> Iterator[Any]:
        return RangeQuery(self._tables).items(Place(0, self._partition), prefix, 100)

    def _put(
        self, address: Address, value: Struct, stamp: str | None = None, expected: Expectation | None = None
    ) -> bool:
        item = system_item(address, json_value(value) | {names.STAMP: stamp})
        return self._tables.write(Put(address, item, expected)) is None

    def _segment_address(self, segment: Segment) -> Address:
        return Address(0, self._partition, f"{_SEGMENT}{segment.table}#{segment.number}")

    def _blocker_address(self, blocker: Blocker) -> Address:
        digest = key_digest(blocker.address.partition_key + blocker.address.sort_key)
        return Address(0, self._partition, _BLOCKER + digest.hex())


def is_outdated(tables: Tables, catalog: Catalog, item: Any) -> bool:
    """Whether one of these items is of a job that has ended, or lists an item that is gone."""
    address = address_in(0, item)
    name, _, id = address.partition_key.removeprefix(PROGRESS_PREFIXES[0]).rpartition("#")
    if name not in catalog.jobs or catalog.jobs[name].id != int(id):
        return int(id) <= catalog.version
    if not address.sort_key.startswith(_BLOCKER):
        return False
    listed = tables.get(json_value_in(item, Blocker).address)
    return listed is None or any(values_in(listed, names.ERASED, names.WITHDRAWN))
