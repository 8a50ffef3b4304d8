"""How a CSV file separates, quotes and escapes its cells."""

import csv
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from shardline.errors import Invalid
from shardline.files.options import NULL_CELL, ReadOptions
from shardline.files.text import Passage, line_ends

_DELIMITERS = ",;\t|"
_LINES_TO_TELL = 100
_HAS_SYNTAX = re.compile(rf'["{_DELIMITERS}\r\n]').search
_SEPARATOR_LINE = re.compile(r'\s*"?sep=([^"\r\n])"?[,; \t]*(?:\r\n?|\n)', re.IGNORECASE).match
_NAMES_BETWEEN_SPACES = re.compile(r'"[^"]+"( "[^"]+")+\s*').fullmatch  # as R's write.table has them
_ESCAPE = re.compile(r'\\(["\\])')
APOSTROPHE_REMOVED = "the ' that an export puts before text such as =1 or 007. If it is data, add --verbatim"
# Apostrophes before such text count as part of it, so that adding one can always be undone.
_AT_RISK = re.compile(
    r"'*(?:[\t\r\n]|\s*[-=+@－＝＋＠]|(?:0[0-9]{2,}|[0-9]{16,}|[0-9]+[eE][-+]?[0-9]+)\Z)"
).match


class Dialect:
    def __init__(self, delimiter: str, options: ReadOptions) -> None:
        self.delimiter, self.quotes = delimiter, options.quotes is not False
        self.trims = delimiter != " " and not options.verbatim
        self._doubts_quotes = options.quotes is None

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.trims, strict=strict
        )

    def without_backslashes(self, passages: Iterable[Passage]) -> Iterator[Passage]:
        """In the usual spelling. csv's escapechar would also drop those of unquoted cells, as in C:\\temp."""
        start = rf"(?<![^{re.escape(self.delimiter)}\r\n])"
        quoted_cell = re.compile(start + r'( *"(?:[^"\\]++|\\.|"")*+)("|\Z)', re.DOTALL)
        opened = ""  # the quote of a cell that goes on in the next passage
        for passage in passages:
            parts = quoted_cell.split(opened + passage.text)
            parts[1::3] = [_ESCAPE.sub(lambda found: found[1].replace('"', '""'), p) for p in parts[1::3]]
            yield Passage("".join(parts)[len(opened) :], passage.line)
            opened = '"' * (parts[-2:-1] == [""])

    def joins_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one row are alike as rows are: in their ends, cells, and places of numbers."""
        ending = lines[0][len(lines[0].rstrip("\r\n")) :]
        if not self._doubts_quotes or (lines[-1].endswith("\r\n") and ending != "\r\n"):
            return False
        rows = [line.split(self.delimiter) for line in lines if line.strip()]
        if len(rows[0]) < 2 or len(set(map(len, rows))) > 1:
            return False
        digits = [{cell.strip('" ')[:1].isdigit() for cell in column} for column in zip(*rows, strict=True)]
        return self.delimiter == "\t" or {True} in digits

    def spans(self, text: str, cells: Sequence[str]) -> Iterator[tuple[int, int, bool]]:
        """Where each cell starts and ends in its row's text, and whether it was quoted, which csv forgets."""
        at = 0
        for cell in cells:
            while self.trims and text.startswith(" ", at):
                at += 1
            quoted = self.quotes and text.startswith('"', at)
            end = at + len(cell) + (2 + cell.count('"') if quoted else 0)
            yield at, end, quoted
            at = end + 1

    def is_empty(self, text: str, quotes_mark_text: bool = False) -> bool:
        blanks = {"", '""'} if self.quotes and not quotes_mark_text else {""}
        return blanks.issuperset(map(str.strip, text.split(self.delimiter)))

    def quoted(self, text: str, cells: Sequence[str]) -> list[bool]:
        return [quoted for _, _, quoted in self.spans(text, cells)]


def needs_quotes(text: str) -> bool:
    """An export quotes such text, and no other."""
    return text in ("", NULL_CELL) or bool(_HAS_SYNTAX(text)) or text != text.strip()


def in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def with_apostrophe(text: str) -> str:
    """With the apostrophe that keeps it from becoming a formula or another number in a spreadsheet."""
    return "'" + text if _AT_RISK(text) else text


def without_apostrophe(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _AT_RISK(cell) else cell


def find_dialect(start: Passage, options: ReadOptions, is_tsv: bool) -> tuple[Dialect, Passage]:
    """From a file's first lines, which it gives back without Excel's `sep=` line."""
    if named := _SEPARATOR_LINE(start.text):
        rest = Passage(start.text[named.end() :], start.line + line_ends(named[0]))
        return Dialect(options.delimiter or named[1], options), rest
    lines = list(islice(filter(str.strip, start.lines()), _LINES_TO_TELL))
    delimiters = options.delimiter or ("\t" + _DELIMITERS.replace("\t", "") if is_tsv else _DELIMITERS)
    if not options.delimiter and lines and _NAMES_BETWEEN_SPACES(lines[0]):
        delimiters = " "
    samples = [_Sample(Dialect(delimiter, options), lines, options) for delimiter in delimiters]
    splitting = [sample for sample in samples if sample.width > 1] or samples[:1]
    if is_tsv and splitting[0] is samples[0]:
        return samples[0].dialect, start
    likely = [sample for sample in splitting if not sample.splits_quotes] or splitting
    if len(fitting := [sample for sample in likely if sample.fits]) > 1:
        marks = [sample.dialect.delimiter.replace("\t", "tab") for sample in fitting]
        flags = " or ".join(f"--delimiter {shlex.quote(mark)}" for mark in marks)
        raise Invalid(f"its rows split evenly at {' and at '.join(map(repr, marks))}. Add {flags}.")
    return max(fitting or likely, key=attrgetter("width")).dialect, start


class _Sample:
    """A file's first lines, as one dialect reads them."""

    def __init__(self, dialect: Dialect, lines: list[str], options: ReadOptions) -> None:
        self.dialect = dialect
        reader = dialect.reader(lines, strict=False)
        first = next(reader)
        quoted = dialect.quoted("".join(lines[: reader.line_num]), first)
        self.splits_quotes = dialect.quotes and any(
            '"' in cell and not is_quoted for cell, is_quoted in zip(first, quoted, strict=True)
        )
        expected = len(options.columns or first)
        self.width = min(len(first), expected)
        widths = [len(cells) for cells in chain([first] if options.columns else [], reader)]
        even = sum(width >= expected if options.rest_into else width == expected for width in widths)
        self.fits = 2 * even > len(widths)
