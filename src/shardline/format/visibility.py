"""The one rule for which items show. A tombstone is an item that expired at time zero."""

from datetime import UTC, date, datetime, time

TOMBSTONE = 0


def expiry_of(value: date | datetime | int, after_seconds: int) -> int:
    """Epoch milliseconds. A date counts from its start, and an int is epoch seconds."""
    if isinstance(value, int):
        start = min(value, 10**13) * 1000
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
        start = round(moment.timestamp() * 1000)
    return max(start + after_seconds * 1000, TOMBSTONE + 1)


def is_visible(expiry: int | None, now: float) -> bool:
    return expiry is None or expiry > now * 1000


def milliseconds(now: float) -> int:
    return int(now * 1000)
