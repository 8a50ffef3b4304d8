"""Reads and writes of one entity."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from msgspec.structs import replace

from shardline.aws.retry import PATIENCE_SECONDS
from shardline.catalog.layout import Layout
from shardline.errors import Invalid, ShardlineError, Unreadable
from shardline.format.decoder import Decoder
from shardline.format.router import Address
from shardline.format.stamps import etag_of
from shardline.format.visibility import is_visible
from shardline.read.query import parse_query
from shardline.schema.model import Entity
from shardline.schema.records import check_key, check_records
from shardline.store.arguments import as_copies, as_etags, as_flag, as_seconds, merged
from shardline.store.context import Context
from shardline.store.models import Binding, Writable, binding_of
from shardline.store.put_many import hand_over
from shardline.store.results import Results, ScanResults
from shardline.wording import counted
from shardline.write.batch import BatchWriter, Tally
from shardline.write.requests import Write, WriteKind, parse_write

if TYPE_CHECKING:
    from shardline.store.results import PlainResults

MAX_BATCH_GET_KEYS = 1000
_KEYS_AT_ONCE = 12_800  # two rounds of as many requests as may be in flight

M = TypeVar("M")
T = TypeVar("T")
Fields = Mapping[str, Any]
ETags = str | Sequence[str] | None
Located = tuple[Layout, list[Address], tuple[str, ...] | None]


class Item(dict[str, Any]):
    """An item's fields, and the ETag of this revision of it."""

    __slots__ = ("_stamp",)

    def __init__(self, fields: Any = (), stamp: str = "") -> None:
        super().__init__(fields)
        self._stamp = stamp

    @property
    def etag(self) -> str:
        return etag_of(self._stamp)


class Incomplete(ShardlineError):
    """`put_many` stored all but these, which are given by their positions in its input."""

    def __init__(self, rejected: dict[int, Invalid], unwritten: list[int], tally: Tally, cause: str) -> None:
        parts = []
        if rejected:
            parts.append(f"{len(rejected):,} rejected (first, at {min(rejected)}: {rejected[min(rejected)]})")
        if unwritten:
            parts.append(f"{len(unwritten):,} not written in time ({cause})")
        super().__init__(f"{counted(tally.written, 'record')} written; " + "; ".join(parts))
        self.rejected, self.unwritten, self.tally = rejected, sorted(unwritten), tally


