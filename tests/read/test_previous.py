"""Paging backwards gives the pages that paging forwards gave."""

import random

import pytest

from shardline import Invalid
from shardline.functions.http.pages import json_page
from shardline.schema.jsontext import parse_json
from tests.support.engines import deploy

SCHEMA = """
name = "paging"
[entities.card]
collection = "board"
partition = ["org"]
sort = ["id"]
shards = 8
fields = { org = "string", id = "int", rank = "int", kind = "string", text = "string?" }
indexes.by_rank = { partition = ["org"], sort = ["-rank"], shards = 8 }
indexes.by_kind = { partition = ["kind"], sort = ["rank"], include = [], shards = 3 }
[entities.cover]
collection = "board"
partition = ["org"]
shards = 8
fields = { org = "string" }
"""


@pytest.fixture(scope="module")
def store(dynalite):
    store, pick = deploy(dynalite, SCHEMA), random.Random(1).choice
    store["card"].put_many(
        {"org": org, "id": id, "rank": pick([1, 2, 3]), "kind": pick("xy"), "text": "t" * 50}
        for org in "ab"
        for id in range(20)
    )
    store["cover"].put({"org": "a"})
    return store


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("card", {"org": "a", "_limit": 5}),
        ("card", {"org__in": ["a", "b"], "_sort": "-id", "_limit": 7}),
        ("card", {"org__in": ["a", "b"], "_sort": "-rank", "kind__ne": "x", "_limit": 4}),
        ("card", {"kind": "x", "_sort": "rank", "id__gte": 5, "_limit": 3}),
        ("board", {"org": "a", "_limit": 6}),
    ],
)
def test_paging_back_gives_the_same_pages(store, name, asked):
    def page(cursor):
        return store[name].query(asked, _cursor=cursor).page()

    pages = [page(None)]
    while pages[-1].cursor:
        pages.append(page(pages[-1].cursor))
    assert len(pages) > 3
    assert pages[0].previous is None
    back = pages[-1]
    for number in reversed(range(len(pages) - 1)):
        back = page(back.previous)
        assert back.items == pages[number].items
        assert page(back.cursor).items == pages[number + 1].items
    assert back.previous is None


def test_pages_that_are_cut_by_size_go_back_without_gaps(store):
    def page(cursor):
        return parse_json(json_page(store["card"].query(org="a", _cursor=cursor), 400))

    last = page(None)
    while last["cursor"]:
        last = page(last["cursor"])
    ids = [item["id"] for item in last["items"]]
    while last["previous"]:
        last = page(last["previous"])
        ids[:0] = [item["id"] for item in last["items"]]
    assert ids == list(range(20))


def test_a_stream_cannot_run_backwards(store):
    cards = store["card"]
    second = cards.query(org="a", _limit=2, _cursor=cards.query(org="a", _limit=2).page().cursor).page()
    with pytest.raises(Invalid, match="use page"):
        list(cards.query(org="a", _cursor=second.previous))
