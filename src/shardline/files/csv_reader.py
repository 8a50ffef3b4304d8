"""Reads CSV and TSV with the csv module. A row that does not fit the header is rejected, never shifted."""

import csv
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, dropwhile
from operator import is_not, itemgetter
from typing import Any

from shardline.cached import cached_property
from shardline.errors import Invalid
from shardline.files.blocks import BLOCK_ROWS, Block, Reject
from shardline.files.csv_dialect import (
    APOSTROPHE_REMOVED,
    Dialect,
    find_dialect,
    in_quotes,
    needs_quotes,
    without_apostrophe,
)
from shardline.files.dynamodb_json import untagged_cell
from shardline.files.headers import folded, match_columns, stand_in_name
from shardline.files.options import NULL_CELL, ReadOptions
from shardline.files.text import MAX_ROW_CHARS, Passage, whole_lines

_MAX_REREAD_CHARS = 16 * MAX_ROW_CHARS  # after quotes that never close
_UNFINISHED = "unexpected end of data"
_QUOTE_FIX = "a quote is not closed, or text follows it. If quotes are plain text here, add --no-quotes"
_STRAY_FIX = "a quote joins lines that look like rows. If it is plain text, add --no-quotes; if not, --quotes"
_BACKSLASH_FIX = 'a quote is written \\", as Spark does. Add --backslashes'
_JOINED_ROWS: list[str] = []  # in place of the cells of such a row

CsvRow = tuple[int, str, list[str] | None]  # its line, its text, and its cells unless its quotes are broken


class CsvHeader:
    """What a file's first row and the options say about all of its rows."""

    def __init__(self, file: str, dialect: Dialect, rows: list[CsvRow], options: ReadOptions) -> None:
        line, text, cells = rows[0]
        if not cells and not options.columns:
            raise Invalid(f"line {line:,}: {_QUOTE_FIX if cells is None else _STRAY_FIX}")
        self.file, self.dialect, self.options = file, dialect, options
        cells = cells or []
        quoted = dialect.quoted(text, cells)
        header = [
            without_apostrophe(cell if kept else cell.strip())
            for cell, kept in zip(cells, quoted, strict=True)
        ]
        self.names = list(options.columns) or header
        # R leaves its row names out of the header. Where it quotes, no stray separator can be the cause.
        below = [(row[1], row[2]) for row in rows[1:] if row[2]]
        self._lacks_a_name = {len(row) - 1 for _, row in below} == {len(self.names)} and any(
            row[-1].strip() for _, row in below
        )
        is_quoted = all(quoted) and all(text.startswith('"') for text, _ in below)
        if self._lacks_a_name and is_quoted and header[1:] and not (options.columns or options.rest_into):
            self.names = header = ["", *header]
            self._lacks_a_name = False
        given = list(map(folded, self.names))
        self.first_is_header = bool(header) and list(map(folded, header)) in (given, given[1:])
        self.line = line if self.first_is_header else 0
        # Some programs quote everything, and then "" is just a blank.
        self.quotes_mark_text = not (all(quoted) and _quotes_needlessly(dialect, rows))
        self._named = max((n for n, name in enumerate(self.names, 1) if name), default=0)
        if options.columns:
            self._named = len(self.names)
        else:
            self.names = [name or stand_in_name(n) * (n < self._named) for n, name in enumerate(header)]
        self._own_cells = cells if self.first_is_header and len(header) > 1 else None
        # DynamoDB's console quotes everything, leaves type tags in lists and maps, and writes null.
        self.may_hold_tags = options.format == "dynamodb" or not (options.format or self.quotes_mark_text)
        self.is_console = options.format == "dynamodb" or (
            self.may_hold_tags and any(untagged_cell(cell) != cell for row in rows for cell in row[2] or ())
        )
        self._rest = None
        if options.rest_into:
            if not (found := match_columns(self.names, [options.rest_into])):
                raise Invalid(f"--rest-into: there is no column {options.rest_into!r}")
            self._rest = found[options.rest_into][0]

    def nulls_of(self, column: int) -> set[str]:
        usual = [] if self.options.verbatim else ["null" if self.is_console else NULL_CELL]
        return {"", *(self.options.nulls_of(self.names[column]) or usual)}

    def block(self, rows: list[CsvRow]) -> "CsvBlock":
        return CsvBlock(self, rows, []) if self._all_fit(rows) else CsvBlock(self, *self._sorted_out(rows))

    def _all_fit(self, rows: list[CsvRow]) -> bool:
        """The usual case, at the speed of C."""
        cells = list(map(itemgetter(2), rows))
        return (
            all(cells)
            and set(map(len, cells)) == {len(self.names)} == {self._named}
            and all(map(str.strip, map(itemgetter(0), cells)))
            and self._own_cells not in cells
        )

    def _sorted_out(self, rows: list[CsvRow]) -> tuple[list[CsvRow], list[Reject]]:
        good: list[CsvRow] = []
        broken: list[Reject] = []
        for line, text, cells in rows:
            if (cells and cells[0].strip()) or not self.dialect.is_empty(text, self.quotes_mark_text):
                try:
                    good.append((line, text, self._fitted(text, cells)))
                except ValueError as error:
                    is_escaped = '\\"' in text and self.dialect.quotes and not self.options.backslashes
                    cause = _BACKSLASH_FIX if is_escaped else str(error)
                    broken.append(Reject(self.file, line, cause, text.rstrip("\r\n")))
        return good, broken

    def _fitted(self, text: str, cells: list[str] | None) -> list[str]:
        width, rest, delimiter = len(self.names), self._rest, self.dialect.delimiter
        if cells is _JOINED_ROWS:
            raise ValueError(_STRAY_FIX)
        if cells and cells == self._own_cells:
            raise ValueError("the row repeats the header")
        if cells is None:
            if rest is None:
                raise ValueError(_QUOTE_FIX)
            cells = text.rstrip("\r\n").split(delimiter)  # such files quote nothing
            end = len(cells) - (width - rest - 1)
            if len(cells) > width:
                cells[rest:end] = [delimiter.join(cells[rest:end])]
        elif rest is not None and (extra := len(cells) - width) > 0:
            spans = list(self.dialect.spans(text, cells))
            cells[rest : rest + extra + 1] = [text[spans[rest][0] : spans[rest + extra][1]]]
        if len(cells) == width == self._named:
            return cells
        least = 0 if self.options.short_rows else self._named
        if least <= len(cells) <= width and not "".join(cells[self._named :]).strip():
            return cells + [""] * (width - len(cells))
        cause = f"the row has {len(cells):,} cells in place of {self._named:,}"
        if self._lacks_a_name and width > 1:
            names = shlex.quote(",".join([stand_in_name(0), *self.names]))
            cause += f", like every row. If the first is a row's name, as R writes, add --columns {names}"
        if len(cells) > self._named:
            cause += f". If one holds unquoted {delimiter!r}, name it with --rest-into"
        else:
            cause += ". If the last cells are left out, add --short-rows"
        raise ValueError(cause)


