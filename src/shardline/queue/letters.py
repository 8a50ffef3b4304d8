"""Dead letters: a record that cannot be stored, with its reason and its first time."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Invalid
from shardline.queue.messages import Message, parse_message, parse_time, time_text
from shardline.queue.sources import read_message, source_at, url_of
from shardline.queue.sqs import MAX_MESSAGE_BYTES, Received, legal_size
from shardline.queue.text import body_text, parse_by_record
from shardline.schema.jsontext import parse_json
from shardline.schema.model import Entity, EventSource
from shardline.schema.records import check_key, with_sources

GAVE_UP = "the writer kept failing on this message, and SQS gave up"
_REASON_CHARACTERS = 2000
_PART_CHARACTERS = MAX_MESSAGE_BYTES // 7  # JSON may take six bytes for one


def record_letters(
    received: Received, message: Message, entity: Entity, rejected: Mapping[int, Invalid], bad: set[int]
) -> list[bytes]:
    """One for each record that was rejected, by its position. The `bad` among them never reached the writer."""
    times = record_times(message, entity, bad)

    def letters(records: list[Any]) -> list[bytes]:
        alone = {n: replace(message, records=[records[n]], at=times[n]) for n in sorted(rejected)}
        return [letter for n, one in alone.items() for letter in _letters(received, one, rejected[n])]

    try:
        return letters(message.records)
    except RecursionError:  # just shallow enough to be read, but not to be written
        return letters(parse_by_record(received.body)[message.kind])


def source_letters(received: Received, source: EventSource, rejected: Mapping[int, Invalid]) -> list[bytes]:
    """One for all the records of a source's message that were rejected, or none if the message would not fit."""
    positions = sorted(rejected)
    head = _head(received, rejected[positions[0]], {"at": time_text(received.sent_at)})
    found = {"source": source.name, **_mapping(source), "positions": positions}
    letter = body_text(head | found | {"body": received.body})
    return [letter] if legal_size(letter) <= MAX_MESSAGE_BYTES else []


def message_letters(
    received: Received, message: Message | None, error: Invalid, source: EventSource | None
) -> list[bytes]:
    """For a message that is refused as a whole. `message` is None if it could not be read."""
    head = _head(received, error, {"at": time_text(received.sent_at)})
    letters = _text_letters(head | ({"source": source.name} if source else {}), received.body)
    try:  # records can be redriven, unlike parts of a text
        return _letters(received, message, error) if message and len(letters) > 1 else letters
    except RecursionError:
        return letters


class DeadLetter:
    """One that the writer made, or a message that SQS moved there, which keeps its id and its first time."""

    def __init__(self, received: Received) -> None:
        self.received, self._fields = received, _fields(received.body)
        self._is_moved = bool(received.queue) or "reason" not in self._fields

    @property
    def reason(self) -> str:
        return GAVE_UP if self._is_moved else str(self._fields["reason"])

    @property
    def message_id(self) -> str:
        """Of the message that it came from."""
        return str(self._fields.get("message_id", self.received.id))

    def kept_text(self) -> tuple[str, int]:
        """What it keeps of a message, and when that was sent."""
        if not self._is_moved:
            with suppress(Invalid):
                return str(self._fields.get("body", self.received.body)), parse_time(self._fields.get("at"))
        return self.received.body, self.received.sent_at

    def origin(self, layout: Layout) -> tuple[EventSource | None, str, bool]:
        """Its source and its entity as far as they are known, and whether it names records by their positions."""
        fields = self._fields
        if self._is_moved:
            source = source_at(layout, url_of(layout, self.received))
        else:
            source = layout.schema.sources.get(str(fields.get("source")))
        return source, source.entity if source else str(fields.get("entity", "")), "positions" in fields

    def with_text(self, text: str, error: Invalid, source: EventSource | None) -> list[bytes]:
        """With another `kept_text`, and another reason."""
        if self._is_moved or "body" not in self._fields:
            return message_letters(replace(self.received, body=text), None, error, source)
        return _text_letters(self._fields | {"reason": str(error)[:_REASON_CHARACTERS]}, text)

    def sent_to_source(self, layout: Layout) -> tuple[EventSource, Received, list[int] | None] | None:
        """What a source's letter keeps, and the positions of its records that are still to store, unless all are."""
        fields = self._fields
        if self._is_moved:
            if (url := url_of(layout, self.received)) is None:
                raise Invalid(f"the queue {self.received.queue} is no source's any more")
            source = source_at(layout, url)
            return (source, self.received, None) if source else None
        if "source" not in fields or "parts" in fields:
            return None
        if (source := layout.schema.sources.get(name := str(fields["source"]))) is None:
            raise Invalid(f"the schema has no source {name!r} any more")
        same_list = _mapping(source).items() <= fields.items()
        return source, self._kept(), fields.get("positions") if same_list else None

    def message(self, layout: Layout) -> Message:
        """What it would be in the queue again, at its first time. Raises Invalid if nothing."""
        if self._is_moved:
            return read_message(layout, None, self.received)[1]
        fields, at = self._fields, parse_time(self._fields.get("at"))
        if "parts" in fields:
            raise Invalid(self.reason)
        if "body" in fields:
            message = read_message(layout, None, self._kept())[1]
        else:
            message = parse_message({k: fields[k] for k in ("entity", "put", "delete") if k in fields}, at)
        if "received" not in fields:
            return message
        return parse_message(message.body() | {"received": fields["received"]}, at)

    def _kept(self) -> Received:
        return Received(self.message_id, str(self._fields.get("body")), parse_time(self._fields.get("at")))


