"""The stated cost is what the function really sends, in a group of any size."""

import json
from math import ceil

import pytest
from msgspec.structs import astuple

from shardline.format.size import item_size
from shardline.rollups.cost import PER_BATCH, rollup_cost
from tests.rollups.harness import Streamed

SCHEMA = """
name = "cost"
[entities.thing]
partition = ["id"]
fields = {{ id = "int", group = "int", v = "int", note = "string?" }}
append_only = {append_only}
[rollups.stats]
of = "thing"
partition = ["group"]
values = {{ items = "count", mean = "avg(v)"{extremes} }}
"""
EXTREMES = ', least = "min(v)", most = "max(v)"'
SUMS = SCHEMA.format(append_only="false", extremes="")
RANKED = SCHEMA.format(append_only="false", extremes=EXTREMES)
APPEND_ONLY = SCHEMA.format(append_only="true", extremes=EXTREMES)


def stated(stack, batch=1, groups=1, updating=False):
    return rollup_cost(stack.store.schema, "stats", batch, groups, 1024, updating)


class Billed(Streamed):
    """Prices the requests by DynamoDB's rules, since the emulator's read units are not to be trusted."""

    def __init__(self, url, source):
        self.sent = []
        super().__init__(url, source, lambda transport: lambda *call: self._note(transport, *call))

    def _note(self, transport, operation, body, timeout):
        self.sent.append((operation, body))
        return transport(operation, body, timeout)

    def write(self, ids, value, group=lambda id: 0):
        self["thing"].put_many({"id": id, "group": group(id), "v": value(id)} for id in ids)

    def bill(self):
        """(read units, write units, requests) of the waiting records, without the read of the schema."""
        records = self.new_records()
        self.sent.clear()
        self.deliver(records)
        assert b"~catalog" in self.sent[0][1] and astuple(PER_BATCH) == (1, 0, 1)
        requests = [(operation, json.loads(body)) for operation, body in self.sent if b"~catalog" not in body]
        reads = writes = 0
        for operation, request in requests:
            if operation == "Query":
                assert request["Limit"] <= 4
                reads += 1
            elif operation == "BatchGetItem":
                reads += sum(len(table["Keys"]) for table in request["RequestItems"].values())
            else:
                items = [action.get("Put", {}).get("Item", {}) for action in request["TransactItems"]]
                writes += sum(2 * max(1, ceil(item_size(item) / 1024)) for item in items)
        return reads, writes, len(requests)


def test_one_change_costs_the_same_in_a_small_group_and_a_large_one(ministack, request, monkeypatch):
    # The emulator goes through the whole of a large group, and a retry would count as a read.
    monkeypatch.setattr("shardline.aws.client.FIRST_TRY_SECONDS", 60)
    stack, bills, filled = Billed(ministack, RANKED), [], 0
    for size in (1000, 100_000) if request.config.getoption("--long") else (100, 1000):
        stack.write(range(filled, size), lambda id: id + 10)
        stack.drain()
        filled = size
        bill = {}
        stack.write([-1], lambda id: 50)
        bill["insert"] = stack.bill()
        stack.write([-1], lambda id: 60)
        bill["update"] = stack.bill()
        stack["thing"].delete(id=-1)
        bill["delete"] = stack.bill()
        stack.write([-1, -2, -3], lambda id: id)
        stack.drain()
        for id in (-3, -2, -1):
            stack["thing"].delete(id=id)
            bill["minimum"] = stack.bill()
        stack["thing"].update({"id": 0}, set={"note": "not in the rollup"})
        bill["other field"] = stack.bill()
        assert stack["stats"].get(group=0, _fields=["items", "least"]) == {"items": size, "least": 10}
        bills.append(bill)

    insert, update = astuple(stated(stack)), astuple(stated(stack, updating=True))
    assert (insert, update) == ((2, 6, 2), (2, 8, 2))
    expected = {"insert": insert, "update": update, "delete": insert}
    assert bills == [expected | {"minimum": (6, 8, 6), "other field": (0, 0, 0)}] * 2


@pytest.mark.parametrize("schema", [SUMS, RANKED, APPEND_ONLY], ids=["sums", "ranked", "append_only"])
@pytest.mark.parametrize(("batch", "groups"), [(1, 1), (200, 1), (120, 12), (120, 120)])
def test_a_batch_shares_its_totals_and_its_requests(ministack, schema, batch, groups):
    stack = Billed(ministack, schema)
    for updating, value in [(False, 1), (True, 0)][: 1 if schema is APPEND_ONLY else 2]:
        cost = stated(stack, batch, groups, updating)
        stack.write(range(batch), lambda id, value=value: value, lambda id: id % groups)
        assert stack.bill() == pytest.approx(tuple(figure * batch for figure in astuple(cost)))


def test_a_batch_that_comes_again_costs_no_write_units(ministack):
    stack = Billed(ministack, RANKED)
    stack.write(range(5), lambda id: id)
    stack.deliver(records := stack.new_records())
    stack.new_records = lambda: records
    assert stack.bill() == (6, 0, 1)


def test_an_index_costs_what_the_emulator_bills(ministack):
    indexes = 'indexes.top = { partition = [], sort = ["mean"] }\nindexes.all = { partition = [], sort = ["group"] }'
    stack = Billed(ministack, SUMS + indexes)
    stack.write([1], lambda id: 1)
    stack.drain()
    stack.write([2], lambda id: 2)
    before = stack.store.meter.write_units
    stack.drain()
    assert stack.store.meter.write_units - before == stated(stack).write_units


def test_a_move_is_a_delete_and_an_insert_in_one_transaction(ministack):
    stack = Billed(ministack, RANKED)
    stack.write([1], lambda id: 1)
    stack.drain()
    stack.write([1], lambda id: 1, lambda id: 7)
    assert stack.bill() == (4, 12, 2)
