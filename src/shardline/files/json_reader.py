"""Reads JSON: a row to a line, in which a malformed row costs only itself, or as a stream of values."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from shardline.errors import Invalid
from shardline.files.blocks import Block, Reject
from shardline.files.dynamodb_json import ExportedChange, looks_tagged, untagged_row
from shardline.files.json_cursor import JSON_STRING, JsonCursor
from shardline.files.json_records import outline_of, row_texts
from shardline.files.options import ReadOptions
from shardline.files.text import MAX_ROW_CHARS, PASSAGE_CHARS, Passage, whole_lines
from shardline.schema.jsontext import parse_json, to_json
from shardline.schema.types import shown

JsonRow = tuple[int, str, Any]  # its line, its text, and its value or why it has none

_ROWS_TO_TELL = 20  # whether it is DynamoDB JSON
_SPREAD_OUT = re.compile(r"\s*(\[|\{[ \t]*[\r\n])").match  # an array, or indented objects
_NOT_A_NUMBER = re.compile(rf"{JSON_STRING}?|(NaN|-?Infinity)", re.DOTALL)  # as Python writes them
_WELL_FORMED = re.compile("no field takes|nested too deeply|out of range").search  # of a row's fault


class JsonBlock(Block):
    has_header = False

    def __init__(self, file: str, rows: list[JsonRow]) -> None:
        broken = [
            Reject(file, line, _why_no_row(value), text)
            for line, text, value in rows
            if type(value) is not dict
        ]
        good = [row for row in rows if type(row[2]) is dict] if broken else rows
        self._texts: Sequence[str]
        self._records: Sequence[dict[str, Any]]
        lines, self._texts, self._records = zip(*good, strict=True) if good else ((), (), ())
        names = list(dict.fromkeys(chain.from_iterable(self._records)))
        super().__init__(file, names, lines, broken, sum(map(len, self._texts)))

    def values(self, column: int, is_text: bool) -> Sequence[Any]:
        return list(map(dict.get, self._records, repeat(self.names[column])))

    def original(self, position: int) -> str:
        return self._texts[position]


def json_blocks(file: str, batches: Iterable[list[JsonRow]], options: ReadOptions) -> Iterator[Block]:
    tagged = None if options.format is None else options.format == "dynamodb"
    for rows in map(_without_repeated_names, batches):
        if tagged is None and (first := [row[2] for row in rows[:_ROWS_TO_TELL] if type(row[2]) is dict]):
            tagged = any(map(looks_tagged, first))
        yield from _untagged_blocks(file, rows) if tagged else [JsonBlock(file, rows)]


def json_rows(
    passages: Iterator[Passage], options: ReadOptions, is_lines: bool
) -> tuple[bool, Iterable[list[JsonRow]]]:
    """Whether they are under a key, and the rows. `is_lines` says that its ending or the flag calls it JSON Lines."""
    if (first := next((passage for passage in passages if passage.text.strip()), None)) is None:
        return False, ()
    seen = [first]

    def start() -> Iterator[Passage]:
        yield first
        while len(seen) * PASSAGE_CHARS <= MAX_ROW_CHARS and (passage := next(passages, None)):
            seen.append(passage)
            yield passage

    outline = outline_of(JsonCursor(start(), first.line))
    given = options.records
    path = outline.path(not is_lines and not outline.next_line) if given is None else given.strip(".")
    if path or _SPREAD_OUT(first.text) or outline.lines > 1 or outline.next_line == 1:
        texts = row_texts(JsonCursor(chain(seen, passages), first.line), path, given is None)
        return bool(path), _in_batches(texts, options)
    return False, (_rows_of_lines(passage, options) for passage in whole_lines(chain(seen, passages)))


def _in_batches(texts: Iterable[tuple[int, str]], options: ReadOptions) -> Iterator[list[JsonRow]]:
    rows: list[JsonRow] = []
    size = 0
    try:
        for line, text in texts:
            rows.append((line, text, value := _parsed(text, options)))
            if isinstance(value, Invalid) and not _WELL_FORMED(str(value)):  # its end may be misjudged
                raise rows.pop()[2].within(f"line {line:,}")
            if (size := size + len(text)) > PASSAGE_CHARS:
                yield rows
                rows, size = [], 0
    except Invalid:
        yield rows
        raise
    yield rows


def _rows_of_lines(passage: Passage, options: ReadOptions) -> list[JsonRow]:
    rows: list[JsonRow] = []
    for line, text in enumerate(map(str.strip, passage.lines()), passage.line):
        try:
            if text:
                rows.append((line, text, parse_json(text)))
        except Invalid:
            try:  # there may be several on the line
                texts = row_texts(JsonCursor(iter([Passage(text, line)]), line), "", False)
                rows += list(chain.from_iterable(_in_batches(texts, options)))
            except Invalid:
                rows.append((line, text, _parsed(text, options)))
    return rows


def _parsed(text: str, options: ReadOptions) -> Any:
    """The value, or why there is none."""
    try:
        return parse_json(text)
    except Invalid as error:
        words = sorted(set(_NOT_A_NUMBER.findall(text)) - {""})
        try:
            value = parse_json(_NOT_A_NUMBER.sub(lambda found: "null" if found[1] else found[0], text))
        except Invalid:
            return error.with_traceback(None)
    flags = [f"--null{'=' if word[0] == '-' else ' '}{word}" for word in words if word not in options.nulls]
    fault = f"holds {' and '.join(words)}, which no field takes. If that means nothing, add {' '.join(flags)}"
    return Invalid(fault) if flags else value


def repeated_name(text: str | None) -> Invalid | None:
    """The fault, if an object in this JSON gives one name two values. A parser would keep only the last."""

    def check(members: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(members)
        for name, value in members if len(kept) < len(members) else ():
            if value != kept[name]:
                raise Invalid(f"an object has the name {shown(name)} twice, with different values")
        return kept

    try:
        json.loads(text or "", object_pairs_hook=check, parse_int=str.encode, parse_float=str.encode)
    except Invalid as fault:
        return fault.with_traceback(None)
    except (ValueError, RecursionError):
        pass  # the parser proper reports it
    return None


def _without_repeated_names(rows: list[JsonRow]) -> list[JsonRow]:
    text = "".join(row[1] for row in rows)
    with suppress(TypeError, RecursionError):  # the usual case: every member's colon is in the values too
        if "\\u003a" not in text.lower() and text.count(":") == to_json([row[2] for row in rows]).count(b":"):
            return rows
    return [(line, text, repeated_name(text) or value) for line, text, value in rows]


def _untagged_blocks(file: str, rows: list[JsonRow]) -> Iterator[Block]:
    rows = [(line, text, untagged_row(row) if type(row) is dict else row) for line, text, row in rows]
    if others := [row for row in rows if type(row[2]) is not ExportedChange]:
        yield JsonBlock(file, others)
    for deletes in (False, True):  # their times keep the order
        if some := [row for row in rows if type(row[2]) is ExportedChange and row[2].deletes == deletes]:
            block = JsonBlock(file, [(line, text, change.item) for line, text, change in some])
            block.deletes, block.table_key = deletes, tuple(some[0][2].key)
            block.versions = [(to_json(sorted(c.key.items())), c.written_at) for _, _, c in some]
            yield block


def _why_no_row(value: Any) -> str:
    return str(value) if isinstance(value, Invalid) else f"a row must be an object, not {shown(value)}"
