"""Reads one TOML table, so that every error names the file, the key, the cause and the fix."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from shardline.errors import SchemaError
from shardline.schema.model import choices
from shardline.schema.types import shown

T = TypeVar("T")

_KINDS = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


class Section:
    def __init__(self, values: dict[str, Any], file: str, path: str = "") -> None:
        self.values = values
        self.file = file
        self.path = path

    def error(self, key: str, cause: str, fix: str) -> SchemaError:
        return SchemaError(f"{self.file}: {self._path_to(key)}: {cause}. {fix[0].upper()}{fix[1:]}")

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, "unknown key", choices(key, keys))

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind:
            raise self.error(key, f"cannot be {shown(value)}", f"Write {_KINDS[kind]}.")
        return value

    def require(self, key: str, kind: type[T], example: str) -> T:
        value = self.get(key, kind)
        if value is None:
            raise self.error(key, "missing", f"Add a line such as {key} = {example}")
        return value

    def number(self, key: str, default: int, least: int, most: int) -> int:
        value = self.get(key, int)
        if value is not None and not least <= value <= most:
            raise self.error(key, f"{value} is out of range", f"Use {least} to {most:,}.")
        return default if value is None else value

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.get(key, list) or []
        for position, value in enumerate(values):
            if not isinstance(value, str):
                raise self.error(key, f"holds {shown(value)}", "Put each name in quotes.")
            if value in values[:position]:
                raise self.error(key, f"holds {value!r} twice", "Remove one.")
        return tuple(values)

    def known(self, key: str, name: str, options: Mapping[str, T], noun: str = "a field") -> T:
        """What a name that is given under `key` stands for."""
        if name not in options:
            raise self.error(key, f"{name!r} is not {noun}", choices(name, options))
        return options[name]

    def child(self, key: str) -> "Section":
        return Section(self.get(key, dict) or {}, self.file, self._path_to(key))

    def children(self, key: str) -> Iterator[tuple[str, "Section"]]:
        """The tables under `key`, whose own keys are names."""
        parent = self.child(key)
        for name in parent.values:
            parent.check_name(name, name)
            yield name, parent.child(name)

    def check_name(self, key: str, name: str) -> None:
        if not _NAME.fullmatch(name):
            fix = "Start with a letter, and use up to 64 letters, digits, _ and -."
            raise self.error(key, f"{name!r} cannot be a name", fix)

    def _path_to(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))
