"""Opens a file, an S3 object or stdin, gzipped or not, and hands it to the reader of its format."""

import codecs
import hashlib
import io
import re
import shutil
import sys
import tempfile
import weakref
from base64 import b64encode
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import copy
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from isal import igzip, isal_zlib

from shardline.cached import cached_property
from shardline.errors import Invalid
from shardline.files.blocks import Block, Reject
from shardline.files.csv_reader import csv_blocks
from shardline.files.headers import is_among
from shardline.files.json_reader import json_blocks, json_rows
from shardline.files.options import STDIO, Format, ReadOptions
from shardline.files.parquet_reader import parquet_blocks
from shardline.files.s3 import S3_SCHEME, head_of, open_object
from shardline.files.text import text_passages

_GzipError: Any = isal_zlib.error
_ENDINGS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".geojson": "json",
    ".parquet": "parquet",
}
_UNREAD_FORMATS = {
    rb"PK\x03\x04": "is a zip archive or a workbook. Unpack it, or save the sheet as CSV.",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV.",
    rb"BZh[1-9]": "is packed with bzip2, and only gzip is read. Unpack it with bunzip2.",
    rb"\xfd7zX": "is packed with xz, and only gzip is read. Unpack it with unxz.",
    rb"\x28\xb5\x2f\xfd": "is packed with Zstandard, and only gzip is read. Unpack it with unzstd.",
    rb"7z\xbc\xaf": "is a 7-Zip archive. Unpack it.",
}
_NUL_IN_FIRST_LINE = re.compile(r"[^\r\n\0]*+[\r\n]?\0").match
_FOLDER_COLUMN = re.compile(r"(?:^|/)([^/=]+)=([^/]*)(?=/)").findall
_FOLDER_NULLS = ("", "__HIVE_DEFAULT_PARTITION__")


def format_of(path: str) -> Format | None:
    return _ENDINGS.get(Path(path.lower().removesuffix(".gz")).suffix)


def is_pipe(path: str) -> bool:
    """Or a device: it can be read only once, and what is written to it cannot be taken back."""
    return path == STDIO or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def blamed(file: str) -> Iterator[None]:
    """Names the file in errors."""
    try:
        yield
    except Invalid as error:
        raise error.within(file) from None
    except (OSError, EOFError, _GzipError) as error:
        raise Invalid(f"{file}: {getattr(error, 'strerror', None) or error}") from None


