"""The JSON of queue messages, as producers really write it.

Python writes NaN, and JavaScript half of a surrogate pair. Neither is JSON, yet each must cost its own record only.
So must a number or a nesting that is too much for a parser.
"""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from shardline.errors import Invalid
from shardline.schema.jsontext import parse_json, punctuation, to_json
from shardline.schema.types import MAX_JSON_DEPTH

_MOST_INT_CHARACTERS = 640  # which Python converts under any setting
_RECORD_DEPTH = 2  # inside the message and its list
_MAX_READ_DEPTH = 2 * MAX_JSON_DEPTH  # up to here, checking the record can name the field that is too deep


class Unparsed:
    """Stands in a message for a record that can only be kept as text."""

    def __init__(self, text: str, cause: str) -> None:
        self.text, self.cause = text, cause


def parse_body(body: str) -> Any:
    try:
        return parse_json(body)
    except Invalid as error:
        try:
            try:
                return _parse_leniently(body)
            except json.JSONDecodeError:
                raise
            except (ValueError, ArithmeticError, RecursionError):
                return parse_by_record(body)
        except ValueError:
            raise error from None


def parse_foreign(body: str) -> Any:
    """For a message whose records may stand anywhere. What is too much for a parser becomes a value that is refused."""
    text = _cut_to_depth(body).removeprefix("\ufeff")
    try:
        return parse_json(text)
    except Invalid as error:
        try:
            return json.loads(text, parse_int=_whole, parse_float=_fraction, parse_constant=Decimal)
        except ValueError:
            raise error from None


def _cut_to_depth(body: str) -> str:
    if body.count("[") + body.count("{") < _MAX_READ_DEPTH:
        return body
    kept, done, depth = [], 0, 0
    for token in punctuation(body):
        if token[0] in ("[", "{") and (depth := depth + 1) == _MAX_READ_DEPTH:
            kept += [body[done : token.start()], "null"]
        elif token[0] in ("]", "}") and (depth := depth - 1) == _MAX_READ_DEPTH - 1:
            done = token.end()
    return "".join(kept) + body[done:] * (depth < _MAX_READ_DEPTH)


def _whole(text: str) -> int | Decimal:
    return int(text) if len(text) <= _MOST_INT_CHARACTERS else _fraction(text)


def _fraction(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        return Decimal("NaN")


def parse_by_record(body: str) -> Any:
    """Slower than `parse_body`, but no record can spoil another."""
    records: list[Any] = []
    envelope, done = [], 0
    for start, end, depth in _record_spans(body):
        envelope += [body[done:start], str(len(records))]
        records.append(_parse_record(body[start:end], depth))
        done = end
    message = parse_json("".join(envelope) + body[done:])
    if not isinstance(message, dict):
        raise Invalid("a message must be an object")
    return {
        key: [records[n] for n in value] if isinstance(value, list) else value
        for key, value in message.items()
    }


def _record_spans(body: str) -> Iterator[tuple[int, int, int]]:
    """The start, end and depth of each element of the message's lists."""
    depth = deepest = start = 0
    in_list = False
    for token in punctuation(body):
        mark = token[0]
        if in_list and depth == _RECORD_DEPTH and mark in (",", "]"):
            if body[start : token.start()].strip():
                yield start, token.start(), deepest - _RECORD_DEPTH
            start, deepest = token.end(), depth
        if mark in ("[", "{"):
            deepest = max(deepest, depth := depth + 1)
            if depth == _RECORD_DEPTH:
                in_list, start, deepest = mark == "[", token.end(), depth
        elif mark in ("]", "}"):
            depth -= 1


def _parse_record(text: str, depth: int) -> Any:
    if depth > _MAX_READ_DEPTH:
        return Unparsed(text, f"the record is nested more than {MAX_JSON_DEPTH} levels deep")
    try:
        return _parse_leniently(text)
    except json.JSONDecodeError as error:
        return Unparsed(text, f"malformed JSON: {error.msg}")
    except (ValueError, ArithmeticError):
        return Unparsed(text, "the record holds a number outside DynamoDB's range")


def _parse_leniently(text: str) -> Any:
    return json.loads(text.removeprefix("\ufeff"), parse_float=Decimal, parse_constant=Decimal)


def body_text(value: Any) -> bytes:
    """The inverse of `parse_body`. It also takes what the field types take from Python, such as numpy's floats."""
    try:
        return to_json(value)
    except (ValueError, TypeError):
        return _member_by_member(value)


def _member_by_member(value: Any) -> bytes:
    if isinstance(value, Unparsed):
        return value.text.encode()
    if isinstance(value, Mapping):
        return b"{%b}" % b",".join(b":".join(map(_member_by_member, pair)) for pair in value.items())
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(_member_by_member, value))
    if isinstance(value, Decimal):
        return str(value).encode()
    return json.dumps(value).encode() if isinstance(value, str | int | float) else to_json(value)