class EntityStore(Generic[M]):
    """Conditions and keys go in as keywords, or in a mapping where a field's name is no Python name."""

    def __init__(self, context: Context, name: str, model: type[M] | None = None) -> None:
        self._context, self._model = context, model
        self._binding: Binding | None = None  # of the model, to the entity as it was last seen
        self.name = name

    @overload  # without a model it may be a collection, whose rows are pairs
    def query(
        self: "EntityStore[Item]", conditions: Fields | None = None, /, **more: Any
    ) -> "PlainResults": ...
    @overload
    def query(self, conditions: Fields | None = None, /, **more: Any) -> Results[M]: ...
    def query(self, conditions: Fields | None = None, /, **more: Any) -> Results[Any]:
        pairs = merged("conditions", conditions, more).items()
        return Results(self._context, self.name, pairs, model=self._model)

    def scan(
        self, conditions: Fields | None = None, /, *, _rate: float | None = None, **more: Any
    ) -> Results[M]:
        """Looks through every item of every table. `_rate` caps read units a second."""
        pairs = merged("conditions", conditions, more).items()
        return ScanResults(self._context, self.name, pairs, model=self._model).paced(_rate)

    def scan_text(self, pairs: Iterable[tuple[str, str]], rate: float | None = None) -> Results[Any]:
        return ScanResults(self._context, self.name, pairs, text=True).paced(rate)

    def query_text(self, pairs: Iterable[tuple[str, str]]) -> Results[Any]:
        """From names and values as they are typed in a URL or on a command line."""
        return Results(self._context, self.name, pairs, text=True)

    def count(self, conditions: Fields | None = None, /, **more: Any) -> int:
        return self.query(conditions, **more).count()

    def get(
        self, key: Fields | None = None, /, *, _fields: Any = None, _consistent: bool = False, **more: Any
    ) -> M | None:
        layout, [address], fields = self.locate([merged("a key", key, more)], _fields)
        backend = self._context.backend
        stored = backend.tables.get(address, as_flag("_consistent", _consistent))
        if not self.is_current(layout):
            return self.get(key, _fields=_fields, _consistent=_consistent, **more)
        decoder = layout.decoder(self.name, fields)
        return self._item(decoder, stored and decoder.item(stored))

    def batch_get(
        self, keys: Iterable[Fields], /, *, _fields: Any = None, _consistent: bool = False
    ) -> list[M | None]:
        """In the order of the keys, with None for a miss."""
        items: list[M | None] = []
        backend = self._context.backend
        remaining, consistent = as_copies("keys", keys), as_flag("_consistent", _consistent)
        while some := list(islice(remaining, _KEYS_AT_ONCE)):
            layout = None
            while layout is None or not self.is_current(layout):
                layout, addresses, fields = self.locate(some, _fields, len(items))
                decoder = layout.decoder(self.name, fields)
                found = backend.tables.get_many(addresses, consistent, None, decoder.item).items
            items += [self._item(decoder, found.get(address)) for address in addresses]
        return items

    def put(
        self,
        item: Writable,
        /,
        *,
        if_: Fields | None = None,
        if_match: ETags = None,
        if_none_match: ETags = None,
        idempotency_key: str | None = None,
    ) -> M:
        return self._written(self.write("put", item, {"if": if_}, if_match, if_none_match, idempotency_key))

    def create(self, item: Writable, /, *, idempotency_key: str | None = None) -> M:
        """Raises Conflict if the item exists already."""
        return self._written(self.write("put", item, {}, None, None, idempotency_key, creates=True))

    def update(
        self,
        key: Fields,
        /,
        *,
        set: Fields | None = None,
        add: Fields | None = None,
        remove: Sequence[str] | None = None,
        append: Fields | None = None,
        discard: Fields | None = None,
        if_: Fields | None = None,
        if_match: ETags = None,
        idempotency_key: str | None = None,
    ) -> M:
        words = {"set": set, "add": add, "remove": remove, "append": append, "discard": discard, "if": if_}
        return self._written(self.write("update", key, words, if_match, None, idempotency_key))

    def delete(
        self,
        key: Fields | None = None,
        /,
        *,
        if_: Fields | None = None,
        if_match: ETags = None,
        idempotency_key: str | None = None,
        **more: Any,
    ) -> None:
        self.write("delete", merged("a key", key, more), {"if": if_}, if_match, None, idempotency_key)

    def write(
        self,
        kind: WriteKind,
        subject: Any,
        words: Fields,
        if_match: ETags = None,
        if_none_match: ETags = None,
        idempotency_key: str | None = None,
        creates: bool = False,
    ) -> Item | None:
        """Any single write, in the words of the HTTP API."""
        context = self._context

        def parse(layout: Layout) -> "list[Write]":
            entity = self._entity(layout)
            write = parse_write(entity, kind, context.bind(entity, subject), words, context.backend.now())
            if not creates and if_match is None and if_none_match is None:
                return [write]
            match, none_match = as_etags("if_match", if_match), as_etags("if_none_match", if_none_match)
            return [replace(write, creates=creates, if_match=match, if_none_match=none_match)]

        layout, [write], [decision] = context.commit(parse, idempotency_key)
        if kind == "delete":
            return None
        return Item(layout.decoder(self.name).as_read(decision.record or write.key), decision.stamp or "")

    def put_many(self, items: Iterable[Writable], /, *, patience: float = PATIENCE_SECONDS) -> Tally:
        """Streams items into the table, 25 to a request. Raises Incomplete, after storing the rest, if some fail."""
        rejected: dict[int, Invalid] = {}
        unwritten: list[int] = []
        writer = BatchWriter(
            self._context.backend,
            rejected.__setitem__,
            unwritten.append,
            patience=as_seconds("patience", patience),
        )
        try:
            try:
                hand_over(self._context, self._entity, items, writer)
            finally:  # what the caller has handed over is stored even if its iterator fails
                writer.finish()
        except Exception as error:
            if rejected or unwritten:
                raise Incomplete(rejected, unwritten, writer.tally, writer.last_failure) from error
            raise
        if rejected or unwritten:
            raise Incomplete(rejected, unwritten, writer.tally, writer.last_failure)
        return writer.tally

    def prepare(self, check: Callable[[Entity], T]) -> T:
        """Checks a door's own input against the entity as it is deployed, and as this caller may see it."""
        return self._context.prepare(lambda layout: check(self._entity(layout)))

    def is_current(self, layout: Layout) -> bool:
        """After reading by it. False if a move has left those places, as it may while a process is paused."""
        current = self._context.backend.lease.current()
        return current is layout or current.keeps(self.name, layout.table(self.name))

    def _entity(self, layout: Layout) -> Entity:
        entity = self._context.tenant.entity(layout.schema, self.name)
        if self._model and not (self._binding and self._binding.entity is entity):
            self._binding = binding_of(entity, self._model).for_reading()
        return entity

    def _written(self, item: Item | None) -> M:
        try:
            return self._as_model(item)
        except Unreadable as cause:
            raise Unreadable(f"the write was stored, but {cause}", cause.key, cause.field) from cause

    def _as_model(self, item: Item | None) -> M:
        assert item is not None
        found: Any = self._binding.instance(item, item.etag) if self._binding else item
        return found  # type: ignore[no-any-return]

    def locate(self, keys: list[Any], wanted: Any, first: int | None = None) -> Located:
        """Where the keys live, and which fields are wanted. An error counts the keys from `first`."""

        def locate(layout: Layout) -> Located:
            entity = self._entity(layout)
            fields = None if wanted is None else parse_query(entity, [("_fields", wanted)]).fields
            if self._binding:
                fields = self._binding.fields_instead_of(fields)
            encoder, tenant = layout.encoder(self.name), self._context.tenant
            bound = (
                keys if tenant.claim is None else [tenant.bind(entity, key, writing=False) for key in keys]
            )
            if first is None:
                addresses = [encoder.address(check_key(entity, key)) for key in bound]
            else:
                checked = check_records(entity, bound, entity.key)
                addresses, too_long = encoder.addresses(checked.columns, len(checked.positions))
                if errors := checked.errors | {checked.positions[row]: e for row, e in too_long.items()}:
                    raise errors[min(errors)].within(f"keys[{first + min(errors)}]")
            layout.check_ready(self.name)
            return layout, addresses, fields

        return self._context.prepare(locate)

    def _item(self, decoder: Decoder, stored: Any) -> M | None:
        if stored is None:
            return None
        expiry = stored.expiry.value
        if expiry is not None and not is_visible(expiry, self._context.backend.now()):
            return None
        return self._as_model(Item(decoder.record(stored), stored.stamp.value))