class Source:
    def __init__(self, path: str | Path, options: ReadOptions, size: int = 0) -> None:
        self.path, self.options = str(path), options
        self.name = "stdin" if self.path == STDIO else self.path
        self.is_local_file = self.path != STDIO and Path(path).is_file()
        self.is_pipe = is_pipe(self.path)
        self.size = Path(path).stat().st_size if self.is_local_file else size
        self.absolute_path = str(Path(path).resolve()) if self.is_local_file else self.path
        self.bytes_read = 0
        self.has_rows_under_key = False  # known once a reading has begun
        self._location = self.path  # or that of its copy
        self._folder_values = {
            unquote(name): None if text in _FOLDER_NULLS else unquote(text)
            for name, text in _FOLDER_COLUMN(self.path)
        }

    def open(self) -> AbstractContextManager[Any]:
        if self._location == STDIO:
            return nullcontext(sys.stdin.buffer)
        is_remote = self._location.startswith(S3_SCHEME)
        return open_object(self._location) if is_remote else Path(self._location).open("rb")

    def read_with(self, options: ReadOptions) -> "Source | None":
        """For a second reading beside this one's, if it can have one."""
        other = copy(self)
        other.options = options
        return other

    def copy_pipe(self) -> None:
        """To the temporary disk, after which it reads as a file does."""
        with blamed(self.name), self.open() as stream:
            kept = _copy_of(stream)
        weakref.finalize(self, kept.close)
        self._location, self.is_pipe = kept.name, False

    @cached_property
    def checksum(self) -> str:
        return self.read_checksum()

    def read_checksum(self) -> str:
        """As an export's manifest has it: an object's ETag, or a file's MD5. A pipe has none."""
        if self.is_pipe:
            return ""
        if self.path.startswith(S3_SCHEME):
            return str(head_of(self.path)["ETag"]).strip('"')
        with self.open() as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
        return b64encode(digest.digest()).decode()

    def blocks(self) -> Generator[Block, None, None]:
        with blamed(self.name), ExitStack() as stack:
            raw = stack.enter_context(self.open())
            raw = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            zipped = raw.peek(2).startswith(b"\x1f\x8b")
            stream = stack.enter_context(igzip.open(raw)) if zipped else raw  # type: ignore[no-untyped-call]
            start = stream.peek(4)[:4]
            kind = self.options.format or format_of(self.path) or ("parquet" if start == b"PAR1" else None)
            if kind == "parquet" and (zipped or not self.is_local_file):  # its index is at its end
                stream = stack.enter_context(_copy_of(stream))
            for block in self._read(stream, start, kind):
                self.bytes_read = 0 if self.is_pipe else raw.tell()
                yield block

    def count_rows(self) -> int:
        return sum(len(block.lines) + len(block.broken) for block in self.blocks())

    def place_of(self, reject: Reject) -> str:
        """Where a person finds the row."""
        return f"line {reject.line:,}"

    def begin_last_reading(self) -> None:
        self.bytes_read = 0

    def columns(self, block: Block) -> list[str]:
        """The block's own, and then those that folders such as region=eu give."""
        return [*block.names, *(name for name in self._folder_values if not is_among(name, block.names))]

    def values(self, block: Block, column: int, is_text: bool) -> Sequence[Any]:
        if column >= len(block.names):
            return [self._folder_values[self.columns(block)[column]]] * len(block.lines)
        values, name = block.values(column, is_text), block.names[column]
        if block.cells or not (nulls := self.options.nulls_of(name)):
            return values
        if is_text:
            block.note_nulls(name, {text: values.count(text) for text in nulls})
        return [None if _as_null_text(value) in nulls else value for value in values]

    def _read(self, stream: IO[bytes], start: bytes, kind: Format | None) -> Iterator[Block]:
        options = self.options
        for signature, cause in _UNREAD_FORMATS.items():
            if re.match(signature, start):
                raise Invalid(cause)
        if kind == "parquet":
            _refuse_csv_options("Parquet", options)
            return parquet_blocks(self.name, stream)
        if start.startswith(codecs.BOM_UTF8) and "utf-8" not in codecs.lookup(options.encoding).name:
            raise Invalid(f"starts with UTF-8's byte-order mark. Leave out --encoding {options.encoding}.")
        passages = text_passages(stream, options)
        if (first := next(passages, None)) is None:
            if kind in ("csv", "tsv") and not options.columns:
                raise Invalid("is empty, without even a header")
            return iter(())
        if _NUL_IN_FIRST_LINE(first.text):
            order = "be" if start.startswith((b"\0", b"\xfe")) else "le"
            raise Invalid(f"has zero bytes in its first line, as UTF-16 has. Add --encoding utf-16-{order}.")
        passages = chain([first], passages)
        starts_as_json = first.text.lstrip()[:1] in "{["
        if kind == "json" and not starts_as_json:
            raise Invalid("does not start with [ or {. Pass over lines above the JSON with --skip N.")
        if kind in ("csv", "tsv") or (kind in (None, "dynamodb") and not starts_as_json):
            return csv_blocks(self.name, passages, options, kind == "tsv")
        _refuse_csv_options("JSON", options)
        self.has_rows_under_key, rows = json_rows(passages, options, kind == "jsonl")
        return json_blocks(self.name, rows, options)


def _refuse_csv_options(kind: str, options: ReadOptions) -> None:
    if options.columns or options.rest_into or options.delimiter:
        raise Invalid(f"is {kind}, and --columns, --rest-into and --delimiter are for CSV. See --format.")


def _copy_of(stream: IO[bytes]) -> IO[bytes]:
    kept = tempfile.NamedTemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, kept)
    kept.seek(0)
    return kept


def _as_null_text(value: Any) -> str | None:
    return value if type(value) is str else "NaN" if type(value) is float and value != value else None
