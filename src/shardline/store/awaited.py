"""Turns the sync client's calls and streams into awaited ones."""

from collections.abc import AsyncIterable, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from shardline.aws.loop import Scope, Turns, wait_for

P = ParamSpec("P")
T = TypeVar("T")

_END: Any = object()


async def on_loop(call: Callable[[], T]) -> T:
    """However it ends, nothing that it started is still running."""
    scope = Scope()
    try:
        return await scope.run(call)
    finally:
        if scope.tasks:
            await scope.close()


def awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The twin of a sync method, for a class that holds the sync object as `_sync`, and its `_turns`."""

    @wraps(method)
    async def twin(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        async with self._turns.get():
            return await on_loop(partial(method, self._sync, *arguments, **keywords))

    return twin


def pulled(elements: AsyncIterable[T]) -> Iterator[T]:
    """For the engine's code to loop over."""
    remaining = aiter(elements)
    while (element := wait_for(anext, remaining, _END)) is not _END:
        yield element


class AsyncStream(Generic[T]):
    """The elements of the lists that a sync stream gives. It stops reading ahead once it is dropped or closed.

    An async generator would go on until the loop came round to finalizing it.
    """

    def __init__(self, turns: Turns, begin: Callable[[], Iterator[list[T]]]) -> None:
        self._turns, self._scope = turns, Scope()
        self._runs = _lazily(begin)
        self._run: Iterator[T] = iter(())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while (element := next(self._run, _END)) is _END:
            try:
                async with self._turns.get():
                    step = partial(next, self._runs, None)
                    run = None if self._scope.cancelled else await self._scope.run(step)
                if run is None:
                    raise StopAsyncIteration
            except BaseException:
                await self.aclose()
                raise
            self._run = iter(run)
        return element

    async def aclose(self) -> None:
        self._run = iter(())
        await self._scope.close()

    def __del__(self) -> None:
        self._scope.cancel()


def _lazily(begin: Callable[[], Iterator[T]]) -> Iterator[T]:
    yield from begin()
