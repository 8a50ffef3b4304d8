"""The field types: which values each takes, from JSON, from Python and from text."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal, InvalidOperation
from enum import Enum
from itertools import repeat
from math import isfinite
from operator import attrgetter, is_
from types import GenericAlias
from typing import Any, ClassVar
from uuid import UUID

import msgspec

from shardline.errors import Invalid
from shardline.schema.jsontext import parse_json
from shardline.schema.objects import as_builtins, is_model

MAX_DIGITS = 38
MIN_EXPONENT, MAX_EXPONENT = -130, 125
MAX_JSON_DEPTH = 31  # DynamoDB allows 32 levels, and the item is the first
MAX_JSON_BYTES = 400 << 10

_INT_BOUND: int = 10**MAX_DIGITS
_SMALLEST = 1e-129
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DATETIME = re.compile(_DATE.pattern + r"(?:[T ][0-9]{2}:[0-9]{2}.*)?")
_TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False}


def shown(value: object) -> str:
    """A value as an error message quotes it."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, bytes):
        return "a binary value"
    if isinstance(value, int) and abs(value) >= _INT_BOUND**2:
        return "a very long number"
    text = str(value) if isinstance(value, Decimal) else "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class FieldType:
    """`coerce` and `parse` define a type; they raise ValueError with the cause."""

    name: str
    python: Any
    expected: ClassVar[str]
    nested: ClassVar[bool] = False  # its values hold others, have no order, and are JSON in a cell
    element: "FieldType | None" = None  # of a list

    @property
    def with_article(self) -> str:
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name}"

    def coerce(self, value: Any) -> Any:
        """The canonical form of a JSON or Python value."""
        raise self._refusal(value)

    def parse(self, text: str) -> Any:
        """The canonical form of a value written in a URL or a cell."""
        return self.coerce(text.strip())

    def coerce_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        """A shortcut at C speed for a column of plainly valid values, none null; else None."""
        if not text and set(map(type, values)) == {self.python}:
            return values if self._all_fit(values) else None
        return self._convert_column(values, text)

    def _convert_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        try:
            converted: list[Any] = msgspec.convert(values, list[self.python], strict=not text)  # type: ignore[name-defined]
        except ValueError:
            return None
        return converted if self._all_fit(converted) else None

    def _all_fit(self, values: Sequence[Any]) -> bool:
        return True

    def _refusal(self, value: object) -> ValueError:
        return ValueError(f"expected {self.expected}, got {shown(value)}")

    def _number(self, value: Any) -> Decimal:
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise self._refusal(value)
        return storable(Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value))

    def _parse_number(self, text: str) -> Decimal:
        if not _NUMBER.fullmatch(text := text.strip()):
            raise self._refusal(text)
        try:
            return Decimal(text)
        except InvalidOperation:
            raise ValueError(f"{shown(text)} is outside DynamoDB's range of numbers") from None

    def __repr__(self) -> str:
        return self.name


def storable(number: Decimal) -> Decimal:
    """The number, if DynamoDB holds it exactly."""
    if not number.is_finite():
        raise ValueError(f"expected a finite number, got {number}")
    if not number:
        return Decimal(0)
    if not MIN_EXPONENT <= number.adjusted() <= MAX_EXPONENT:
        raise ValueError(f"{shown(number)} is outside DynamoDB's range of 1e-130 to 9.99e125")
    if len(str(number)) > MAX_DIGITS:
        digits = f"{number:e}".partition("e")[0].lstrip("-").replace(".", "").rstrip("0")
        if len(digits) > MAX_DIGITS:
            raise ValueError(f"has {len(digits)} significant digits, and DynamoDB keeps {MAX_DIGITS}")
        return Decimal(f"{number:.{len(digits) - 1}e}")
    return number


class _String(FieldType):
    name, python, expected = "string", str, "a string"

    def coerce(self, value: Any) -> str:
        if not isinstance(value, str):
            if isinstance(value, UUID | Enum):
                return self.coerce(as_builtins(value))
            raise self._refusal(value)
        if not value.isascii() and not self._all_fit([value]):
            raise ValueError("holds half of a surrogate pair, which is not text")
        return str.__str__(value)

    def parse(self, text: str) -> str:
        return self.coerce(text)

    def coerce_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        return values if set(map(type, values)) == {str} and self._all_fit(values) else None

    def _all_fit(self, values: Sequence[str]) -> bool:
        try:
            "".join(values).encode()
        except UnicodeEncodeError:
            return False
        return True


