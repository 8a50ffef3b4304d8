"""Bytes to text, in passages of whole lines and of bounded size."""

import io
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from shardline.errors import Invalid, TooLarge
from shardline.files.options import ReadOptions

PASSAGE_CHARS = 128 << 10
MAX_ROW_CHARS = 4 << 20  # an item takes 400 KB, and escapes can make it six times as long


class Passage(Struct, frozen=True):
    text: str
    line: int  # of its start

    def lines(self) -> list[str]:
        """With their ends. Unlike `str.splitlines`, it breaks only where an editor does."""
        return io.StringIO(self.text, newline="").readlines()


def line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def text_passages(stream: IO[bytes], options: ReadOptions) -> Iterator[Passage]:
    """A passage ends inside a line only if that line is longer than PASSAGE_CHARS."""
    # Bad bytes are let through and found below, where their line is known.
    reader = io.TextIOWrapper(stream, options.encoding, "surrogateescape", newline="")
    line = 1
    try:
        while line <= options.skip and reader.readline(MAX_ROW_CHARS):
            line += 1
        mark = "\ufeff"
        while text := (reader.read(PASSAGE_CHARS) + reader.readline(PASSAGE_CHARS)).removeprefix(mark):
            if not text.isascii():
                text.encode()
            yield Passage(text, line)
            line, mark = line + line_ends(text), ""
    except UnicodeError as error:
        if isinstance(error, UnicodeEncodeError):
            line += line_ends(error.object[: error.start])
        fix = "Name its encoding with --encoding, such as cp1252, latin-1, utf-16 or utf-16-le"
        raise Invalid(f"line {line:,} is not {options.encoding} text. {fix}.") from None
    finally:
        if not stream.closed:
            reader.detach()  # or it would close the stream, which is the caller's


def whole_lines(passages: Iterator[Passage]) -> Iterator[Passage]:
    text, line = "", 0  # of a line that goes on in the next passage
    for passage in passages:
        text, line = text + passage.text, passage.line
        # A short passage is the last, and its rows are judged together whether or not a line end follows.
        is_last = len(passage.text) < PASSAGE_CHARS // 2 and len(text) <= MAX_ROW_CHARS
        if end := len(text) if is_last else max(text.rfind("\n"), text.rfind("\r")) + 1:
            yield Passage(text[:end], line)
            text, line = text[end:], line + (line_ends(text[:end]) if end < len(text) else 0)
        if len(text) > MAX_ROW_CHARS:
            raise too_long(line)
    if text:
        yield Passage(text, line)


def too_long(line: int) -> TooLarge:
    return TooLarge(f"the row at line {line:,} is over {MAX_ROW_CHARS >> 20} MB, and an item takes 400 KB")
