"""Parallel scans of whole tables, in no order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any

from msgspec.structs import replace

from shardline.aws.flow import RateLimit
from shardline.aws.retry import PATIENCE_SECONDS
from shardline.aws.scheduler import Tasks
from shardline.catalog.layout import Layout
from shardline.errors import Unavailable
from shardline.format.answers import PageReply, StartKey, in_portions, raw_page
from shardline.format.decoder import Decoder, Row
from shardline.format.paths import AccessPath, Prefixes
from shardline.format.router import is_home
from shardline.format.visibility import is_visible
from shardline.read.query import Query
from shardline.read.walk import Form, form_for
from shardline.schema.conditions import all_hold
from shardline.table.backend import Backend
from shardline.table.tables import Segment, Tables

PAGES_IN_FLIGHT = 8  # of up to 1 MB each. More add memory and no speed, as decoding is then the limit
# More segments than that, since a partition lies in one segment and some are far larger than others.
SEGMENTS = 32


class Overtaken(Unavailable):
    """A move ended during a scan."""


class ScanPages:
    """Iterating gives each page of `count` tables, with its table's number. `rate` caps read units a second."""

    def __init__(
        self,
        tables: Tables,
        count: int,
        prefixes: Sequence[Prefixes],
        decode: Callable[[Any], PageReply[Any]] = raw_page,
        consistent: bool = True,
        rate: float = inf,
    ) -> None:
        self.requests, self.read_units = 0, 0.0
        self._scheduler, self._width = tables.client.scheduler, tables.client.read_width
        self._read = partial(tables.scan, prefixes=prefixes, decode=decode, consistent=consistent)
        self._limit = RateLimit(self._scheduler.monotonic, rate, credit=1)
        self._most = int(min(PAGES_IN_FLIGHT, rate / 512 + 1))  # a page costs up to 256 units
        total = -(-SEGMENTS // count)
        self._waiting: deque[tuple[Segment, StartKey | None]] = deque(
            (Segment(table, number, total), None) for number in range(total) for table in range(count)
        )
        self._tasks: Tasks[tuple[Segment, StartKey | None], PageReply[Any]] = Tasks(self._scheduler)

    def __iter__(self) -> Iterator[tuple[int, PageReply[Any]]]:
        clock = self._scheduler.monotonic
        progress_at = clock()
        self._ask()
        while self._tasks.running:
            for (segment, start), page in self._tasks.collect(inf, most=1):
                if isinstance(page, BaseException):
                    # Waited out here, since a long wait in a thread would outlast Ctrl-C.
                    if not isinstance(page, Unavailable) or clock() > progress_at + PATIENCE_SECONDS:
                        raise page
                    self._waiting.append((segment, start))
                    self._ask()
                    continue
                self._limit.spend(page.read_units)
                self.requests += 1
                self.read_units += page.read_units
                if page.last_evaluated_key:
                    self._waiting.append((segment, page.last_evaluated_key))
                self._ask()
                yield segment.table, page
                progress_at = clock()

    def _ask(self) -> None:
        while self._waiting and self._tasks.running < min(self._most, self._width.limit):
            self._scheduler.sleep(self._limit.free_at - self._scheduler.monotonic())
            segment, start = self._waiting.popleft()
            self._tasks.start((segment, start), partial(self._read, segment, start=start))


class Scan:
    """Iterating gives an entity's matches, as lists of rows. The counts rise as it goes on.

    Conditions are tested here, since DynamoDB bills for every item that it looks at.
    """

    def __init__(
        self,
        backend: Backend,
        layout: Layout,
        entity: str,
        query: Query,
        form: Form | None = Decoder.rows,
        rate: float = inf,
    ) -> None:
        self.entity, self.query, self.items = layout.schema.entity(entity), query, 0
        layout.check_ready(entity)
        self._backend, self._path = backend, layout.table(entity)
        self._strays, self._form = layout.may_have_strays(entity), form_for(form, query)
        self._decoder = layout.decoder(entity, query.fields if form else ())
        self._tested = layout.decoder(entity, tuple({c.field: None for c in query.conditions}))
        self.pages = ScanPages(
            backend.tables,
            self._path.placement.tables,
            [self._path.prefixes],
            self._rows,
            query.consistent,
            rate,
        )

    @property
    def read_units(self) -> float:
        return self.pages.read_units

    def __iter__(self) -> Iterator[list[Row]]:
        for _, page in self.pages:
            check_unmoved(self._backend, self.entity.name, self._path)
            rows = page.items[: self.query.limit and self.query.limit - self.items]
            self.items += len(rows)
            if rows:
                yield rows
            if self.items == self.query.limit:
                return

    def _rows(self, body: Any) -> PageReply[Row]:
        rows: list[Row] = []
        decode = raw_page if self.query.conditions else self._decoder.page
        page = in_portions(
            decode, lambda items: rows.extend(self._form(self._decoder, self._matches(items))), body
        )
        return replace(page, items=rows)

    def _matches(self, items: list[Any]) -> list[Any]:
        now, conditions, tested = self._backend.now(), self.query.conditions, self._tested

        def shows(item: Any) -> bool:
            return is_visible(item.expiry.value, now) and (
                not self._strays or is_home(self._path, item.partition_key.value, item.position.value)
            )

        if not conditions:
            return list(filter(shows, items))
        return [
            self._decoder.item(raw)
            for raw, item in zip(items, map(tested.item, items), strict=True)
            if shows(item) and all_hold(conditions, tested.record(item))
        ]


def check_unmoved(backend: Backend, entity: str, table: AccessPath) -> None:
    """After reading, since writers may by then have stopped keeping these places whole."""
    if not backend.lease.current().keeps(entity, table):
        raise Overtaken(f"the items of {entity} were moved during this scan; start it again")