class _Int(FieldType):
    name, python, expected = "int", int, "a whole number"

    def coerce(self, value: Any) -> int:
        if type(value) is int and -_INT_BOUND < value < _INT_BOUND:
            return value
        number = self._number(value)
        if number != number.to_integral_value():
            raise self._refusal(value)
        if number.adjusted() >= MAX_DIGITS:
            raise ValueError(f"has more than {MAX_DIGITS} digits")
        return int(number)

    def parse(self, text: str) -> int:
        return self.coerce(self._parse_number(text))

    def _convert_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        # msgspec reads "1.0000000000000000001" through a float, so only bare digits take the shortcut.
        if text and set(map(type, values)) == {str} and "".join(values).replace("-", "").isdigit():
            return super()._convert_column(values, text)
        return None

    def _all_fit(self, values: Sequence[int]) -> bool:
        return min(values) > -_INT_BOUND and max(values) < _INT_BOUND


class _Float(FieldType):
    name, python, expected = "float", float, "a number"

    def coerce(self, value: Any) -> float:
        if (
            isinstance(value, Decimal)
            and value.is_finite()
            and MIN_EXPONENT <= value.adjusted() <= MAX_EXPONENT
        ):
            value = float(value)  # a float keeps 17 digits, however many were written
        return float(self._number(value))

    def parse(self, text: str) -> float:
        return self.coerce(self._parse_number(text))

    def _convert_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        converted = super()._convert_column(values, text)
        if converted is None or all(converted):
            return converted
        # A zero may be a number too small for a float, which must be refused.
        zeros = {value for value, number in zip(values, converted, strict=True) if not number}
        return None if any(len(str(zero)) > 4 for zero in zeros) else converted

    def _all_fit(self, values: Sequence[float]) -> bool:
        sizes: list[float] = list(filter(None, map(abs, values)))
        return not sizes or (isfinite(total := sum(sizes)) and total < 1e126 and min(sizes) >= 1e-130)


class _Decimal(FieldType):
    name, python, expected = "decimal", Decimal, "a number"

    def coerce(self, value: Any) -> Decimal:
        # Text is allowed, since many JSON writers cannot write 38 digits as a number.
        return storable(self._parse_number(value)) if isinstance(value, str) else self._number(value)

    def coerce_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        if not set(map(type, values)) <= {Decimal, str}:
            return None
        written = list(map(str, values))
        if max(map(len, written)) > MAX_DIGITS or not all(map(_PLAIN_NUMBER.fullmatch, written)):
            return None
        return [number or Decimal(0) for number in map(Decimal, values)]


