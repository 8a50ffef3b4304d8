"""Tells the workers of a hot partition. They split it, so a writer needs no right to change the catalog."""

from contextlib import suppress

from shardline.errors import ShardlineError
from shardline.queue.sqs import queue_at
from shardline.schema.jsontext import to_json
from shardline.table.backend import Backend
from shardline.table.heat import HotPartition

_REPORT_SECONDS = 1.0


def reporting_heat(backend: Backend) -> Backend:
    def report(hot: HotPartition) -> None:
        with suppress(ShardlineError):  # while it stays hot, it is reported again
            queue = queue_at(backend, backend.lease.current().catalog.resources.backfill_queue_url)
            queue.send([to_json(hot)], backend.scheduler.monotonic() + _REPORT_SECONDS)

    backend.heat.report = report
    return backend
