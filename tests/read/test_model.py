"""Random schemas, data and queries, on real engines, against a plain list of items."""

import json
import operator
import random
import time
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline import Unavailable
from shardline.functions.http.pages import count_page, json_page
from shardline.schema.jsontext import parse_json, to_json
from tests.support.engines import deploy
from tests.support.values import FEW

COMPARISONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}


class Obstacles:
    """Makes DynamoDB's pages tiny, so that lanes get cut, and ends a page's time at any call."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.page_items = None
        self.timeouts = 0.0

    def wrap(self, transport):
        def call(operation, body, timeout):
            if operation in ("Query", "BatchGetItem") and self.random.random() < self.timeouts:
                self.timeouts /= 2
                raise Unavailable("out of time")
            if operation == "Query" and self.page_items:
                request = json.loads(body)
                body = json.dumps(request | {"Limit": min(request["Limit"], self.page_items)}).encode()
            return transport(operation, body, timeout)

        return call


class World:
    def __init__(self, rng, url, shards, indexes, rows, format):
        self.rng = rng
        self.types = {name: rng.choice(list(FEW)) for name in ("year", "status", "name", "a b", "c.d", "é")}
        names = list(self.types)
        self.partition = names[: rng.choice([0, 1, 1, 2])]
        self.sort = names[2 : 2 + rng.choice([1, 2] if not self.partition else [0, 1, 2, 2])]
        self.key = self.partition + self.sort
        self.paths = [(self.partition, self._directed(self.sort))]
        fields = ", ".join(f'"{n}" = "{t}{"" if n in self.key else "?"}"' for n, t in self.types.items())
        lines = [
            f"partition = {json.dumps(self.partition)}",
            f"sort = {json.dumps(self.paths[0][1])}",
            f"shards = {shards}",
            f'fields = {{ {fields}, until = "int?" }}',
            'expires = { field = "until" }',
            *[self._index(number) for number in range(3)][:indexes],
        ]
        del self.paths[1 + indexes :]  # all were drawn, so that fewer leave the rest of the world as it was
        entities = "".join(
            f"[entities.{name}]\ncollection = 'all'\n" + "\n".join(lines) + "\n"
            for name in ("order", "orderline")
        )
        tables = f"tables = {{ count = {rng.randint(1, 3)}, short_names = {rng.choice(['true', 'false'])} }}"
        self.obstacles = Obstacles(rng.random())
        self.store = deploy(url, f"name = 'm'\n{tables}\n{entities}", wrap=self.obstacles.wrap, format=format)
        self.items = self._fill(rows)

    def _directed(self, names):
        return ["-" * (self.rng.random() < 0.4) + name for name in names]

    def _index(self, number):
        rng, local = self.rng, self.rng.random() < 0.4
        partition = self.partition if local else rng.sample(list(self.types), rng.choice([0, 1, 1]))
        sort = rng.sample([name for name in self.types if name not in partition], rng.randint(int(local), 2))
        self.paths.append((partition, sort := self._directed(sort)))
        where = (
            "local = true" if local else f"partition = {json.dumps(partition)}, shards = {rng.randint(1, 4)}"
        )
        include = f", include = {json.dumps(rng.sample(list(self.types), 2))}" if rng.random() < 0.6 else ""
        return f"indexes.i{number} = {{ {where}, sort = {json.dumps(sort)}{include} }}"

    def value(self, name):
        return self.rng.choice(FEW[self.types[name]][: 3 if name in self.partition else None])

    def _fill(self, rows):
        rng, now = self.rng, int(time.time())
        written = [
            {
                name: self.value(name) if name in self.key or rng.random() < 0.8 else None
                for name in self.types
            }
            | {"until": rng.choice([None, None, None, now + 9999, now - 5])}
            for _ in range(rows)
        ]
        self.store["order"].put_many(written)
        self.store["orderline"].put_many(written[:5])
        items = {self.key_of(item): item for item in written}
        for key in rng.sample(list(items), min(3, len(items))):
            item = items.pop(key)
            self.store["order"].delete({name: item[name] for name in self.store.schema.entity("order").key})
        return [item for item in items.values() if item["until"] is None or item["until"] > now]

    def key_of(self, item):
        return tuple(item[name] for name in self.key)

    def question(self):
        """Conditions that some access path serves, and the fields that it sorts by."""
        rng = self.rng
        partition, sort = rng.choice(self.paths)
        conditions = {}
        for name in partition:
            conditions |= self._condition(
                name, "eq" if self.types[name] == "bool" else rng.choice(["eq", "eq", "in"])
            )
        first = [name.lstrip("-") for name in sort[:1]]
        for name in first * rng.randint(0, 2) + rng.sample(list(self.types), rng.choice([0, 0, 1, 2])):
            kind = self.types[name]
            # dynalite never finds false with IN.
            ops = ["eq", "ne", "exists"] + ["in", "lt", "lte", "gt", "gte"] * (kind != "bool")
            ops += ["prefix"] * (kind in ("string", "date", "datetime")) + ["contains"] * (kind == "string")
            conditions = self._condition(name, rng.choice(ops)) | conditions
        return conditions, sort[: rng.randint(0, len(sort))]

    def _condition(self, name, op):
        value = self.value(name)
        if op == "in":
            value = [self.value(name) for _ in range(self.rng.randint(1, 4))]
        elif op == "exists":
            value = self.rng.random() < 0.5
        elif op in ("prefix", "contains"):
            value = text_of(value)[: self.rng.choice([1, 2, 7, 13])]
        return {f"{name}__{op}": value}


def text_of(value):
    return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ") if isinstance(value, datetime) else str(value)


def matches(item, conditions):
    def holds(value, op, operand):
        if op == "exists":
            return (value is not None) == operand
        if value is None:
            return op == "ne"
        if op in COMPARISONS:
            return COMPARISONS[op](value, operand)
        return (
            value in operand
            if op == "in"
            else operand in value
            if op == "contains"
            else text_of(value).startswith(operand)
        )

    return all(
        holds(item[name.rpartition("__")[0]], name.rpartition("__")[2], v) for name, v in conditions.items()
    )


def follow(world, ask):
    """The results of every page. A page that made no progress in time is asked for again, as a client would."""
    cursor = None
    for _ in range(2000):
        try:
            result, cursor = ask(cursor)
        except Unavailable:
            assert world.obstacles.timeouts
            continue
        yield result
        if cursor is None:
            return
    raise AssertionError("the cursors never end")


def check_question(world, seed):
    world.rng = random.Random(seed)
    rng, orders = world.rng, world.store["order"]
    conditions, sort = world.question()
    backwards = rng.random() < 0.5
    order = [(name.lstrip("-"), name.startswith("-") != backwards) for name in sort]
    controls = {"_sort": ["-" * descending + name for name, descending in order]}
    world.obstacles.page_items, world.obstacles.timeouts = None, 0
    whole = list(orders.query(conditions, **controls))

    expected = [item for item in world.items if matches(item, conditions)]
    assert sorted(whole, key=world.key_of) == sorted(expected, key=world.key_of)
    in_order = list(whole)
    for name, descending in reversed(order):  # null is least
        in_order.sort(key=lambda item, name=name: (item[name] is not None, item[name]), reverse=descending)
    assert whole == in_order

    world.obstacles.page_items = rng.choice([None, 2, 5])
    limit, fields = (
        rng.choice([1, 3, 10, 1000]) + len(whole) // 12,
        rng.sample(list(world.types), rng.randint(1, 3)),
    )

    def page(cursor):
        result = orders.query(conditions, **controls, _limit=limit, _cursor=cursor, _fields=fields).page(30)
        return result.items, result.cursor

    def small_page(cursor):
        query = orders.query(conditions, **controls, _limit=limit, _cursor=cursor)
        result = parse_json(json_page(query, rng.randint(400, 2500), seconds=30))
        return result["items"], result["cursor"]

    def count(cursor):
        result = count_page(orders.query(conditions, _cursor=cursor), 30)
        return result["count"], result["cursor"]

    pages = list(follow(world, page))
    assert [item for page in pages for item in page] == [
        {name: item[name] for name in fields} for item in whole
    ]
    assert all(len(page) == limit for page in pages[:-1])
    assert len(pages[-1]) <= limit

    world.obstacles.timeouts = 0.2
    assert [item for page in follow(world, small_page) for item in page] == parse_json(to_json(whole))
    world.obstacles.timeouts = 0.2
    assert sum(follow(world, count)) == len(whole)


@pytest.mark.parametrize(
    ("name", "examples", "most_shards"), [("dynalite", 450, 32), ("ministack", 80, 8), ("moto", 40, 3)]
)
def test_following_cursors_gives_each_match_once_and_in_order(request, long, name, examples, most_shards):
    url = request.getfixturevalue(name)

    # The sizes are drawn apart from the seed, so that a failure shrinks to few shards, indexes and rows.
    @settings(max_examples=examples if long else examples // 20)
    @given(
        shards=st.integers(1, 2) | st.integers(1, most_shards),
        indexes=st.integers(0, 3),
        rows=st.sampled_from([0, 2, 5, 20, 60, 90, 120]),
        format=st.sampled_from([2, 1]),
        seed=st.integers(0, 2**32),
    )
    def check(shards, indexes, rows, format, seed):
        world = World(random.Random(seed), url, shards, indexes, rows, format)
        for question in range(5):
            check_question(world, f"{seed} {question}")

    check()
