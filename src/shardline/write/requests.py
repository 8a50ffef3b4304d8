"""Single writes as callers word them, checked against the schema."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, repeat
from secrets import token_hex
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from shardline.errors import Invalid, NotFound
from shardline.schema.conditions import Condition, parse_conditions
from shardline.schema.generate import Occasion, lacking, provisional, update_times
from shardline.schema.model import Entity, Schema, choices
from shardline.schema.records import Record, check_key, check_record, check_records, to_records, with_sources
from shardline.schema.tenants import Tenant
from shardline.schema.types import shown
from shardline.write.edits import VERBS, FieldEdit, parse_edits, words_object

WriteKind = Literal["put", "update", "delete", "check"]
KINDS: tuple[WriteKind, ...] = ("put", "update", "delete", "check")
PATCH_WORDS = (*VERBS, "if")


class Write(Struct, frozen=True):
    entity: Entity
    kind: WriteKind
    key: Record
    values: Record = {}  # put: the item. delete: its `newest_by` value
    given: Mapping[str, Any] = {}  # a put's item as the caller gave it
    # Of the fields that a put lacks, those that a stored item's values replace.
    provisional: tuple[str, ...] = ()
    edits: tuple[FieldEdit, ...] = ()  # of an update
    conditions: tuple[Condition, ...] = ()
    words: Mapping[str, Any] = {}  # its edits and conditions as the caller gave them
    if_match: tuple[str, ...] | None = None  # ETags, or "*"
    if_none_match: tuple[str, ...] | None = None
    creates: bool = False  # a put that must find no item
    restores: bool = False  # it replaces any stored version, and an append_only item too

    @property
    def has_etags(self) -> bool:
        return self.if_match is not None or self.if_none_match is not None

    @property
    def has_conditions(self) -> bool:
        return bool(self.conditions) or self.creates or self.has_etags

    @property
    def generates_key(self) -> bool:
        """Whether each try of it names another item."""
        keyed = with_sources(self.entity, self.entity.key) if self.kind == "put" else set()
        return any(f.name in keyed and self.given.get(f.name) is None for f in self.entity.generated)

    @property
    def accumulates(self) -> bool:
        """Whether making it twice would differ from making it once. Removing from a list by position does."""
        return any(
            e.verb in ("add", "append") or (e.verb == "remove" and "".join(e.path[-1:]).isdecimal())
            for e in self.edits
        )


def check_writable(entity: Entity, kind: str) -> None:
    if entity.rollup and kind != "check":
        raise Invalid(f"{entity.name} is a rollup, and read-only; write to {entity.rollup.of}")
    if entity.append_only and kind in ("update", "delete"):
        raise Invalid(f"{entity.name} is append_only, so it takes no {kind}")


def parse_write(entity: Entity, kind: WriteKind, subject: Any, words: Mapping[str, Any], now: float) -> Write:
    """`subject` is the item of a put, or else the key. `words` are PATCH's."""
    check_writable(entity, kind)
    allowed = PATCH_WORDS if kind == "update" else ("if",)
    for word in words:
        if word not in allowed:
            raise Invalid(f"unknown key {shown(word)} in this {kind}; {choices(word, allowed)}", word)
    asked = words_object(words, "if")
    conditions = tuple(parse_conditions(entity, asked.items())) if asked else ()
    if kind == "put":
        return replace(parse_puts(entity, [subject], now)[0], conditions=conditions, words=words)
    subject = _respelled(entity, subject)
    version = entity.newest_by
    if kind == "delete" and version and isinstance(subject, Mapping) and version in subject:
        if subject[version] is not None:
            key = check_record(entity, subject, (*entity.key, version))
            return Write(entity, kind, key, {version: key.pop(version)}, conditions=conditions, words=words)
        subject = {name: value for name, value in subject.items() if name != version}
    key = check_key(entity, subject)
    edits = parse_edits(entity, key, words) if kind == "update" else ()
    return Write(entity, kind, key, edits=edits, conditions=conditions, words=words)


def split_write(schema: Schema, words: Any, tenant: Tenant) -> tuple[Entity, WriteKind, Any, dict[str, Any]]:
    """One element of a transaction's `writes`, as the arguments of `parse_write`."""
    kinds = [kind for kind in KINDS if isinstance(words, Mapping) and kind in words]
    if len(kinds) != 1 or "entity" not in words:
        raise Invalid('expected an object with "entity" and one of "put", "update", "delete" and "check"')
    try:
        entity = tenant.entity(schema, words["entity"])
    except NotFound as error:
        raise Invalid(str(error), "entity") from None
    rest = {word: value for word, value in words.items() if word not in ("entity", kinds[0])}
    return entity, kinds[0], words[kinds[0]], rest


def parse_puts(entity: Entity, subjects: Sequence[Any], now: float) -> list[Write]:
    """Without conditions. Many take far less time together than one by one."""
    given = subjects = [_respelled(entity, one) for one in subjects] if entity.aliases else subjects
    unsettled: Iterable[tuple[str, ...]] = repeat(())
    if entity.generated:
        moments = count(int(now * 1e6))  # a microsecond apart, as a time may be part of the key
        subjects, given, unsettled = zip(*map(_generated, repeat(entity), subjects, moments), strict=True)
    checked = check_records(entity, subjects)
    if checked.errors:
        raise checked.errors[min(checked.errors)]
    keys = to_records({name: checked.columns[name] for name in entity.key})
    return list(map(Write, repeat(entity), repeat("put"), keys, checked.records(), given, unsettled))


def new_seed(now: float) -> str:
    return f"{int(now * 1e6)} {token_hex(16)}"


def with_keys_from(seed: str | None, writes: list[Write]) -> list[Write]:
    """Those that generate their keys get the ones that this seed always gives them."""
    if not seed:
        return writes

    def keyed(position: int, write: Write) -> Write:
        entity, at = write.entity, int(seed.split()[0]) + position
        occasion = Occasion(at, lambda _: (at, f"{seed} {position}".encode()))
        record = check_record(
            entity, {**write.given, **occasion.values(lacking(entity.generated, write.given), 0)}
        )
        return replace(write, key={name: record[name] for name in entity.key}, values=record)

    return [keyed(position, write) if write.generates_key else write for position, write in enumerate(writes)]


def _respelled(entity: Entity, subject: Any) -> Any:
    return entity.respelled(subject) if entity.aliases and isinstance(subject, Mapping) else subject


def _generated(entity: Entity, subject: Any, at: int) -> tuple[Any, Any, tuple[str, ...]]:
    """A put's item with its generated values, and the write's `given` and `provisional`."""
    if not isinstance(subject, Mapping):
        return subject, subject, ()
    # An item that was read and is put back still holds the time of its last write.
    given = {**subject, **dict.fromkeys(update_times(entity, 0))}
    missing = lacking(entity.generated, given)
    return given | Occasion(at).values(missing, 0), given, provisional(entity, missing)
