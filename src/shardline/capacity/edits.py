"""Turns a change of settings into the lines to paste, whichever of TOML's forms the schema file uses."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from msgspec import Struct

Location = Sequence[str]
_HEADER = re.compile(r"\s*(\[[^\[\]]+\])\s*(#.*)?")


class Edit(Struct, frozen=True):
    section: str  # the header that the lines stand under; empty at the top of the file, or for a new section
    remove: list[str]
    add: list[str]


class SchemaAdvice(Struct, frozen=True):
    key: str
    value: str  # in TOML
    reason: str
    once_deployed: str  # what it takes on a stage that exists, if it is not at once
    edits: list[Edit]


class SchemaText:
    """Each edit builds on those before it."""

    def __init__(self, source: str) -> None:
        self.source = source.rstrip() + "\n"

    def advise(self, location: Location, value: str, reason: str, once_deployed: str = "") -> SchemaAdvice:
        """Makes the change. `value` is written in TOML."""
        document = tomlkit.parse(self.source)
        table: Any = document
        for key in location[:-1]:
            table = table.setdefault(key, {})
        table[location[-1]] = tomlkit.value(value)
        line = f"{location[-1]} = {value}"
        before = self.source.splitlines()
        self.source = document.as_string().replace(f", {line}}}", f", {line} }}")
        after = self.source.splitlines()
        edits = []
        for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after, False).get_opcodes():
            remove, add = _not_blank(before[start:end]), _not_blank(after[new_start:new_end])
            if kind != "equal" and remove != add:
                headers = [match[1] for text in before[:start] if (match := _HEADER.fullmatch(text))]
                opens = any(_HEADER.fullmatch(text) for text in (remove or add)[:1])
                edits.append(Edit("" if opens or not headers else headers[-1], remove, add))
        return SchemaAdvice(".".join(location), value, reason, once_deployed, edits)


def _not_blank(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip()]
