"""Finds where each value starts and ends in a stream of JSON, so that values can be parsed one at a time."""

import re
from collections.abc import Iterator

from shardline.errors import Invalid
from shardline.files.text import MAX_ROW_CHARS, Passage, line_ends, too_long
from shardline.schema.jsontext import parse_json

JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_MAX_DEPTH = 200
_NOT_BLANK = re.compile(r"\S").search
_FLAT = rf'[^"\[\]{{}}]++|{JSON_STRING}'
# It passes over the innermost containers too, which are most of them.
_UP_TO_BRACKET = re.compile(rf"(?:{_FLAT}|[\[{{](?:{_FLAT})*+[\]}}])*+", re.DOTALL).match
_SCALAR = re.compile(rf'{JSON_STRING}|[^\s",:\[\]{{}}]++', re.DOTALL).match


class JsonCursor:
    """It holds one value and one passage at most. Past a syntax error nothing can be trusted, so it raises."""

    def __init__(self, passages: Iterator[Passage], line: int) -> None:
        self.line = line
        self._passages, self._text, self._at = passages, "", 0

    def peek(self) -> str:
        """The next character that is no blank, or "" at the end."""
        while not (found := _NOT_BLANK(self._text, self._at)):
            self._advance(len(self._text) - self._at)
            if not self._read_on():
                return ""
        if found.start() > self._at:
            self._advance(found.start() - self._at)
        return found[0]

    def peek_inside(self) -> str:
        """As `peek`, inside the array that is next; "" if none is."""
        if self.peek() != "[":
            return ""
        while not (found := _NOT_BLANK(self._text, self._at + 1)):
            if not self._read_on():
                return ""
        return found[0]

    def take(self) -> str:
        """The text of the next value."""
        length = self._container_length() if self.peek() in ("[", "{") else self._scalar_length()
        return self._advance(length)

    def skip(self, depth: int = 0) -> None:
        """Passes over the next value, which may be far longer than a row."""
        if (mark := self.peek()) == "[":
            for _ in self.elements():
                self.take()
        elif mark == "{" and depth < 8:
            for _ in self.members():
                self.skip(depth + 1)
        else:
            self.take()

    def elements(self, end: str = "]") -> Iterator[None]:
        """Stops before each element of the next array, for the caller to take or skip it."""
        self._advance(1)
        while self.peek() != end:
            yield
            if self.peek() != end:
                self._expect(",", f"a comma or {end}")
        self._advance(1)

    def members(self) -> Iterator[str]:
        """As `elements`, for an object. Gives the names."""
        for _ in self.elements("}"):
            if self.peek() != '"':
                raise self._fault("a name in double quotes")
            name = parse_json(self.take())
            self._expect(":", "a colon")
            yield name

    def _container_length(self) -> int:
        length = depth = 1
        while True:
            end = _UP_TO_BRACKET(self._text, self._at + length).end()  # type: ignore[union-attr]
            length, mark = end - self._at, self._text[end : end + 1]
            if mark in ("", '"'):
                if self._read_on():
                    continue
                if depth > _MAX_DEPTH:
                    raise Invalid(f"line {self.line:,}: JSON that is nested too deeply")
                raise self._fault("")
            length, depth = length + 1, depth + (1 if mark in "[{" else -1)
            if not depth:
                return length

    def _scalar_length(self) -> int:
        while True:
            found = _SCALAR(self._text, self._at)
            if not found and not self._text.startswith('"', self._at):
                raise self._fault("a value")
            if (found and found.end() < len(self._text)) or not self._read_on():
                if not found:
                    raise self._fault("")
                return len(found[0])

    def _expect(self, mark: str, wording: str) -> None:
        if self.peek() != mark:
            raise self._fault(wording)
        self._advance(1)

    def _fault(self, expected: str) -> Invalid:
        cause = (
            f"expected {expected}"
            if expected and self.peek()
            else "it has no end, so the file may be cut short"
        )
        return Invalid(f"line {self.line:,}: malformed JSON: {cause}")

    def _advance(self, length: int) -> str:
        text = self._text[self._at : self._at + length]
        self._at += length
        self.line += line_ends(text)
        return text

    def _read_on(self) -> bool:
        if len(self._text) - self._at > MAX_ROW_CHARS:
            raise too_long(self.line)
        if passage := next(self._passages, None):
            self._text, self._at = self._text[self._at :] + passage.text, 0
        return passage is not None