def _mapping(source: EventSource) -> dict[str, str]:
    return {"entity": source.entity, "record": ".".join(source.record)}


def record_times(message: Message, entity: Entity, bad: set[int]) -> dict[int, int]:
    """The message's time for each record, moved by microseconds so that after a redrive a key's last still wins."""
    times = dict.fromkeys(range(len(message.records)), message.at)
    if entity.append_only or entity.newest_by:
        return times
    sharing: dict[tuple[Any, ...], list[int]] = {}
    for position, record in enumerate(message.records):
        if (key := _key_of(entity, record)) is not None:
            sharing.setdefault(key, []).append(position)
    for positions in sharing.values():
        good = [rank for rank, position in enumerate(positions) if position not in bad]
        on_time = good[-1] if good else len(positions) - 1
        times |= {position: message.at + rank - on_time for rank, position in enumerate(positions)}
    return times


def _key_of(entity: Entity, record: Any) -> tuple[Any, ...] | None:
    if not isinstance(record, dict):
        return None
    parts = with_sources(entity, entity.key)
    known = {name: value for name, value in record.items() if entity.aliases.get(name, name) in parts}
    try:
        return tuple(check_key(entity, known).values())
    except Invalid:
        return None


def _letters(received: Received, message: Message, error: Invalid) -> list[bytes]:
    head, records = _head(received, error, message.times()), message.records
    content = {"entity": message.entity, message.kind: records}
    letter = body_text(head | content)
    fits = legal_size(letter) <= MAX_MESSAGE_BYTES
    if fits and _fields(letter):
        return [letter]
    if fits or len(records) < 2:
        return _text_letters(head, body_text(content).decode())
    # Each letter is a microsecond later than the one before, so that a key's last record still wins.
    half = len(records) // 2
    first = _letters(received, replace(message, records=records[:half]), error)
    second = replace(message, records=records[half:], at=message.at + len(first))
    return first + _letters(received, second, error)


def _head(received: Received, error: Invalid, times: dict[str, str]) -> dict[str, Any]:
    return {"reason": str(error)[:_REASON_CHARACTERS], **times, "message_id": received.id}


def _text_letters(head: dict[str, Any], text: str) -> list[bytes]:
    if legal_size(whole := body_text(head | {"body": text})) <= MAX_MESSAGE_BYTES:
        return [whole]
    parts = [text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS)]
    return [
        body_text(head | {"part": n, "parts": len(parts), "body": part}) for n, part in enumerate(parts, 1)
    ]


def _fields(letter: str | bytes) -> dict[str, Any]:
    """Empty unless it is an object in strict JSON."""
    try:
        fields = parse_json(letter)
    except Invalid:
        return {}
    return fields if isinstance(fields, dict) else {}