class _Bool(FieldType):
    name, python, expected = "bool", bool, "true or false"

    def coerce(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise self._refusal(value)
        return value

    def parse(self, text: str) -> bool:
        return self.coerce(_TRUTH.get(text.strip().lower(), text))


class _Date(FieldType):
    name, python, expected = "date", date, "a date such as 2024-02-29"

    def coerce(self, value: Any) -> date:
        if isinstance(value, date) and not isinstance(value, datetime):
            return date(value.year, value.month, value.day)
        try:
            if isinstance(value, str) and _DATE.fullmatch(value):
                return date.fromisoformat(value)
        except ValueError:
            pass
        raise self._refusal(value)


class _Datetime(FieldType):
    name, python, expected = "datetime", datetime, "a time such as 2024-02-29T23:00:00Z"

    def coerce(self, value: Any) -> datetime:
        try:
            if isinstance(value, date):
                value = value.isoformat()
            if isinstance(value, str) and _DATETIME.fullmatch(text := value.upper()):
                moment = datetime.fromisoformat(text)
                return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            pass
        raise self._refusal(value)

    def _convert_column(self, values: Sequence[Any], text: bool) -> Sequence[Any] | None:
        # msgspec rounds digits past the microsecond, where `coerce` drops them.
        if set(map(type, values)) == {str} and max(map(len, values)) <= len("2024-02-29T23:00:00.000000Z"):
            return super()._convert_column(values, False)
        return None

    def _all_fit(self, values: Sequence[datetime]) -> bool:
        return all(map(is_, map(attrgetter("tzinfo"), values), repeat(UTC)))


class _Json(FieldType):
    name, expected = "json", "a JSON value"
    python: Any = Any
    nested = True

    def coerce(self, value: Any) -> Any:
        return self._copy(value, 0, [MAX_JSON_BYTES])

    def _copy(self, value: Any, depth: int, room: list[int]) -> Any:
        kind = type(value)
        if (kind is str and value.isascii()) or kind is bool or value is None:
            return value
        if (kind is int or kind is float) and (_SMALLEST < abs(value) < _INT_BOUND or not value):
            return value
        if kind is dict or kind is list or isinstance(value, dict | list | tuple):
            return self._copy_container(value, depth, room)
        if isinstance(value, str):
            return STRING.coerce(value)
        if kind is Decimal:
            return storable(value)
        if isinstance(value, UUID | Enum) or is_model(kind):
            return self._copy(as_builtins(value), depth, room)
        number = self._number(value)
        # As the plain type, since a subclass such as an enum may print as no number.
        return (
            int(number) if isinstance(value, int) else float(number) if isinstance(value, float) else number
        )

    def _copy_container(self, value: Any, depth: int, room: list[int]) -> Any:
        if depth >= MAX_JSON_DEPTH:
            raise ValueError(f"is nested more than {MAX_JSON_DEPTH} levels deep")
        room[0] -= 3 + len(value)  # what DynamoDB counts besides the elements themselves
        if room[0] < 0:  # encoding millions of them, only to measure the item, would take gigabytes
            raise ValueError("holds more values than fit in an item's 400 KB")
        copy, depth = self._copy, depth + 1
        if not isinstance(value, dict):
            return [copy(element, depth, room) for element in value]
        if "" in value:
            raise ValueError("holds an object with an empty key, which DynamoDB refuses")
        return {
            key if type(key) is str and key.isascii() else STRING.coerce(key): copy(element, depth, room)
            for key, element in value.items()
        }

    def parse(self, text: str) -> Any:
        try:
            return self.coerce(parse_json(text))
        except Invalid as error:
            raise ValueError(f"holds {error}") from None

    def coerce_column(self, values: Sequence[Any], text: bool) -> None:
        return None


class _List(_Json):
    expected = 'a list such as ["a", "b"] or [1, 2]'
    element: FieldType

    def __init__(self, element: FieldType) -> None:
        self.name, self.element = f"list[{element.name}]", element
        self.python = GenericAlias(list, element.python)

    def coerce(self, value: Any) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise self._refusal(value)
        if len(value) > MAX_JSON_BYTES:
            raise ValueError("holds more values than fit in an item's 400 KB")
        return list(map(self.element.coerce, value))

    def parse(self, text: str) -> Any:
        if not text.lstrip().startswith("["):
            raise self._refusal(text)
        return super().parse(text)


STRING, INT, FLOAT, DECIMAL = _String(), _Int(), _Float(), _Decimal()
BOOL, DATE, DATETIME, JSON = _Bool(), _Date(), _Datetime(), _Json()

LISTS = {kind: _List(kind) for kind in (STRING, INT, FLOAT, DECIMAL, BOOL, DATE, DATETIME)}  # by element
TYPES: dict[str, FieldType] = {kind.name: kind for kind in (*LISTS, JSON, *LISTS.values())}
NUMERIC = (INT, FLOAT, DECIMAL)


def narrowed(kind: FieldType, value: Any, text: bool) -> Any:
    """A decimal as the int or float that equals it. Rounding would make one key of two."""
    number = DECIMAL.parse(value) if text else DECIMAL.coerce(value)
    if Decimal(repr(kind.python(number))) != number:
        raise ValueError(f"{shown(number)} must wait until the move to decimal has ended; send it again then")
    return kind.coerce(number)


def datetime_text(moment: datetime) -> str:
    """A UTC time at a fixed width, so that the texts sort as the times do."""
    return datetime_texts([moment])[0]


def datetime_texts(moments: Sequence[datetime]) -> list[str]:
    texts: list[str] = msgspec.to_builtins(list(moments))
    return [text if len(text) > 20 else text[:19] + ".000000Z" for text in texts]
