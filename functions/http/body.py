"""A page as JSON, gzipped as it grows, so that its real size is known at every row."""

import struct
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from isal import isal_zlib

from shardline.format.decoder import Row
from shardline.read.ahead import WINDOW_ROWS
from shardline.schema.jsontext import to_json

MAX_UNPACKED_BYTES = 64 << 20
_FIRST_ROWS = 1000
WORTH_PACKING = 1024
GZIP_MAGIC = b"\x1f\x8b"  # which no JSON or HTML starts with
_GZIP_HEADER = GZIP_MAGIC + b"\x08\0\0\0\0\0\0\xff"


class JsonBody:
    """`{"items": [...]` or, given the `entities` of a collection, `{"items": {entity: [...]}`, then more keys."""

    def __init__(
        self, most_bytes: int, gzip: bool, entities: Sequence[str] | None = None, shards: int = 1
    ) -> None:
        # Each shard may answer with 1 MB. If that could overfill the body, first learn how large the rows are.
        self._first_guess = WINDOW_ROWS if shards << 20 <= most_bytes else _FIRST_ROWS
        self._most, self._entities = most_bytes, entities
        self._packer = isal_zlib.compressobj(1, wbits=-15) if gzip else None
        self._pieces: list[bytes] = []
        self._small = b""  # the text itself, while it is short
        self._size = self._unpacked = self._crc = self._rows = 0
        self._begun: list[str] = []
        self._write(b'{"items":[' if entities is None else b'{"items":{', force=True)

    @property
    def room(self) -> int:
        if not self._rows:
            return self._first_guess
        used = max(self._size / self._most, self._unpacked / MAX_UNPACKED_BYTES)
        return int(self._rows * (1 - used) / used) + 1

    def add(self, rows: list[Row]) -> int:
        """Rows are JSON texts; for a collection, (entity, text)."""
        start = self._rows
        groups = [("", rows)]
        if self._entities is not None:
            groups = [(name, [text for _, text in group]) for name, group in groupby(rows, itemgetter(0))]
        for name, group in groups:
            done, step = 0, len(group)
            while done < len(group):
                step = min(step, len(group) - done, self.room)
                if self._add(name, group[done : done + step]):
                    done += step
                elif not (step := step // 2):
                    return self._rows - start
        return self._rows - start

    def finish(self, **more: Any) -> bytes:
        closing = b"]"
        if self._entities is not None:
            empty = [to_json(name) + b":[]" for name in self._entities if name not in self._begun]
            closing = b",".join([b"]"] * bool(self._begun) + empty) + b"}"
        self._write(closing + b"," + to_json(more)[1:], force=True)
        if self._packer is None:
            return b"".join(self._pieces)
        if self._unpacked <= WORTH_PACKING:
            return self._small
        trailer = struct.pack("<II", self._crc, self._unpacked)
        return b"".join([_GZIP_HEADER, *self._pieces, self._packer.flush(), trailer])

    def _add(self, name: str, rows: list[bytes]) -> bool:
        lead = b"," * bool(self._rows)
        new_entity = self._entities is not None and name not in self._begun
        if new_entity:
            lead = b"]," * bool(self._begun) + to_json(name) + b":["
        if not self._write(b",".join([lead + rows[0], *rows[1:]])):
            return False
        self._begun += [name] * new_entity
        self._rows += len(rows)
        return True

    def _write(self, text: bytes, force: bool = False) -> bool:
        piece = text
        if self._packer:  # after a full flush nothing refers back, so a piece that doesn't fit can be dropped
            piece = self._packer.compress(text) + self._packer.flush(isal_zlib.Z_FULL_FLUSH)
        if not force and (
            self._size + len(piece) > self._most or self._unpacked + len(text) > MAX_UNPACKED_BYTES
        ):
            return False
        self._pieces.append(piece)
        self._size += len(piece)
        self._unpacked += len(text)
        if self._packer:
            self._crc = isal_zlib.crc32(text, self._crc)
            self._small = self._small + text if self._unpacked <= WORTH_PACKING else b""
        return True