class CsvBlock(Block):
    cells = True

    def __init__(self, header: CsvHeader, rows: list[CsvRow], broken: list[Reject]) -> None:
        self.favours_decimal_comma = header.dialect.delimiter == ";"
        self._header, self.may_hold_tags, self.header_line = header, header.may_hold_tags, header.line
        self._texts: Sequence[str]
        self._rows: Sequence[Any]
        lines, self._texts, self._rows = zip(*rows, strict=True) if rows else ((), (), ())
        super().__init__(header.file, header.names, lines, broken, sum(map(len, self._texts)))

    def values(self, column: int, is_text: bool) -> Sequence[Any]:
        if not self._rows:
            return []
        cells, nothing = self._columns[column], self._header.nulls_of(column)
        verbatim = is_text and self._header.options.verbatim
        values: list[Any] = list(cells if verbatim else map(str.strip, cells))
        apostrophes = is_text and not verbatim and "\n'" in "\n" + "\n".join(values)
        if not nothing.isdisjoint(values):
            values = [None if value in nothing else value for value in values]
        if not is_text:
            return values
        name, trimmed, nulls = self.names[column], set(self._padded.get(column, ())), Counter[str]()
        for position in list(compress(count(), map(is_not, values, cells))):
            if self._is_literal(position, column, nothing):
                values[position] = cells[position]
            elif values[position] is None and (text := cells[position].strip()):
                nulls[text] += 1
            elif cells[position]:
                trimmed.add(position)
        self.note_nulls(name, nulls)
        self.altered[f"{name}: outer spaces removed. --verbatim keeps them"] += len(trimmed)
        if apostrophes:
            typed, values = values, [value and without_apostrophe(value) for value in values]
            self.altered[f"{name}: {APOSTROPHE_REMOVED}"] += sum(map(is_not, values, typed))
        return values

    def original(self, position: int) -> str:
        return self._texts[position].rstrip("\r\n")

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*self._rows, strict=True))

    @cached_property
    def _padded(self) -> dict[int, list[int]]:
        """By column, the rows in which csv passed over spaces before an unquoted cell."""
        dialect, padded = self._header.dialect, dict[int, list[int]]()
        gap, whole = dialect.delimiter + " ", "".join(self._texts)
        inside = sum("\n".join(cells).count(gap) for cells in self._columns) if gap in whole else 0
        if not dialect.trims or (whole.count(gap) == inside and " " not in map(itemgetter(0), self._texts)):
            return padded
        for position, text in enumerate(self._texts):
            if text[0] == " " or gap in text:
                for column, (start, _, quoted) in enumerate(dialect.spans(text, self._rows[position])):
                    if not quoted and text[start - 1 : start] == " ":
                        padded.setdefault(column, []).append(position)
        return padded

    def _is_literal(self, position: int, column: int, nothing: set[str]) -> bool:
        """Quotes keep outer spaces, and make text of "" and "NULL"."""
        header, text, cells = self._header, self._texts[position], self._rows[position]
        cell = cells[column]
        if (cell in nothing and not header.quotes_mark_text) or in_quotes(cell) not in text:
            return False
        return header.dialect.quoted(text, cells[: column + 1])[-1]


