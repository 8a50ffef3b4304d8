"""Query requests over ranges of one access path: key condition, filter and projection."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Raw

from shardline import names
from shardline.format import visibility, wire
from shardline.format.answers import PageReply, raw_page
from shardline.format.keys import HIGHEST
from shardline.format.paths import AccessPath
from shardline.format.router import Place
from shardline.schema.conditions import Condition
from shardline.schema.model import Field
from shardline.table.conditions import condition_expression
from shardline.table.expressions import Placeholders
from shardline.table.tables import Tables

_MOST_PROJECTED = 600  # an expression takes 4 KB


class RangeQuery:
    """Without a path it reads the table."""

    def __init__(self, tables: Tables, path: AccessPath | None = None, consistent: bool = True) -> None:
        self._tables, self._placeholders = tables, Placeholders()
        keys = (
            (path.partition_attribute, path.sort_attribute) if path else (names.PARTITION_KEY, names.SORT_KEY)
        )
        self._sort_attribute = keys[1]
        partition, sort = map(self._placeholders.name, keys)
        self._filters: list[str] = []
        self._now: Callable[[], float] | None = None
        self._request: dict[str, Any] = {
            "KeyConditionExpression": f"{partition} = :partition AND {sort} BETWEEN :low AND :high",
            "ConsistentRead": consistent,
            "ReturnConsumedCapacity": "TOTAL",
        }
        if path and path.index:
            self._request["IndexName"] = names.index_name(path.name)

    def project(self, attributes: Iterable[str]) -> None:
        """Too many to name are asked for as whole items."""
        distinct = dict.fromkeys([self._sort_attribute, *attributes])
        if len(distinct) <= _MOST_PROJECTED:
            self._request["ProjectionExpression"] = ",".join(map(self._placeholders.name, distinct))

    def keep_visible(self, now: Callable[[], float]) -> None:
        """Each request takes the time anew, since a stream may run for long."""
        self._now = now
        expiry = self._placeholders.name(names.EXPIRY)
        self._add_filter(f"(attribute_not_exists({expiry}) OR {expiry} > :now)")  # as `is_visible` has it

    def keep_matching(self, field: Field, condition: Condition) -> None:
        self._add_filter(condition_expression(self._placeholders, field, condition))

    def page(
        self,
        place: Place,
        span: tuple[str, str],
        limit: int,
        forward: bool,
        decode: Callable[[Any], PageReply[Any]],
        deadline: float | None = None,
        after: PageReply[Any] | None = None,
    ) -> tuple[PageReply[Any], int]:
        """Of a span that includes both ends, going on `after` an earlier page of it. With its bytes on the wire."""
        bounds = {
            ":partition": wire.Text(place.partition_key),
            ":low": wire.Text(span[0]),
            ":high": wire.Text(span[1]),
        }
        if self._now:
            bounds[":now"] = wire.nested(visibility.milliseconds(self._now()))
        request = self._request | {
            "TableName": self._tables.name(place.table),
            "ExpressionAttributeNames": self._placeholders.names,
            "ExpressionAttributeValues": self._placeholders.values | bounds,
            "ScanIndexForward": forward,
            "Limit": limit,
        }
        if after:
            request["ExclusiveStartKey"] = after.last_evaluated_key
        body = self._tables.client.call("Query", request, deadline).body
        reply = decode(body)
        self._tables.client.meter.add(read_units=reply.read_units)
        return reply, len(body)

    def items(self, place: Place, prefix: str, page_items: int = 1000, forward: bool = True) -> Iterator[Raw]:
        """Every item whose sort key starts so, in DynamoDB JSON."""
        return self.within(place, (prefix, prefix + HIGHEST), page_items, forward)

    def within(
        self, place: Place, span: tuple[str, str], page_items: int, forward: bool = True
    ) -> Iterator[Raw]:
        page = None
        while page is None or page.last_evaluated_key:
            page, _ = self.page(place, span, page_items, forward, raw_page, after=page)
            yield from page.items

    def _add_filter(self, expression: str) -> None:
        self._filters.append(expression)
        self._request["FilterExpression"] = " AND ".join(self._filters)
