"""One query under way: it plans, opens the lanes, and hands out matching rows in order."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from math import ceil
from typing import Any

from msgspec.structs import replace

from shardline import names
from shardline.catalog.layout import BACKFILL_RETRY_SECONDS, Layout
from shardline.errors import Invalid, Unavailable
from shardline.format.answers import PageReply, in_portions, raw_page
from shardline.format.decoder import Decoder, Row, position_of
from shardline.format.keys import END, after
from shardline.format.paths import AccessPath, partition_hash
from shardline.format.router import Address, Place, is_home
from shardline.format.stamps import etag_of
from shardline.format.visibility import is_visible
from shardline.names import ETAG_KEY
from shardline.read.ahead import WINDOW_BYTES, LaneRead, ReadAhead
from shardline.read.cursor import Cursor, decode_cursor, encode_cursor, fingerprint
from shardline.read.cuts import SortKeyShape
from shardline.read.lanes import Fetched, lanes_of
from shardline.read.merge import Merge, Run
from shardline.read.planner import Plan, plan
from shardline.read.query import Query
from shardline.read.scatter import Scatter
from shardline.schema.conditions import all_hold
from shardline.schema.jsontext import to_json
from shardline.schema.model import Entity
from shardline.table.backend import Backend
from shardline.table.queries import RangeQuery
from shardline.table.tables import BATCH_GET_KEYS

_MOST_FETCHED = 32 * BATCH_GET_KEYS
_PAST_A_COPY = 1  # items to read on, until a page ends with one that counts

# Gives items their final shape as each page arrives, while their values are still in the processor's cache.
Form = Callable[[Decoder, list[Any]], list[Row]]


class Walk:
    """Of one entity. Without a `form` it only counts, and reads no fields."""

    def __init__(
        self,
        backend: Backend,
        layout: Layout,
        entity: Entity,
        query: Query,
        form: Form | None,
        name: str = "",
    ) -> None:
        """Its cursors are tied to `name`, or else to the entity's."""
        counting = form is None
        self._form = form_for(form, query)
        self._backend, self._layout, self._entity, self.query = backend, layout, entity, query
        self.scheduler = backend.scheduler
        self._print = fingerprint((name or entity.name) + " count" * counting, entity, query)
        cursor = decode_cursor(query.cursor, self._print) if query.cursor else None
        self._cursor, self.backward = cursor, bool(cursor and cursor.backward)
        self._asked = replace(query, fields=(), limit=None) if counting else query
        self.plan = self._plan(self._asked, cursor.path if cursor else None)
        self.start = self._given = cursor.position_after(self._shared_prefix()) if cursor else None
        self._other_units = 0.0
        self._fetched = self._fetched_bytes = self._passed = 0
        self._open()

    @property
    def read_units(self) -> float:
        return self.scatter.read_units + self._other_units

    def cursor_at(self, position: str) -> str:
        """For going on the same way."""
        cursor = Cursor(self.plan.path.label, position.removeprefix(self._shared_prefix()), self.backward)
        return encode_cursor(cursor, self._print)

    def cursor_behind(self) -> str | None:
        """For going the other way from where this began."""
        return encode_cursor(self._cursor.turned(), self._print) if self._cursor else None

    def take(self, wanted: int, deadline: float) -> Run:
        """The next rows, if any; perhaps more than `wanted`. Raises Unavailable at the deadline."""
        run = self._take(wanted, deadline)
        ahead = self.scatter.ahead
        if piece_size := ahead.piece_size:
            self._backend.earlier_reads[self._entity.name, self.plan.path.name] = piece_size, ahead.evaluated
        # After reading, since writers may by then have stopped keeping these places whole.
        current = self._backend.lease.current(deadline=max(deadline, self._backend.tables.client.deadline()))
        if current is not self._layout and not self._is_kept(current):
            self._follow(current)
            return Run([], [], self._given)
        self._given = run.position or self._given
        return run

    def explain(self) -> dict[str, Any]:
        lookup = self.plan.lookup
        return {
            "path": str(lookup.path),
            "index": lookup.path.index,
            "order": "descending" if self.plan.descending else "ascending",
            "fan_out": lookup.fan_out,
            "split": any(partition_hash(text) in lookup.path.placement.splits for text in lookup.partitions),
            "partitions": lookup.partition_values(),
            "ranges": lookup.range_values(),
            "filters": list(map(str, lookup.filters)),
            "fetches_items": not self.plan.covering,
        }

    def _open(self) -> None:
        including = bool(self._cursor and self._cursor.including) and self._given is self.start
        tables, descending = self._backend.tables, self.plan.descending != self.backward
        lanes = lanes_of(self.plan.lookup, descending, self._given, including)
        self._strays = bool(self.plan.path.index) and self._layout.may_have_strays(self._entity.name)
        self._requests = RangeQuery(tables, self.plan.path, self.query.consistent)
        shape = self._prepare(self._requests)
        earlier = self._backend.earlier_reads.get((self._entity.name, self.plan.path.name), (0, 0))
        self.scatter = Scatter(tables, ReadAhead(Merge(lanes, descending), shape, earlier), self._fetch)

    def _take(self, wanted: int, deadline: float) -> Run:
        if self.plan.covering:
            return self.scatter.take(wanted, wanted, deadline)
        entries = ceil(wanted * (self._fetched + 1) / (self._passed + 1))
        affordable = (
            WINDOW_BYTES * self._fetched // self._fetched_bytes if self._fetched_bytes else BATCH_GET_KEYS
        )
        most = max(1, min(entries, affordable, _MOST_FETCHED))
        return self._from_table(self.scatter.take(most, entries, deadline), deadline)

    def _is_kept(self, current: Layout) -> bool:
        name = self._entity.name
        return current.keeps(name, self.plan.path) and current.keeps(name, self._layout.table(name))

    def _follow(self, layout: Layout) -> None:
        """Goes on from the same position in the places of a newer layout."""
        name, was = self._entity.name, self.plan
        gone = Unavailable(f"a deploy took away what this query of {name} was reading; start it again")
        entity = layout.schema.entities.get(name)
        needed = {*was.fields, *(condition.field for condition in self.query.conditions)}
        if entity is None or not needed <= entity.fields.keys():
            raise gone
        self._layout, self._entity = layout, entity
        try:
            asked = self._asked if self._asked.fields is not None else self._same_fields(was)
            plan = self._plan(asked, was.path.label if self._given else None)
        except Invalid:
            raise gone from None
        if self._given and plan.path.sort_prefix != was.path.sort_prefix:
            raise gone
        self.plan, self._other_units = plan, self.read_units
        self._open()

    def _same_fields(self, plan: Plan) -> Query:
        return replace(self._asked, fields=plan.fields)

    def _plan(self, query: Query, pinned: str | None) -> Plan:
        return plan(self._entity, self._layout.paths(self._entity.name), query, pinned)

    def _shared_prefix(self) -> str:
        """Of all positions. Cursors leave it out, so that they hold in another layout of the same order."""
        # In format 1 no layout changes it, and cursors that release 0.1.0 gave out hold it.
        return "" if self._layout.catalog.format == 1 else self.plan.path.sort_prefix

    def _prepare(self, requests: RangeQuery) -> SortKeyShape | None:
        """Decides what is asked for and how it is decoded. Returns the keys' shape, if a lane may be cut."""
        entity, path = self._entity, self.plan.path
        fields = self.plan.fields if self.plan.covering else ()
        self._decoder = self._layout.decoder(entity.name, fields, path.sort_attribute)
        self._decode: Callable[[Any], PageReply[Any]] = self._decoder.page
        attributes = [entity.fields[name].attribute for name in fields] + [names.STAMP] * self.query.etags
        requests.project(
            attributes + [names.PARTITION_KEY, names.SORT_KEY] * (self._strays or not self.plan.covering)
        )
        # Tombstones have no index keys. An append_only entity has some if a move made it so.
        # A move that took `expires` away leaves it on the items that were due.
        if not path.index or entity.expires or self._layout.catalog.flipped_at:
            requests.keep_visible(self._backend.now)
        for condition in self.plan.lookup.filters:
            if path.holds([condition.field]):
                requests.keep_matching(entity.fields[condition.field], condition)
        parts = [(path.key_type(entity.fields[n]), n in path.descending) for n in path.sort + path.ties]
        return SortKeyShape(path.sort_prefix, parts)

    def _fetch(self, read: LaneRead, deadline: float) -> Fetched:
        place, span = read.lane.place, (read.subrange.low, read.subrange.high)
        table = self._layout.table(self._entity.name) if self._strays and not read.from_far_end else None
        fetched = Fetched([], [], 0, None, 0, 0)

        def take(items: list[Any]) -> None:
            if table:
                items = [one for one in items if is_home(table, one.partition_key.value, one.sort_key.value)]
            positions, rows = self._rows(items, place)
            fetched.keys += positions
            fetched.rows += rows

        forward, decode = read.lane.descending == read.from_far_end, partial(in_portions, self._decode, take)
        reply, limit = None, read.limit
        # An item's two copies have one index key, and the next page would start past both.
        while reply is None or (table and _ends_with_a_copy(table, reply)):
            reply, size = self._requests.page(place, span, limit, forward, decode, deadline, after=reply)
            fetched.evaluated += reply.scanned_count
            fetched.read_units += reply.read_units
            fetched.size += size
            limit = _PAST_A_COPY
        fetched.last = reply.last(self.plan.path.sort_attribute)
        return fetched

    def _rows(self, items: list[Any], place: Place) -> tuple[list[str], list[Row]]:
        """With their positions."""
        positions = list(map(position_of, items))
        if self.plan.covering:
            return positions, self._form(self._decoder, items)
        return positions, [Address(place.table, one.partition_key.value, one.sort_key.value) for one in items]

    def _from_table(self, run: Run, deadline: float) -> Run:
        """Swaps index entries for their items, less those that have since changed so as not to belong here."""
        found = self._backend.tables.get_many(run.rows, self.query.consistent, deadline)
        name, attribute, now = self._entity.name, self.plan.path.sort_attribute, self._backend.now()
        wanted = self._layout.decoder(name, self.plan.fields, attribute)
        tested = self._layout.decoder(name, tuple({c.field: None for c in self.query.conditions}), attribute)

        def belongs(position: str, address: Address) -> bool:
            if address not in found.items:
                return False
            item = tested.item(found.items[address])
            key = position[: position.rfind(END) + 1]  # without its lane's suffix
            in_place = item.position.value == key and is_visible(item.expiry.value, now)
            return in_place and all_hold(self.query.conditions, tested.record(item))

        kept = list(map(belongs, run.keys, run.rows))
        rows = self._form(wanted, [wanted.item(found.items[address]) for address in compress(run.rows, kept)])
        self._other_units += found.read_units
        self._fetched += len(kept)
        self._fetched_bytes += sum(map(len, found.items.values()))
        self._passed += len(rows)
        return Run(list(compress(run.keys, kept)), rows, run.position)