def csv_blocks(file: str, passages: Iterator[Passage], options: ReadOptions, is_tsv: bool) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARS))
    passages = whole_lines(passages)
    if (first := next((passage for passage in passages if passage.text.strip()), None)) is None:
        return
    dialect, first = find_dialect(first, options, is_tsv)
    header, passages = None, chain([first], passages)
    for rows in _csv_rows(
        dialect.without_backslashes(passages) if options.backslashes else passages, dialect
    ):
        if header is None:
            if not (rows := list(dropwhile(lambda row: dialect.is_empty(row[1]), rows))):
                continue
            header = CsvHeader(file, dialect, rows, options)
            rows = rows[header.first_is_header :]
        yield header.block(rows)


def _quotes_needlessly(dialect: Dialect, rows: list[CsvRow]) -> bool:
    return any(
        quoted and not needs_quotes(cell)
        for _, text, cells in rows
        if cells
        for cell, quoted in zip(cells, dialect.quoted(text, cells), strict=True)
    )


def _csv_rows(passages: Iterator[Passage], dialect: Dialect) -> Iterator[list[CsvRow]]:
    """A broken quote costs its own line: reading goes on from the next."""
    lines: list[str] = []  # of a row that goes on in the next passage
    first, reread = 1, 0
    for passage in chain(passages, [None]):
        if passage:
            first, lines = passage.line - len(lines), lines + passage.lines()
        rows: list[CsvRow] = []
        start = 0
        with suppress(csv.Error):  # the usual case, a row a line, at the speed of C
            if len(parsed := list(dialect.reader(lines))) == len(lines):
                rows, start = list(zip(count(first), lines, parsed)), len(lines)
        while start < len(lines):
            offset = start
            reader = dialect.reader(map(lines.__getitem__, range(start, len(lines))))
            try:
                for cells in reader:
                    end = offset + reader.line_num
                    if end > start + 1 and dialect.joins_rows(lines[start:end]):
                        cells = _JOINED_ROWS
                    rows.append((first + start, "".join(lines[start:end]), cells))
                    start = end
            except csv.Error as error:
                swallowed = sum(map(len, lines[start + 1 : offset + reader.line_num]))
                if passage and _UNFINISHED in str(error) and swallowed <= MAX_ROW_CHARS:
                    break
                if (reread := reread + swallowed) > _MAX_REREAD_CHARS:
                    raise Invalid(f"line {first + start:,}, like others before it: {_QUOTE_FIX}") from None
                rows.append((first + start, lines[start], None))
                start += 1
        first, lines = first + start, lines[start:]
        for at in range(0, len(rows), BLOCK_ROWS):
            yield rows[at : at + BLOCK_ROWS]
