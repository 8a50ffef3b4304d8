"""Sends out the changes in a batch of a table's stream records."""

from collections.abc import Sequence

from shardline.catalog.compile import sort_prefixes
from shardline.catalog.layout import Layout
from shardline.feed.bus import put_changes
from shardline.feed.change import Change
from shardline.feed.records import change_in, correction, swept_from
from shardline.format.images import StreamRecord
from shardline.schema.model import Entity
from shardline.table.backend import Backend

_READS_IN_FLIGHT = 16


def forward_records(backend: Backend, records: Sequence[StreamRecord], deadline: float) -> list[Change]:
    """Returns what went out. Records may come again, and then give the same revisions."""
    if not _published(backend.lease.current(), records):
        return []
    # A writer may know of a field or a move that the lease does not.
    layout = backend.lease.current(max_age=0)
    published = _published(layout, records)
    changes = [change_in(layout, *pair) for pair in published]
    swept = [(*pair, home) for pair in published if (home := swept_from(layout, *pair))]
    items = backend.scheduler.map(
        lambda one: backend.tables.get(one[2], True, deadline), swept, _READS_IN_FLIGHT
    )
    changes += [correction(layout, *one[:2], item) for one, item in zip(swept, items, strict=True)]
    return put_changes(backend, list(filter(None, changes)), deadline)


def _published(layout: Layout, records: Sequence[StreamRecord]) -> list[tuple[Entity, StreamRecord]]:
    schema = layout.schema
    prefixes = [(schema.entities[name], sort_prefixes(layout.catalog, name)) for name in schema.published]
    return [
        (entity, one) for one in records for entity, starts in prefixes if one.sort_key.startswith(starts)
    ]
