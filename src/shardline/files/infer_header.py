"""Tells whether the first row of a CSV file is its header, where no schema names the columns."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from string import digits

from shardline.errors import Invalid
from shardline.files.blocks import Block
from shardline.files.headers import words
from shardline.files.values import NULL_WORDS, looks_like_value
from shardline.schema.types import shown

_YEAR = re.compile(r"(19|20)[0-9]{2}").fullmatch
_REMARK = re.compile(r"#|//|--|```").match
_USUAL_NAME = re.compile(
    r"\w*name|(id|key|pk|sk|code|sku|no|number|col|column|field|value|label|title|text|word|tag|note|comment"
    r"|description|type|kind|category|group|class|status|role|user|customer|author|owner|first|last|email|phone"
    r"|url|address|city|state|country|region|place|location|company|department|team|item|product|brand|colou?r"
    r"|size|language|question|answer|source|target|from|to|nom|nome|nombre|naam)s?"
).fullmatch
_LEAST_SERIES = 3
_ROWS_TO_TELL = 200
_OR_HEADER = "or add --header if the first row is the only header"


def check_header(block: Block) -> None:
    """For a file's first block."""
    columns = [(name, block.values(n, False)) for n, name in enumerate(block.names) if name]
    filled = [(name, list(filter(None, cells))) for name, cells in columns]
    name_them = f"Name the columns with --columns, {_OR_HEADER}."
    has_usual_name = any(_is_usual_name(name) for name, _ in filled if not looks_like_value(name))
    may_hold_ids = not has_usual_name and not _is_series(columns)
    for number, (name, cells) in enumerate(filled):
        is_value = looks_like_value(name) and (not number or any(map(looks_like_value, cells)))
        # As in country,2019,2020.
        heads_a_year = (
            number and _YEAR(name) and _USUAL_NAME(filled[0][0].lower()) and not any(map(_YEAR, cells))
        )
        if name in cells or (is_value and not heads_a_year) or (may_hold_ids and _is_id_like(name, cells)):
            raise Invalid(f"its first row holds {shown(name)}, like the rows below. {name_them}")
    if len(filled) == 1 and _is_title(*filled[0]):
        cause = f"line {block.header_line:,}, {shown(filled[0][0])}, looks like a title or a comment"
        raise Invalid(f"{cause}. Pass over the lines above the header with --skip N, {_OR_HEADER}.")
    tops = [cells[0] for _, cells in columns if _are_values(cells[1:])]
    if len(tops) > 1 and any(map(_is_word, tops)) and not any(map(looks_like_value, filter(None, tops))):
        line = block.lines[0]
        raise Invalid(f"line {line:,} looks like units or a second header. Add --skip {line}. {name_them}")


def _is_title(name: str, cells: list[str]) -> bool:
    """Of a single column, where no count of cells tells."""
    top = cells[0] if cells else ""
    is_top_a_name = _USUAL_NAME(top.lower()) and not _is_usual_name(name)
    return bool(_REMARK(name) or is_top_a_name or (_is_word(top) and _are_values(cells[1:])))


def _are_values(cells: Sequence[str | None]) -> bool:
    return any(cells) and all(map(looks_like_value, filter(None, cells)))


def _is_word(cell: str | None) -> bool:
    return bool(cell and not looks_like_value(cell) and cell.lower() not in NULL_WORDS)


def _is_usual_name(name: str) -> bool:
    return len(name) == 1 or any(map(_USUAL_NAME, words(name)))


def _is_series(columns: Sequence[tuple[str, Sequence[str | None]]]) -> bool:
    """As in Q1,Q2,Q3. Were that a row, such as of seats, its stem would recur, or most rows would have one each."""
    numbered = {name: cells[:_ROWS_TO_TELL] for name, cells in columns if name[-1].isdigit()}
    if len(numbered) < _LEAST_SERIES:
        return False
    stem = next(iter(numbered)).rstrip(digits)
    rows = [{cell.rstrip(digits) for cell in row if cell} for row in zip(*numbered.values(), strict=True)]
    return (
        list(numbered) == [f"{stem}{number}" for number in range(1, len(numbered) + 1)]
        and not any(stem in stems for stems in rows)
        and 2 * sum(len(stems) > 1 for stems in rows) > len(rows)
    )


def _is_id_like(name: str, cells: list[str]) -> bool:
    """It has a digit, and the same runs of capitals, small letters and digits as a cell below it."""

    def shape(text: str) -> list[str]:
        return [kind for kind, _ in groupby(text, lambda c: unicodedata.category(c) if c.isalnum() else c)]

    return any(map(str.isdigit, name)) and shape(name) in map(shape, cells[:_ROWS_TO_TELL])
