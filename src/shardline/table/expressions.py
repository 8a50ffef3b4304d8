"""Placeholders for expressions, so that names and values never become expression text."""

from typing import Any


class Placeholders:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.values: dict[str, Any] = {}
        self._known: dict[str, str] = {}

    def name(self, attribute: str) -> str:
        if attribute not in self._known:
            self._known[attribute] = placeholder = f"#n{len(self._known)}"
            self.names[placeholder] = attribute
        return self._known[attribute]

    def value(self, wire_value: Any) -> str:
        placeholder = f":v{len(self.values)}"
        self.values[placeholder] = wire_value
        return placeholder
