"""What an operator, a deploy and the stack's own functions do to a stage, besides reading and writing items."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, Any

from shardline.catalog.model import Catalog, Resources, Timing
from shardline.errors import Forbidden, Invalid
from shardline.format.images import StreamRecord
from shardline.queue.sqs import Received
from shardline.read.query import Query
from shardline.read.scan import Scan
from shardline.schema.model import Schema
from shardline.store.context import Context
from shardline.table.backend import Backend

if TYPE_CHECKING:
    from shardline.evolve.kinds import SchemaChange
    from shardline.evolve.status import BackfillStatus, EndedErasure, Status
    from shardline.feed.change import Change
    from shardline.files.sinks import LoadTarget
    from shardline.jobs.runner import TaskReport
    from shardline.queue.consumer import Consumed
    from shardline.queue.redrive import Redriven
    from shardline.recovery.restore import Restore
    from shardline.rollups.fold import Folded
    from shardline.schema.selection import Selection


class Operator:
    """Each call imports what it needs, so that no cold start pays for the others."""

    def __init__(self, context: Context) -> None:
        if context.tenant.claim is not None:
            raise Forbidden("a tenant's store cannot operate the stage")
        self._backend = context.backend

    def status(self) -> "Status":
        from shardline.evolve.status import status_of

        return status_of(self._backend)

    def changes_to(self, schema: Schema) -> "list[SchemaChange]":
        from shardline.evolve.deploy import changes_to

        return changes_to(self._backend, schema)

    def move_cost(self) -> str:
        from shardline.evolve.move_cost import move_cost
        from shardline.table.facts import facts_of

        catalog = self._backend.lease.current().catalog
        count = catalog.settings.table_count
        return move_cost(facts_of(self._backend.tables, count), catalog.schema, catalog.timing)

    def catalog(self) -> Catalog | None:
        """None if the stage is not deployed."""
        return self._backend.catalogs.read()

    def guard(self, schema: Schema, creating: bool, rolling_back: Callable[[], bool]) -> dict[str, str]:
        from shardline.evolve.deploy import guard

        return guard(self._backend, schema, creating, rolling_back)

    def publish(self, schema: Schema, resources: Resources, timing: Timing, creating: bool = False) -> None:
        from shardline.evolve.deploy import publish

        publish(self._backend, schema, resources, timing, creating)

    def rebuild(self, rollup: str, lose_expired: bool = False) -> None:
        from shardline.evolve.deploy import rebuild

        rebuild(self._backend, rollup, lose_expired)

    def sweepable(self) -> list[str]:
        from shardline.evolve.sweeps import sweepable

        return sweepable(self._backend.lease.current(max_age=0).catalog)

    def sweep(self, name: str) -> None:
        from shardline.evolve.deploy import sweep

        sweep(self._backend, name)

    def split(self, entity: str, partition: Mapping[str, str], shards: int, index: str | None = None) -> None:
        """The partition's values are text, as on a command line."""
        from shardline.evolve.splits import split_by_hand

        split_by_hand(self._backend, entity, partition, shards, index)

    def erasable(self, selection: "Selection") -> list[str]:
        """The entities that erasing it would touch."""
        return list(selection.among(self._backend.lease.current(max_age=0).catalog.stored_entities))

    def count_erasable(self, selection: "Selection") -> Mapping[str, int]:
        """By entity, from one scan of the tables."""
        from shardline.jobs.erasure import count_erasable

        return count_erasable(self._backend, selection)

    def ended_erasure(self, name: str) -> "EndedErasure | None":
        from shardline.evolve.status import ended_erasures

        ended = ended_erasures(self._backend.lease.current(max_age=0).catalog)
        return next((one for one in ended if one.name == name), None)

    def erase(self, selection: "Selection") -> str:
        """Returns the name of its job."""
        from shardline.jobs.erasure import begin_erasure

        return begin_erasure(self._backend, selection)

    def job_status(self, name: str) -> "BackfillStatus | None":
        """None once it has ended."""
        from shardline.evolve.status import job_status

        layout = self._backend.lease.current(max_age=0)
        return job_status(self._backend, layout, name) if name in layout.catalog.jobs else None

    def restore(
        self, selection: "Selection", origin: Backend | None = None, at: datetime | None = None
    ) -> "Restore":
        """Into this stage, from itself or from `origin`. Nothing happens until it is run."""
        from shardline.recovery.restore import Restore

        return Restore(self._backend, origin or self._backend, selection, int(at.timestamp()) if at else None)

    def redrive(self) -> "Redriven":
        from shardline.queue.redrive import redrive

        return redrive(self._backend)

    def scan(self, entity: str, consistent: bool = True, rate: float = inf) -> Scan:
        layout = self._backend.lease.current()
        return Scan(self._backend, layout, entity, Query(consistent=consistent), rate=rate)

    def load_target(
        self,
        on_reject: Callable[[Any, Invalid], None],
        on_unwritten: Callable[[Any], None],
        queued_as: str | None = None,
        rate: float = inf,
    ) -> "LoadTarget":
        """The tables, or the queue for the entity `queued_as`."""
        from shardline.files.sinks import TableTarget
        from shardline.store.queue_target import QueueTarget

        if queued_as:
            return QueueTarget(self._backend, queued_as, on_reject)
        return TableTarget(self._backend, on_reject, on_unwritten, rate)

    def consume(self, batch: Sequence[Received], seconds: float) -> "Consumed":
        """Applies messages that were taken from the queue."""
        from shardline.queue.consumer import consume

        return consume(self._backend, batch, self._after(seconds))

    def fold(self, records: Sequence[Mapping[str, Any]], seconds: float) -> "Folded":
        """Applies a stream's records, as Lambda delivers them, to the rollups."""
        from shardline.rollups.stream import fold_records

        return fold_records(self._backend, list(map(StreamRecord.of, records)), self._after(seconds))

    def forward(self, records: Sequence[Mapping[str, Any]], seconds: float) -> "list[Change]":
        """Sends the changes in a stream's records, as Lambda delivers them, to the bus."""
        from shardline.feed.forward import forward_records

        return forward_records(self._backend, list(map(StreamRecord.of, records)), self._after(seconds))

    def run_task(self, message: Received, seconds: float) -> "TaskReport":
        """Works on a message from the workers' queue."""
        from shardline.jobs.runner import run_task

        return run_task(self._backend, message, self._after(seconds))

    def _after(self, seconds: float) -> float:
        return self._backend.scheduler.monotonic() + seconds
