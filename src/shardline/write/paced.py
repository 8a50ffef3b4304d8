"""Makes many single writes side by side, at the table's own pace."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from math import inf
from typing import TypeVar

from shardline.aws.flow import RateLimit
from shardline.aws.retry import PATIENCE_SECONDS
from shardline.aws.scheduler import Tasks
from shardline.errors import Conflict, Invalid, NotFound, ShardlineError, Throttled, Unavailable, Unreadable
from shardline.table.backend import Backend

K = TypeVar("K")

_OF_ONE_ITEM = (Conflict, Invalid, NotFound, Unreadable, Unavailable)


def write_each(
    backend: Backend,
    subjects: Iterable[K],
    write: Callable[[K], object],
    on_end: Callable[[K, ShardlineError | None], None],
    rate: float = inf,
    repeatable: bool = True,
) -> None:
    """`on_end` is called in the caller's thread, for every write that was made or refused, even if this raises.

    `rate` caps write units a second. A write that got no answer is made again only if it is `repeatable`.
    Raises an error that is not one item's own, or Unavailable after five minutes without progress.
    """
    clock, meter, pace = backend.scheduler.monotonic, backend.meter, backend.tables.client.write_pace
    limit, spent, failing_since = RateLimit(clock, rate, credit=0.05), meter.write_units, inf
    waiting: deque[K] = deque()
    tasks: Tasks[K, None] = Tasks(backend.scheduler)

    def attempt(subject: K) -> None:
        sent_at, throttles = clock(), meter.throttles
        try:
            write(subject)
        except Throttled:
            pace.observe(sent_at, 0, 1)
            raise
        pace.observe(sent_at, 1, meter.throttles > throttles)

    def start(subject: K) -> None:
        nonlocal spent
        # One unit ahead, and whatever more the earlier writes have turned out to cost.
        units = 1 + max(0.0, meter.write_units - spent)
        spent += units
        limit.spend(units)
        pace.spend(1)
        tasks.start(subject, partial(attempt, subject))

    def take_outcome(subject: K, error: BaseException | None) -> None:
        nonlocal failing_since
        failing_since = min(failing_since, clock()) if isinstance(error, Unavailable) else inf
        if isinstance(error, Unavailable) and clock() > failing_since + PATIENCE_SECONDS:
            on_end(subject, error)
            raise error
        if isinstance(error, Unavailable if repeatable else Throttled):
            waiting.append(subject)
        elif error is None or isinstance(error, _OF_ONE_ITEM):
            on_end(subject, error)
        else:
            raise error

    def work(finishing: bool) -> None:
        while waiting or (finishing and tasks.running):
            wake = inf
            if waiting and tasks.running < pace.width:
                wake = max(clock() + pace.wait(), limit.free_at)
            if wake <= clock():
                start(waiting.popleft())
                continue
            for ended in tasks.collect(wake, most=1):
                take_outcome(*ended)

    try:
        for subject in subjects:
            waiting.append(subject)
            work(finishing=False)
        work(finishing=True)
    finally:
        for subject, error in tasks.stop():
            if error is None or isinstance(error, _OF_ONE_ITEM):
                on_end(subject, error)
