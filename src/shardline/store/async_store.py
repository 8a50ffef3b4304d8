"""The client for asyncio. Each call is the sync client's own, run on the loop; one line gives a method its twin."""

from collections.abc import AsyncIterable, Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from shardline.aws.loop import LoopScheduler, Turns
from shardline.aws.meter import Meter
from shardline.aws.retry import PATIENCE_SECONDS
from shardline.schema.model import Schema
from shardline.store.awaited import AsyncStream, awaited, on_loop, pulled
from shardline.store.entity import EntityStore, Fields, Item
from shardline.store.link import link_to
from shardline.store.models import Writable
from shardline.store.results import Results
from shardline.store.service import Store
from shardline.write.batch import Tally

if TYPE_CHECKING:
    import boto3

M = TypeVar("M")
T = TypeVar("T")


class AsyncResults(Generic[M]):
    """As `Results`, with `async for` in place of `for`."""

    def __init__(self, sync: Results[M], turns: Turns) -> None:
        self._sync, self._turns = sync, turns

    @property
    def read_units(self) -> float:
        return self._sync.read_units

    def __aiter__(self) -> AsyncStream[M]:
        return AsyncStream(self._turns, self._sync.runs)

    def runs(self) -> AsyncStream[list[M]]:
        return AsyncStream(self._turns, lambda: _singly(self._sync.runs()))

    def json_runs(self) -> AsyncStream[list[bytes]]:
        return AsyncStream(self._turns, lambda: _singly(self._sync.json_runs()))

    json = awaited(Results.json)
    page = awaited(Results[M].page)
    count = awaited(Results.count)
    explain = awaited(Results.explain)
    update = awaited(Results.update)
    delete = awaited(Results.delete)


if TYPE_CHECKING:
    from shardline.store.results import PlainResults

    class AsyncPlainResults(AsyncResults[Any]):
        page = awaited(PlainResults.page)


class AsyncEntityStore(Generic[M]):
    """As `EntityStore`, awaited."""

    def __init__(self, sync: EntityStore[M], turns: Turns) -> None:
        self._sync, self._turns, self.name = sync, turns, sync.name

    @overload
    def query(
        self: "AsyncEntityStore[Item]", conditions: Fields | None = None, /, **more: Any
    ) -> "AsyncPlainResults": ...
    @overload
    def query(self, conditions: Fields | None = None, /, **more: Any) -> AsyncResults[M]: ...
    def query(self, conditions: Fields | None = None, /, **more: Any) -> AsyncResults[Any]:
        return AsyncResults(self._sync.query(conditions, **more), self._turns)

    def scan(
        self, conditions: Fields | None = None, /, *, _rate: float | None = None, **more: Any
    ) -> AsyncResults[M]:
        return AsyncResults(self._sync.scan(conditions, _rate=_rate, **more), self._turns)

    count = awaited(EntityStore.count)
    get = awaited(EntityStore[M].get)
    batch_get = awaited(EntityStore[M].batch_get)
    put = awaited(EntityStore[M].put)
    create = awaited(EntityStore[M].create)
    update = awaited(EntityStore[M].update)
    delete = awaited(EntityStore.delete)

    async def put_many(
        self, items: Iterable[Writable] | AsyncIterable[Writable], /, *, patience: float = PATIENCE_SECONDS
    ) -> Tally:
        given = pulled(items) if isinstance(items, AsyncIterable) else items
        return await on_loop(lambda: self._sync.put_many(given, patience=patience))


class AsyncStore:
    """As `Store`, awaited. Safe to share between tasks, and between loops."""

    def __init__(self, sync: Store, turns: Turns | None = None) -> None:
        self._sync, self._turns = sync, turns or Turns()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __getitem__(self, name: str) -> AsyncEntityStore[Item]:
        return self.entity(name)

    @overload
    def entity(self, name: str) -> AsyncEntityStore[Item]: ...
    @overload
    def entity(self, name: str, model: type[M]) -> AsyncEntityStore[M]: ...
    def entity(self, name: str, model: Any = None) -> AsyncEntityStore[Any]:
        return AsyncEntityStore(self._sync.entity(name, model), self._turns)

    @property
    def schema(self) -> Coroutine[Any, Any, Schema]:
        return on_loop(lambda: self._sync.schema)

    @property
    def meter(self) -> Meter:
        return self._sync.meter

    def for_tenant(self, tenant: str | int) -> "AsyncStore":
        return AsyncStore(self._sync.for_tenant(tenant), self._turns)

    close = awaited(Store.close)
    transact = awaited(Store.transact)
    ingest = awaited(Store.ingest)


def connect_async(
    name: str,
    stage: str | None = None,
    *,
    session: "boto3.Session | None" = None,
    endpoint_url: str | None = None,
) -> AsyncStore:
    """As `connect`, for asyncio. It needs no running loop, and does nothing that could block."""
    return AsyncStore(Store(link_to(name, stage, session, endpoint_url, LoopScheduler())))


def _singly(elements: Iterator[T]) -> Iterator[list[T]]:
    return ([element] for element in elements)
