"""Brings a column's values to what their field takes, and names the flag that would where they don't fit."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from shardline.errors import Invalid
from shardline.files.numbers import DECIMAL_MARK_FIX
from shardline.files.options import EPOCHS, ReadOptions
from shardline.schema.jsontext import parse_json, to_json
from shardline.schema.model import Field
from shardline.schema.types import BOOL, DATE, DATETIME, DECIMAL, NUMERIC, STRING, FieldType, shown

MAX_EPOCH_SECONDS = 10**11  # the year 5138, so a larger count is of a smaller unit

_GROUPED = {
    mark: re.compile(
        rf"[-+]?(?:[1-9][0-9]{{0,2}}(?:[{group}\s'’][0-9]{{3}})+|[0-9]*)(?:[{mark}][0-9]+)?([eE][-+]?[0-9]+)?"
    )
    for mark, group in (",.", ".,")
}
_HAS_MARKS = re.compile(r"[0-9][,\s'’][0-9]|\.[0-9]{3}\.").search
_LOCAL_DATE = re.compile(
    r"([0-9]{1,4})[-/. ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-/. ]([0-9]{1,4})(?: [0-9:. APM]+)?"
)
_EPOCH_BY_DIGITS = {
    most - less: name for most, name in zip((10, 13, 16, 19), EPOCHS, strict=True) for less in (0, 1)
}
_CODES_NEEDED = (  # any of the first need one of the second
    ("p", "I", "AM and PM count only with %I for the hour, in place of %H."),
    ("I", "p", "%I counts to 12, so it needs %p for AM and PM. %H counts to 24."),
    ("d", "mbB", "It has a day and no month. The month is %m, and the minute %M."),
    ("M", "HI", "It has a minute and no hour. The month is %m, and the minute %M."),
    ("UW", "aAwud", "A week needs a day of the week, such as %a."),
)
looks_like_value = re.compile(r"[-+]?[0-9][-0-9.,/:TZ ]*|\S+@\S+\.\w+|https?://\S+").fullmatch
NULL_WORDS = {"null", "none", "nil", "na", "n/a", "#n/a", "nan", "\\n", "-", "?"}
# What a typed file may hold in place of each type.
_STAND_INS: dict[FieldType, tuple[type, ...]] = {
    STRING: (int, Decimal),
    DATE: (datetime,),
    BOOL: (str, int),
    **dict.fromkeys(NUMERIC, (str,)),
}


def respeller(kind: FieldType, options: ReadOptions) -> Callable[[str], str] | None:
    """What turns text as the flags describe it into the standard spelling. It raises ValueError."""
    if kind in NUMERIC and (mark := options.decimal_mark):
        return lambda text: _standard_number(text, mark)
    if kind in (DATE, DATETIME) and (pattern := options.date_format):
        return lru_cache(4096)(lambda text: _standard_time(text, pattern, options.years_from, kind))
    return None


def date_format_fault(pattern: str, first_year: int | None) -> str | None:
    """strptime fills in what a pattern leaves open, and drops what it cannot place, without a word."""
    codes = re.findall("%(.)", pattern.replace("%%", ""))
    if pattern in EPOCHS or "c" in codes:
        return None
    if twice := [code for code in codes if codes.count(code) > 1]:
        return f"%{twice[0]} is there twice. The month is %m, and the minute %M."
    if "y" in codes and not first_year:
        return "%y leaves the century open. Add --years-from 1930 for 1930 to 2029, say."
    if {"Y", "y", "G"}.isdisjoint(codes):
        return "It has no year, such as %Y. Keep dates without a year in a string field."
    for some, needed, fault in _CODES_NEEDED:
        if not set(some).isdisjoint(codes) and set(needed).isdisjoint(codes):
            return fault
    return None


def without_utc(text: str) -> str:
    """BigQuery and others end a time so, and a time without a zone is in UTC anyway."""
    return text.removesuffix(" UTC") if text[-5:-4].isdigit() and not re.search(r":.*[-+]", text) else text


def adapted(
    field: Field, values: Sequence[Any], cells: bool, options: ReadOptions, errors: dict[int, Invalid]
) -> Sequence[Any]:
    """The schema decides the types, so in a typed file "12" suits an int field and 12 a string field."""
    respell = respeller(kind := DECIMAL if field.widening else field.type, options)
    if kind.element:
        return [_typed_list(kind.element, value, cells) for value in values]
    if kind is DATETIME and not respell:
        texts = filter(None, values) if cells else (value for value in values if type(value) is str)
        if " UTC" in "".join(texts):
            values = [without_utc(value) if type(value) is str else value for value in values]
    if not respell and (cells or set(map(type, values)).isdisjoint(_STAND_INS.get(kind, ()))):
        return values
    result = list(values)
    for position, value in enumerate(values):
        try:
            if value is not None:
                result[position] = respell(value) if cells and respell else _typed(kind, value, respell)
        except ValueError as error:
            errors.setdefault(position, Invalid(f"{field.name}: {error}", field.name))
    return result


def epoch_of(value: Any) -> str | None:
    """The date format under which this number is a time of our age."""
    found = re.fullmatch(r"([0-9]+)(\.[0-9]+)?", str(value))
    return _EPOCH_BY_DIGITS.get(len(found[1])) if found else None


def advice(column: str, kind: FieldType, value: Any) -> str | None:
    """For a value that is not of this type."""
    if isinstance(value, bytes):
        return "No field type holds binary values"
    if kind in (DATE, DATETIME) and (epoch := epoch_of(value)):
        return f"If it counts from 1970, add --date-format {epoch}"
    if isinstance(value, float) and value != value:
        value = "NaN"
    if not isinstance(value, str) or kind is STRING:
        return None
    if value.lower() in NULL_WORDS:
        return f"If that means nothing, add --null {shlex.quote(f'{column}={value}')}"
    if kind in (DATE, DATETIME) and (found := _LOCAL_DATE.fullmatch(value)):
        if len(found[1]) < 4 > len(found[2]):
            return "Say how dates are written, and in which century, as in --date-format '%d/%m/%y' --years-from 1930"
        return "Say how dates are written with --date-format, such as '%d/%m/%Y' or '%m/%d/%Y'"
    if kind in NUMERIC and _HAS_MARKS(value) and any(number.fullmatch(value) for number in _GROUPED.values()):
        return DECIMAL_MARK_FIX
    return None


def _typed(kind: FieldType, value: Any, respell: Callable[[str], str] | None) -> Any:
    if type(value) is datetime:  # data frames have no dates, only midnights
        return value.date() if kind is DATE and value.time() == time() else value
    if type(value) is str and kind is not STRING:
        return kind.parse(respell(value) if respell else value) if value.strip() else None
    if type(value) in (int, Decimal) and kind not in NUMERIC:
        return kind.parse(respell(str(value)) if respell else str(value))
    return value


def _typed_list(element: FieldType, value: Any, cell: bool) -> Any:
    """What does not suit is left as it is, for the schema to refuse."""
    with suppress(ValueError, Invalid):
        given = parse_json(value) if cell and value else value
        if type(given) is list and not set(map(type, given)).isdisjoint(_STAND_INS.get(element, ())):
            typed = [_typed(element, one, None) for one in given]
            return to_json(typed).decode() if cell else typed
    return value


def _standard_number(text: str, mark: str) -> str:
    if not _GROUPED[mark].fullmatch(text):
        raise ValueError(f"expected a number with the decimal mark {mark!r}, got {shown(text)}")
    return re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", ".")


def _standard_time(text: str, pattern: str, first_year: int | None, kind: FieldType) -> str:
    try:
        if pattern in EPOCHS:
            if abs(seconds := Decimal(text) / EPOCHS[pattern]) >= MAX_EPOCH_SECONDS:
                raise ValueError(text)
            moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(seconds * 10**6))
        else:
            moment = datetime.strptime(text, pattern)
            if "%Z" in pattern and not moment.tzinfo and not re.search("UTC|GMT", text.upper()):
                raise ValueError(text)  # strptime takes the name of this machine's zone too, and drops it
            if "%y" in pattern and first_year:
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
    except (ValueError, ArithmeticError, re.error):
        with suppress(ValueError):
            return str(kind.parse(without_utc(text)))  # another column may be in the standard spelling
        raise ValueError(f"{shown(text)} does not fit --date-format {pattern}") from None
    return (moment.date() if kind is DATE else moment).isoformat()
