"""What a kind of job must say: which items it wants, what it does to a page of them, and how it ends."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Raw, Struct

from shardline.aws.failures import AwsError
from shardline.catalog.layout import Layout
from shardline.catalog.model import Catalog, Part
from shardline.catalog.moving import scanned_by, without_job
from shardline.errors import Invalid, Throttled, Unreadable
from shardline.format.answers import PageReply, StartKey, raw_page
from shardline.format.paths import Prefixes
from shardline.format.router import Address, address_in
from shardline.jobs.progress import Blocker, Progress
from shardline.jobs.ranges import ranges_of
from shardline.table.backend import Backend
from shardline.table.facts import TableFacts, facts_of
from shardline.table.queries import RangeQuery
from shardline.table.tables import Segment

T = TypeVar("T")
R = TypeVar("R")

MOVE_TO_END, JOBS_TO_END = "a move to end", "sweeps and rollups' backfills to end"
_WRITES_IN_FLIGHT = 8  # few, so that live traffic keeps most of the capacity. An urgent split takes more


class Applied(Struct, frozen=True):
    blockers: list[Blocker] = []
    left_out: int = 0  # items that no group of a rollup can hold
    erased: int = 0


class Step:
    """Made anew for each page, from the catalog of the moment. Any page may be applied again, or twice at once.

    A step that is `patient` outlasts throttles; any other stops at the first, and the runner rests.
    """

    def __init__(self, backend: Backend, layout: Layout, name: str, patient: bool = True) -> None:
        self.backend, self.layout, self.name, self.patient = backend, layout, name, patient
        self.job = layout.catalog.jobs[name]
        self.progress = Progress(backend.tables, name, self.job.id)
        self.scanned = scanned_by(layout.catalog, name) or ""  # the entity, if it goes through just one

    def prefixes(self) -> list[Prefixes]:
        """Of the items that it wants, tombstones and expired ones too. It may be given others besides."""
        return [self.layout.table(self.scanned).prefixes] if self.scanned else []

    def page(self, segment: Segment, start: StartKey | None, size: int) -> tuple[int, PageReply[Raw]]:
        """With the number of its table."""
        tables = self.backend.tables
        if not self.job.split:
            return segment.table, tables.scan(segment, self.prefixes(), raw_page, start, size)
        ranges = ranges_of(tables, self.job.split)
        assert ranges
        place, span = ranges.left[segment.number]
        after = PageReply[Raw](last_evaluated_key=start) if start else None
        return place.table, RangeQuery(tables).page(place, span, size, True, raw_page, after=after)[0]

    def apply(self, table: int, items: Sequence[Raw]) -> Applied:
        """Raises Unavailable to have the page again later."""
        blockers = self.for_each(lambda item: self.visit(address_in(table, item), item), items)
        return Applied(list(filter(None, blockers)))

    def visit(self, address: Address, item: Raw) -> Blocker | None:
        """All that a step need say, if it takes a page's items one by one."""
        return None

    def awaited(self) -> list[str]:
        """What must happen before it starts."""
        catalog = self.layout.catalog
        if self.job.entity in catalog.other_side:
            # Its copies would keep swept attributes, and it may bring unique fields or another expiry.
            return [MOVE_TO_END]
        if catalog.move and catalog.move.step == "flip" and self.scanned in catalog.move.others:
            return [MOVE_TO_END]  # which may yet be undone, back to a side that this job has not seen
        if self.scanned in catalog.successors:
            return [JOBS_TO_END]  # the totals to go through are those of the rollup's next generation
        part = self.job.part or (Part(self.name) if self.name in catalog.successors else None)
        # An index cannot autoscale until DynamoDB has created it, so a scan's writes would throttle the table.
        indexes = self.facts().awaited(self.layout.succeeding.schema, part) if part else []
        return [f"DynamoDB to create {index}" for index in indexes]

    def conclude(self, deadline: float) -> None:
        """Its work besides scanning, once every segment is done. Raises Unavailable to have another turn."""

    def ended(self, catalog: Catalog) -> Catalog:
        """The catalog once every segment is done and nothing blocks. It may begin further jobs."""
        return without_job(catalog, self.name)

    def facts(self) -> TableFacts:
        return facts_of(self.backend.tables, self.layout.schema.table_count)

    def for_each(self, write: Callable[[T], R], subjects: Sequence[T]) -> list[R]:
        meter = self.backend.meter
        throttles = meter.throttles

        def one(subject: T) -> R:
            if not self.patient and meter.throttles > throttles:
                raise Throttled("the table is out of capacity")
            return write(subject)

        return self.backend.scheduler.map(one, subjects, _WRITES_IN_FLIGHT * (4 if self.job.split else 1))


def refusal_of(write: Callable[[], object], keys: str) -> str | None:
    """Why an item cannot be stored with these keys, if it cannot."""
    try:
        write()
    except (Invalid, Unreadable) as error:
        return str(error)
    except AwsError as error:
        if not error.bad_item:
            raise
        return f"DynamoDB refused the item with its {keys} ({error})"
    return None