class CollectionWalk(Walk):
    """Of all the entities that share a partition, with one request to each shard. A row is (entity, item)."""

    def __init__(
        self, backend: Backend, layout: Layout, members: list[Entity], query: Query, form: Form | None
    ) -> None:
        self.members = {entity.name: layout.decoder(entity.name) for entity in members}
        self._owners = {layout.table(entity.name).sort_prefix: entity.name for entity in members}
        self._position = layout.decoder(members[0].name, ())
        super().__init__(backend, layout, members[0], query, form, members[0].collection)

    def _plan(self, query: Query, pinned: str | None) -> Plan:
        entity = self._entity
        listed = {condition.field for condition in query.conditions if condition.op in ("eq", "in")}
        if listed != set(entity.partition) or any(c.field not in listed for c in query.conditions):
            raise Invalid(
                f"the collection {entity.collection} is asked by {', '.join(entity.partition)} alone"
            )
        if query.fields or query.sort:
            raise Invalid("a collection takes no _fields or _sort; query one of its entities for those")
        tables = [own.table for name, own in self._layout.catalog.entities.items() if name in self.members]
        if {table.sort_prefix for table in tables} != self._owners.keys():
            raise Invalid(f"the collection {entity.collection} has changed")
        if any(table.placement != tables[0].placement for table in tables):
            raise Unavailable(
                f"the entities of {entity.collection} are being moved together", BACKFILL_RETRY_SECONDS
            )
        # Its order changes with that of any member.
        path = replace(self._layout.table(entity.name), reordered=max(table.reordered for table in tables))
        chosen = plan(entity, [path], query, pinned)
        span = (min(self._owners), after(max(self._owners)))
        return replace(chosen, lookup=replace(chosen.lookup, ranges=[span]))

    def _same_fields(self, plan: Plan) -> Query:
        return self._asked

    def _shared_prefix(self) -> str:
        return ""

    def _prepare(self, requests: RangeQuery) -> None:
        self._decode = raw_page
        requests.keep_visible(self._backend.now)

    def _rows(self, items: list[Any], place: Place) -> tuple[list[str], list[Row]]:
        positions, rows = [], []
        for raw in items:
            position = position_of(self._position.item(raw))
            owners = (name for start, name in self._owners.items() if position.startswith(start))
            if entity := next(owners, None):
                decoder = self.members[entity]
                [row] = self._form(decoder, [decoder.item(raw)])
                positions.append(position)
                rows.append((entity, row))
        return positions, rows


def _ends_with_a_copy(table: AccessPath, reply: PageReply[Any]) -> bool:
    key = reply.last(names.PARTITION_KEY)
    return key is not None and not is_home(table, key, reply.last(names.SORT_KEY) or "")


def form_for(form: Form | None, query: Query) -> Form:
    return partial(_with_etags, form) if form and query.etags else form or Decoder.rows


def _with_etags(form: Form, decoder: Decoder, items: list[Any]) -> list[Row]:
    """Of records or JSON texts. Other forms see to their own."""
    rows = form(decoder, items)
    for number, (row, item) in enumerate(zip(rows, items, strict=True)):
        tagged = {ETAG_KEY: etag_of(item.stamp.value)}
        if isinstance(row, bytes):
            rows[number] = b"%b,%b" % (row[:-1], to_json(tagged)[1:])
        elif isinstance(row, dict):
            row |= tagged
    return rows
