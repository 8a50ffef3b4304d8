"""What every call on a store works with: the deployed schema and the caller's tenant."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct

from shardline.catalog.layout import BACKFILL_RETRY_SECONDS, Layout
from shardline.errors import Invalid, NoAccessPath, NotFound, Unavailable
from shardline.schema.model import Entity
from shardline.schema.tenants import Tenant
from shardline.store.link import Link
from shardline.store.models import as_record
from shardline.table.backend import Backend
from shardline.write.commit import Commit
from shardline.write.companions import Superseded
from shardline.write.decide import Decision
from shardline.write.receipts import Receipt
from shardline.write.requests import Write, with_keys_from
from shardline.write.sameness import lenient

T = TypeVar("T")
ParseWrites = Callable[[Layout], list[Write]]
Committed = tuple[Layout, list[Write], list[Decision]]

_MOST_RESTARTS = 3
_RECHECK_SECONDS = 1.0  # so that a flood of bad input cannot become a flood of reads


class Context(Struct, frozen=True):
    link: Link
    tenant: Tenant = Tenant()

    @property
    def backend(self) -> Backend:
        return self.link.backend

    def bind(self, entity: Entity, given: Any, writing: bool = True) -> Any:
        """A caller's item or key, which may be a model's instance, as a record of the caller's tenant."""
        return self.tenant.bind(entity, as_record(entity, given), writing)

    def bind_all(self, entity: Entity, given: list[Any]) -> list[Any]:
        if self.tenant.claim is None and set(map(type, given)) <= {dict}:
            return given
        return [self.bind(entity, one) for one in given]

    def prepare(self, check: Callable[[Layout], T]) -> T:
        """Checks input against the schema, and once more if a deploy has just made that schema old."""
        layout = self.backend.lease.current()
        try:
            return check(layout)
        except (Invalid, NotFound) as error:
            if (fresh := self.backend.lease.current(_RECHECK_SECONDS)) is not layout:
                return self.prepare(check)
            if fresh.incoming is None or not _passes(check, fresh.incoming):
                raise
            cause = "this needs the part of the schema that is still being built; see `shardline status`"
            if not isinstance(error, NoAccessPath):  # which advises adding what is being built
                cause += f" ({error})"
            raise Unavailable(cause, BACKFILL_RETRY_SECONDS) from None

    def commit(
        self, parse: ParseWrites, idempotency_key: str | None = None, numbered: bool = False
    ) -> Committed:
        """All or nothing. It begins anew if the catalog changes before it has stored anything."""
        for _ in range(_MOST_RESTARTS):
            with suppress(Superseded):
                return self._attempt(parse, idempotency_key, numbered)
        return self._attempt(parse, idempotency_key, numbered)

    def _attempt(self, parse: ParseWrites, key: str | None, numbered: bool) -> Committed:
        try:
            layout, writes, commit = self.prepare(lambda now: self._begin(now, parse(now), key, numbered))
        except Invalid:
            if key is not None and (replayed := self._replay_ruled_out(parse, key, numbered)):
                return replayed
            raise
        return layout, writes, commit.run()

    def _replay_ruled_out(self, parse: ParseWrites, key: str, numbered: bool) -> Committed | None:
        """Writes that the schema refuses may have been made before a deploy ruled them out."""
        with suppress(Invalid, NotFound):
            layout = self.backend.lease.current()
            _, writes, commit = self._begin(layout, parse(lenient(layout)), key, numbered)
            if decisions := commit.replay():
                return layout, writes, decisions
        return None

    def _begin(
        self, layout: Layout, writes: list[Write], key: str | None, numbered: bool
    ) -> tuple[Layout, list[Write], Commit]:
        receipt = None
        if key is not None:
            receipt = Receipt.of(layout, self.tenant, key, writes, self.backend.now())
            writes = with_keys_from(receipt.seed, writes)
        return layout, writes, Commit(self.backend, layout, writes, receipt, numbered)


def _passes(check: Callable[[Layout], object], layout: Layout) -> bool:
    """A check must change nothing, as it is also tried against a layout that is not in force."""
    try:
        check(layout)
    except (Invalid, NotFound):
        return False
    return True
