"""Queue messages: reading them, checking their records, and packing records into them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from shardline.aws.batches import in_groups
from shardline.catalog.layout import Layout
from shardline.errors import Invalid, NotFound, TooLarge
from shardline.format.stamps import MAX_MESSAGE_AGE
from shardline.queue.sqs import MAX_MESSAGE_BYTES, legal_size
from shardline.queue.text import Unparsed, body_text
from shardline.schema.generate import EPOCH, MICROSECOND, Occasion, lacking, makes_new_key
from shardline.schema.model import Entity, choices
from shardline.schema.records import check_records
from shardline.schema.tenants import Tenant
from shardline.schema.types import DATETIME, datetime_text, shown
from shardline.write.requests import check_writable
from shardline.write.runs import WriteRun, delete_fields

MAX_SECONDS_AHEAD = 60
# Small enough for a writer to finish one in a turn, and to spread a large load over many writers.
RECORDS_PER_MESSAGE = 500
_PACKED_BYTES = 250_000
_OWN_KEYS_BYTES = 1000
_KEYS = ("entity", "put", "delete", "at", "received")


class Message(Struct, frozen=True):
    entity: str
    kind: Literal["put", "delete"]
    records: list[Any]
    at: int  # epoch microseconds
    received: int | None = None  # when SQS first had it, if it has
    seed: str = ""  # tells it from an equal message of the same time; see `with_keys`
    made: int | None = None  # the time for its generated keys, if `at` differs from one delivery to the next

    @property
    def lead(self) -> int:
        """How far `at` is past the latest time at which the change can have been made."""
        return 0 if self.received is None else max(0, self.at - self.received)

    def times(self) -> dict[str, str]:
        """What keeps its place among other writes, if it is queued again."""
        return {"at": time_text(self.at)} | (
            {"received": time_text(self.at - self.lead)} if self.lead else {}
        )

    def body(self) -> dict[str, Any]:
        return {"entity": self.entity, self.kind: self.records, **self.times()}


def time_text(microseconds: int) -> str:
    return datetime_text(EPOCH + microseconds * MICROSECOND)


def parse_time(value: Any, key: str = "at") -> int:
    try:
        return (DATETIME.coerce(value) - EPOCH) // MICROSECOND
    except ValueError as error:
        raise Invalid(f"{key}: {error}", key) from None


def parse_message(body: Any, received_at: int, id: str = "") -> Message:
    """Checks a parsed JSON body, but for its records. `id` is SQS's."""
    if not isinstance(body, dict):
        raise Invalid(f"a message must be an object, not {shown(body)}")
    for key in body:
        if key not in _KEYS:
            raise Invalid(f"unknown key {shown(key)} in the message; {choices(key, _KEYS)}", key)
    if not isinstance(body.get("entity"), str):
        raise Invalid("entity: a message must name its entity", "entity")
    if ("put" in body) == ("delete" in body):
        raise Invalid('a message holds either "put" or "delete"')
    kind: Literal["put", "delete"] = "put" if "put" in body else "delete"
    if not isinstance(body[kind], list):
        raise Invalid(f"{kind}: expected a list of records, got {shown(body[kind])}", kind)
    at = received_at if body.get("at") is None else parse_time(body["at"])
    if body.get("received") is not None:
        received_at = min(received_at, parse_time(body["received"], "received"))
    if at > received_at + MAX_SECONDS_AHEAD * 10**6:
        raise Invalid(f"at: {time_text(at)} is more than a minute ahead; check the sender's clock", "at")
    return Message(body["entity"], kind, body[kind], at, received_at, id if body.get("at") is None else "")


def entity_of(layout: Layout, message: Message, tenant: Tenant | None = None) -> Entity:
    try:
        return (tenant or Tenant()).entity(layout.schema, message.entity)
    except NotFound as error:
        raise Invalid(str(error), "entity") from None


def with_keys(layout: Layout, message: Message) -> Message:
    """With generated keys in its records, which are the same at every delivery and stay when it is split."""
    entity = layout.schema.entities.get(message.entity)
    if entity is None or message.kind == "delete" or not makes_new_key(entity, generated := entity.generated):
        return message

    made = message.at if message.made is None else message.made

    def identify(position: int) -> tuple[int, bytes]:
        text = f"{message.seed} {made} {position} ".encode() + body_text(message.records[position])
        return made + position, blake2b(text).digest()

    occasion, records = Occasion(made - message.lead, identify), list(message.records)
    for position, record in enumerate(records):
        if isinstance(record, dict) and makes_new_key(entity, missing := lacking(generated, record)):
            with suppress(RecursionError, ValueError):  # it will be refused
                records[position] = record | occasion.values(missing, position)
    return replace(message, records=records)


def changes_of(layout: Layout, message: Message, now: float, tags: Sequence[Any] = ()) -> WriteRun:
    """`tags` default to positions. Raises Invalid if the message as a whole cannot be applied."""
    entity = entity_of(layout, message)
    check_writable(entity, message.kind)
    if message.at < (now - MAX_MESSAGE_AGE) * 1e6 and not entity.append_only and not entity.newest_by:
        cause = "is more than 30 days old, so it might bring back a deleted item"
        raise Invalid(f"at: {time_text(message.at)} {cause}", "at")
    delete = message.kind == "delete"
    occasion = Occasion(message.at - message.lead)
    checked = check_records(entity, message.records, delete_fields(entity) if delete else None, occasion)
    for position in checked.errors:
        if isinstance(record := message.records[position], Unparsed):
            checked.errors[position] = Invalid(record.cause)
    tags = tags or range(len(message.records))
    return WriteRun(layout, entity, checked, tags, now, message.at - message.lead, delete, message.lead)


def inseparable(last_first: Iterable[Any], tied: int = 1) -> Any:
    """The records of one key as one element for `pack`: the last, after as many of the others as a message holds.

    The writer stores an earlier one if it has to reject those after it. The last `tied` have one version, so none
    of them may be left out: the first stays, and the others are reported.
    """
    records = iter(last_first)
    last = next(records)
    if (previous := next(records, None)) is None:
        return last
    texts = [body_text(last)]
    room = MAX_MESSAGE_BYTES - _OWN_KEYS_BYTES - legal_size(texts[0])
    for count, text in enumerate(map(body_text, chain([previous], records)), 2):
        if text != texts[-1]:
            if (room := room - legal_size(text) - 1) < 0:
                if count <= tied:
                    raise TooLarge(
                        f"{tied:,} records have one key and version, and differ; send only one of them"
                    )
                break
            texts.append(text)
    return Raw(b",".join(reversed(texts)))


def pack(message: Message) -> Iterator[bytes]:
    """The message as bodies that fit SQS. They share one time, so a key's records must be `inseparable`."""
    for texts in in_groups(map(body_text, message.records), len, RECORDS_PER_MESSAGE, _PACKED_BYTES):
        body = body_text(replace(message, records=list(map(Raw, texts))).body())
        if len(texts[0]) > _PACKED_BYTES and legal_size(body) > MAX_MESSAGE_BYTES:
            raise TooLarge(f"a record takes {len(texts[0]):,} bytes as JSON, and a queue message holds 1 MiB")
        yield body
