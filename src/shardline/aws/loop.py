"""Runs the engine on an asyncio loop: its blocking code goes in greenlets, which hand each wait to a task."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import Empty
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

from shardline.aws.scheduler import Inbox, Process, Scheduler, this_process

T = TypeVar("T")

# Under way on one loop, and so its connections: a `gather` of any size stays well within the usual limit of open files.
MOST_CALLS = 256


class PerLoop(Generic[T]):
    """A value for each loop, made when it is first needed, and dropped once another finds that loop closed."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[tuple[Process, asyncio.AbstractEventLoop], T] = {}

    def get(self) -> T:
        if (owner := (this_process(), asyncio.get_running_loop())) not in self._values:
            for process, loop in list(self._values):
                if process == owner[0] and loop.is_closed():  # a child must not close its parent's
                    self._values.pop((process, loop), None)
            self._values[owner] = self._make()
        return self._values[owner]

    def pop(self) -> T | None:
        return self._values.pop((this_process(), asyncio.get_running_loop()), None)


class Turns(PerLoop[asyncio.Semaphore]):
    """A call holds one while it runs, so that its deadline does not pass as it waits for a connection."""

    def __init__(self) -> None:
        super().__init__(lambda: asyncio.Semaphore(MOST_CALLS))


class Scope:
    """One caller's call or stream, and the tasks that the engine has spawned for it."""

    __slots__ = ("cancelled", "tasks")

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self.cancelled = False  # from then on nothing starts, and every wait fails at once

    async def run(self, call: Callable[[], T]) -> T:
        idle, caller = _idle.workers, getcurrent()
        worker = idle.pop() if idle else _Worker(_work)
        worker.scope, worker.call, worker.parent, worker.gr_context = self, call, caller, caller.gr_context
        outcome = worker.switch()
        while outcome is not None:
            try:
                value = await outcome
            except Exception as error:
                outcome = worker.throw(error)
            except BaseException as error:
                self.cancel()
                with suppress(Exception):  # whatever the unwinding meets, the caller sees the cancellation
                    worker.throw(error)
                raise
            else:
                outcome = worker.switch(value)
        result: T = worker.result
        worker.result = worker.call = worker.gr_context = None
        if len(idle) < MOST_CALLS:
            idle.append(worker)
        return result

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            for task in list(self.tasks):
                _on_its_loop(task, task.cancel)

    async def close(self) -> None:
        self.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks)


class _Worker(greenlet):
    """Makes one call after another, since a new greenlet costs a tenth of a get. An error ends it."""

    scope: Scope
    call: Any
    result: Any


def _work() -> None:
    """It holds no reference to its own greenlet, which could then never be freed."""
    current: Any = getcurrent
    while True:
        current().result = current().call()
        current().parent.switch(None)


class _Idle(threading.local):
    def __init__(self) -> None:
        self.workers: list[_Worker] = []


_idle = _Idle()


def wait_for(start: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """From the engine's code: awaits what `start` returns, while the loop goes on."""
    worker: Any = getcurrent()
    if worker.scope.cancelled:
        raise asyncio.CancelledError
    return worker.parent.switch(start(*arguments))  # type: ignore[no-any-return]


class LoopScheduler(Scheduler):
    """It belongs to no one loop, so a store that a module made at import serves each loop that uses it."""

    on_loop = True

    def __init__(self) -> None:
        super().__init__()
        self._tasks: set[asyncio.Task[None]] = set()

    def sleep(self, seconds: float) -> None:
        wait_for(asyncio.sleep, seconds)

    def inbox(self) -> Inbox[Any]:
        return _LoopInbox()

    def spawn(self, call: Callable[[], None]) -> None:
        worker: Any = getcurrent()
        if not worker.scope.cancelled:
            task = asyncio.create_task(worker.scope.run(call), name="shardline")
            for tasks in (self._tasks, worker.scope.tasks):
                tasks.add(task)
                task.add_done_callback(tasks.discard)

    def blocking(self, call: Callable[[], T]) -> T:
        return wait_for(asyncio.to_thread, call) if isinstance(getcurrent(), _Worker) else call()

    def close(self) -> None:
        loop = asyncio.get_running_loop()
        if tasks := [task for task in list(self._tasks) if task.get_loop() is loop]:
            wait_for(asyncio.wait, tasks)


class _LoopInbox(Generic[T]):
    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._waiting: deque[asyncio.Future[None]] = deque()

    def empty(self) -> bool:
        return not self._items

    def put(self, item: T, /) -> None:
        self._items.append(item)
        self._wake_one()

    def get(self, *, timeout: float) -> T:
        if not self._items and timeout > 0:
            wait_for(self._arrival, timeout)
        try:
            return self._items.popleft()
        except IndexError:
            raise Empty from None

    async def _arrival(self, timeout: float) -> None:
        loop = asyncio.get_running_loop()
        self._waiting.append(woken := loop.create_future())
        timer = loop.call_later(timeout, _resolve, woken)
        try:
            if not self._items:  # another thread's loop may have just put one
                await woken
        except BaseException:
            if self._items and woken not in self._waiting:
                self._wake_one()  # in its place
            raise
        finally:
            timer.cancel()
            with suppress(ValueError):
                self._waiting.remove(woken)

    def _wake_one(self) -> None:
        with suppress(IndexError):
            woken = self._waiting.popleft()
            _on_its_loop(woken, lambda: _resolve(woken))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _on_its_loop(future: asyncio.Future[Any], action: Callable[[], object]) -> None:
    if (loop := future.get_loop()) is asyncio._get_running_loop():
        action()
    elif not loop.is_closed():
        loop.call_soon_threadsafe(action)
