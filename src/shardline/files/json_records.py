"""Finds the rows in JSON that is not one to a line: in an array, side by side, or under a key."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from shardline.errors import Invalid
from shardline.files.headers import folded
from shardline.files.json_cursor import JsonCursor

# What an answer says about its rows. Anything else beside a list may be data, and then the object may be a row.
_ABOUT_ROWS = re.compile(
    r"type|bbox|crs|meta(data)?|responsemetadata|links|status|ok|success|object|consumedcapacity|lastevaluatedkey"
    r"|(scanned|total)?count|total(pages|results)?|(per)?page(size)?|limit|offset|hasmore|next.*|prev(ious)?"
).fullmatch
_AWS_LISTS = ("Items", "Records")  # these come a page at a time
_MORE_PAGES = ("LastEvaluatedKey", "NextToken")
_DYNAMODB_NAMES = {"Item", "Keys", "S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS"}
_NO_ROWS = (
    "is one object of objects or lists, and no list of rows: pandas' to_json() writes columns so, and Firebase "
    'each row under its id. Save it as a list of objects, as to_json(orient="records") does, '
    "or add --records . if it is one row."
)
_USUAL_LISTS = ("items", "records", "data", "results", "rows")


class Outline(Struct):
    """Of the object that a file starts with, as far as it has been seen."""

    lists: list[str] = []  # the paths to its lists of objects
    empty_lists: list[str] = []
    has_more: bool = False  # members that may be data
    has_own_value: bool = False  # one that could be a key, as every row has
    is_geojson: bool = False
    lines: int = 0  # how many it takes; 0 if its end was not seen
    next_line: int = 0  # on which of those lines, or after them, the next value starts; 0 if there is none

    def path(self, is_alone: bool) -> str:
        """Where its rows are; "" if it is a row itself. Among others, or as JSON Lines, it mostly is."""
        if self.is_geojson:
            return "features"
        lists = self.lists or [path for path in self.empty_lists if folded(path) in _USUAL_LISTS]
        if len(lists) == 1 and not self.has_more and (is_alone or lists[0] in _AWS_LISTS):
            return lists[0]
        if self.lists and is_alone:
            raise _unclear(self.lists)
        if is_alone and self.has_more and not self.has_own_value:
            raise Invalid(_NO_ROWS)
        return ""


def outline_of(cursor: JsonCursor) -> Outline:
    """The cursor's passages end after a few megabytes, so the outline may be partial."""
    outline, first = Outline(), cursor.line

    def walk(prefix: str) -> None:
        for name in cursor.members():
            path, mark = prefix + name, cursor.peek()
            outline.has_own_value |= name in _DYNAMODB_NAMES or not (prefix or mark in ("{", "["))
            if _ABOUT_ROWS(folded(name)):
                outline.is_geojson |= (cursor.take(), path) == ('"FeatureCollection"', "type")
            elif mark == "{" and path.count(".") < 2:
                walk(path + ".")
            else:
                if (inside := cursor.peek_inside()) in ("{", "]"):
                    (outline.lists if inside == "{" else outline.empty_lists).append(path)
                else:
                    outline.has_more = True
                cursor.take()

    with suppress(Invalid):  # the reading proper reports it
        if cursor.peek() == "{":
            first = cursor.line
            walk("")
            outline.lines = cursor.line - first + 1
            outline.next_line = cursor.line - first + 1 if cursor.peek() else 0
    return outline


def row_texts(cursor: JsonCursor, path: str, guessed: bool) -> Iterator[tuple[int, str]]:
    """Each row's line and text."""
    more_pages = ""  # the member by which the last page says so

    def under(rest: str) -> Iterator[tuple[int, str]]:
        nonlocal more_pages
        if not rest:
            for _ in cursor.elements() if cursor.peek() == "[" else [None]:
                cursor.peek()
                yield cursor.line, cursor.take()
            return
        found, line, more_pages = False, cursor.line, ""
        for name in cursor.members() if cursor.peek() == "{" else ():
            if f"{rest}.".startswith(f"{name}."):
                found = True
                yield from under(rest[len(name) + 1 :])
            elif guessed and cursor.peek_inside() == "{" and not _ABOUT_ROWS(folded(name)):
                # It lay past what the outline saw.
                raise _unclear([path, path.removesuffix(rest) + name])
            else:
                if name in _MORE_PAGES and cursor.peek() != "n":  # null
                    more_pages = name
                cursor.skip()
        if not found:
            raise Invalid(f"line {line:,}: there is no {path!r} here. Say where the rows are with --records.")

    while cursor.peek():
        yield from under(path)
    if more_pages and guessed:
        fix = f"Fetch the rest, or add --records {shlex.quote(path)} to read just this part"
        raise Invalid(f"its last page has a {more_pages}, so more items follow that it lacks. {fix}.")


def _unclear(lists: list[str]) -> Invalid:
    flags = " or ".join(f"--records {shlex.quote(path)}" for path in lists[:5])
    return Invalid(
        f"is an object that holds lists. Add {flags} for the rows there, or --records . if it is one row."
    )
