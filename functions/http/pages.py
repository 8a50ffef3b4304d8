"""Pages of a query, of a count and of a batch-get, as the API gives them."""

from collections.abc import Iterator, Sequence, Sized
from functools import partial
from typing import Any

from shardline.errors import Invalid, TooLarge
from shardline.format.decoder import Decoder, Row, texts_of
from shardline.format.visibility import is_visible
from shardline.functions.http.body import JsonBody
from shardline.read.pages import PAGE_SECONDS, Discard, PageEnd, page_in, read_page
from shardline.read.walk import CollectionWalk, Walk
from shardline.store import Results, Store
from shardline.store.entity import MAX_BATCH_GET_KEYS
from shardline.table.tables import BATCH_GET_KEYS

_FIRST_KEYS = 25  # enough to tell small items from large, and quick to read
_ROUND_BYTES = 8 << 20
_TEXT_AT_ONCE = 1 << 20


def json_page(
    results: Results[Any], most_bytes: int, gzip: bool = False, seconds: float = PAGE_SECONDS
) -> bytes:
    """Its items take at most `most_bytes`, after any compression."""
    walk = results.walk(Decoder.texts, paged=True)
    entities = list(walk.members) if isinstance(walk, CollectionWalk) else None
    body, end = page_in(
        partial(JsonBody, most_bytes, gzip, entities, walk.plan.lookup.fan_out), walk, seconds
    )
    return body.finish(**_ending(walk, end), previous=end.previous)


def count_page(results: Results[Any], seconds: float = PAGE_SECONDS) -> dict[str, Any]:
    """The counts of pages add up."""
    walk = results.walk(None)
    end = read_page(walk, Discard(), walk.query.limit, seconds)
    return {"count": end.count} | _ending(walk, end)


def json_batch(
    store: Store, name: str, keys: list[Any], most_bytes: int, gzip: bool, *, _fields: Any, _consistent: bool
) -> bytes:
    """Each item, or null for a miss. Reads a bounded amount at a time, and stops once the body is full."""
    if len(keys) > MAX_BATCH_GET_KEYS:
        raise Invalid(f"keys: at most {MAX_BATCH_GET_KEYS:,} in one call, not {len(keys):,}", "keys")
    layout, addresses, fields = store[name].locate(keys, _fields, 0)
    backend, body, decoder = store.backend, JsonBody(most_bytes, gzip), layout.decoder(name, fields)
    deadline = backend.tables.client.deadline()
    done, units = 0, 0.0
    width = BATCH_GET_KEYS if len(addresses) <= BATCH_GET_KEYS else _FIRST_KEYS
    while some := addresses[done : done + width]:
        found = backend.tables.get_many(some, _consistent, deadline)
        units += found.read_units
        for rows in _runs(decoder, [found.items.get(address) for address in some], backend.now()):
            done += (taken := body.add(texts_of(rows)))
            if taken < len(rows):
                fix = "ask for fewer keys or _fields"
                raise TooLarge(f"keys: only the first {done:,} items fit in one response; {fix}", "keys")
        largest = max(map(len, found.items.values()), default=1)
        width = max(_FIRST_KEYS, _ROUND_BYTES // largest)
    if not store[name].is_current(layout):
        return json_batch(store, name, keys, most_bytes, gzip, _fields=_fields, _consistent=_consistent)
    return body.finish(read_units=units)


def _ending(walk: Walk, end: PageEnd) -> dict[str, Any]:
    ending = {"cursor": end.cursor, "read_units": end.read_units}
    if not walk.query.explain:
        return ending
    spent = {"requests": walk.scatter.requests, "items_read": walk.scatter.ahead.evaluated}
    return ending | {"explain": walk.explain() | spent}


def _runs(decoder: Decoder, stored: Sequence[Sized | None], now: float) -> Iterator[list[Row]]:
    rows: list[Row] = []
    size = 0
    for raw in stored:
        item = None if raw is None else decoder.item(raw)
        rows += decoder.rows([item]) if item is not None and is_visible(item.expiry.value, now) else [None]
        if (size := size + len(raw or ())) > _TEXT_AT_ONCE:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows
