"""DynamoDB's time, worked out from the Date headers of its answers."""

from collections.abc import Callable
from email.utils import parsedate_to_datetime
from math import inf

from shardline.aws.renewal import Renewal
from shardline.aws.retry import CALL_SECONDS
from shardline.aws.scheduler import Scheduler

_SLACK = 0.02  # by which DynamoDB's own servers may differ
_TRUSTED_SLACK = 2.0  # a busy emulator's Date lags
_PRECISION = 0.05  # besides the round trip
_PROBE_SPACING = 0.04
_MOST_PROBING_SECONDS = 3.0


class Clock:
    """This machine's clock at first, if the answers agree with it. Once calibrated, the earliest that they allow.

    A Date has whole seconds, so each answer only bounds the error. `trusted` says that this machine keeps
    AWS's time, as Lambda does, or is where the emulator runs. Such a clock is never calibrated.
    """

    def __init__(self, scheduler: Scheduler, trusted: bool) -> None:
        self._scheduler, self._trusted = scheduler, trusted
        self._slack = _TRUSTED_SLACK if trusted else _SLACK
        self._renewal = Renewal(scheduler, "its time")
        self._bounds = -inf, inf  # of DynamoDB's time less ours
        self._round_trip = inf  # the quickest so far
        self._calibrated = False
        self._latest = "", 0.0  # a Date, and its epoch seconds

    def now(self) -> float:
        """Epoch seconds."""
        own = self._agrees() and not self._calibrated
        return self._scheduler.time() + (0.0 if own else min(self._bounds))

    def observe(self, date: str, sent: float) -> None:
        """Takes in the Date of an answer that has just come, to a request of our time `sent`."""
        if (latest := self._latest)[0] != date:
            latest = self._latest = date, parsedate_to_datetime(date).timestamp()
        received = self._scheduler.time()
        if 0 <= received - sent < self._round_trip:
            self._round_trip = received - sent
        low, high = latest[1] - received, latest[1] + 1 - sent
        least, most = self._bounds
        if low > most + self._slack or high < least - self._slack:  # our clock was set, or has drifted
            self._bounds, self._calibrated = (low, high), False
        elif low > least or high < most:
            self._bounds = max(low, least), min(high, most)

    def calibrate(self, probe: Callable[[float], object]) -> None:
        """Waits until `now` is good enough to order writes. `probe` makes a small request within a deadline."""
        if not (self._trusted or self._calibrated) and self._bounds[1] < inf:
            deadline = self._scheduler.monotonic() + CALL_SECONDS
            self._renewal.get(lambda: self._calibrated, lambda: self._watch(probe, deadline), deadline)

    def _agrees(self) -> bool:
        low, high = self._bounds
        return low - self._slack <= 0 <= high + self._slack

    def _watch(self, probe: Callable[[float], object], deadline: float) -> bool:
        """Watches DynamoDB's second turn, which takes few probes where our clock says rightly when that will be."""
        scheduler = self._scheduler
        early = (_PROBE_SPACING + self._round_trip) / 2  # so that a probe arrives just before the turn
        if self._bounds[1] > early + self._round_trip or not self._agrees() or -self.now() % 1 > early:
            scheduler.sleep((-self.now() - early) % 1)
        end = scheduler.monotonic() + _MOST_PROBING_SECONDS
        while (sent := scheduler.monotonic()) < end:
            probe(deadline)
            low, high = self._bounds
            # Two probes in a row can place the turn no better than within their two round trips.
            if high - low <= max(_PRECISION + 1.5 * self._round_trip, 2.1 * self._round_trip):
                break
            scheduler.sleep(sent + _PROBE_SPACING - scheduler.monotonic())
        self._calibrated = True
        return True
