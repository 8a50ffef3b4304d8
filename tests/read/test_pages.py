import gzip
import json
import random
import string

import pytest

from shardline import Invalid, Unavailable
from shardline.aws.transport import Reply
from shardline.functions.http.pages import json_page
from tests.support.engines import deploy

pytestmark = pytest.mark.usefixtures("either_client")

SOURCE = """
name = "s"
tables.count = 2
[entities.post]
collection = "blog"
partition = ["site"]
sort = ["id"]
shards = 16
fields = { site = "string", id = "int", score = "int", text = "string" }
indexes.by_score = { partition = ["score"], sort = ["id"], include = [] }
[entities.postscript]
collection = "blog"
partition = ["site"]
shards = 16
fields = { site = "string", note = "string" }
[entities.author]
collection = "blog"
partition = ["site"]
shards = 16
fields = { site = "string" }
"""


class Tap:
    def __init__(self):
        self.calls, self.answer = [], lambda operation, request: None

    def wrap(self, transport):
        def call(operation, body, timeout):
            self.calls.append(operation)
            return self.answer(operation, json.loads(body)) or transport(operation, body, timeout)

        return call


@pytest.fixture(scope="module")
def loaded(dynalite, either_client):
    tap, rng = Tap(), random.Random(1)
    store = deploy(dynalite, SOURCE, wrap=tap.wrap)
    texts = ("".join(rng.choices(string.ascii_letters, k=60)) for _ in range(2000))
    store["post"].put_many(
        {"site": "a", "id": n, "score": n % 50, "text": text} for n, text in enumerate(texts)
    )
    store["postscript"].put({"site": "a", "note": "n"})
    return store, tap


@pytest.fixture
def store(loaded):
    return loaded[0]


@pytest.fixture
def tap(loaded):
    loaded[1].calls.clear()
    yield loaded[1]
    loaded[1].answer = lambda operation, request: None


def test_a_small_page_reads_little_more_than_it_returns(store, tap):
    page = json.loads(json_page(store["post"].query(site="a", id__gte=500, _explain=True), 10**6))
    assert [item["id"] for item in page["items"]] == list(range(500, 600))
    assert page["explain"]["items_read"] <= 250
    assert page["explain"]["fan_out"] == tap.calls.count("Query") == 16
    assert page["read_units"] == 8


def test_a_filtered_page_is_full(store):
    page = (
        store["post"]
        .query(site="a", score__in=[7], text__exists=True, _sort="-id", _limit=30, _consistent=True)
        .page()
    )
    assert [item["id"] for item in page.items] == list(range(1957, 0, -50))[:30]


def test_the_last_page_has_no_cursor_even_if_it_is_full(store):
    assert store["post"].query(site="a", id__lt=20, _limit=20).page().cursor is None


@pytest.mark.parametrize("packed", [False, True])
def test_pages_fill_their_size_and_lose_nothing(store, packed):
    ids, sizes, cursor = [], [], None
    while cursor or not ids:
        result = json_page(store["post"].query(site="a", _limit=5000, _cursor=cursor), 40_000, packed)
        page = json.loads(gzip.decompress(result) if packed else result)
        ids, sizes, cursor = (
            ids + [item["id"] for item in page["items"]],
            [*sizes, len(result)],
            page["cursor"],
        )
    assert ids == list(range(2000))
    assert all(39_000 < size < 40_200 for size in sizes[:-1])
    assert len(sizes) == (3 if packed else 6)


def test_a_cursor_is_small_and_serves_only_its_own_query(store):
    posts = store["post"]
    cursor = posts.query(site="a", _limit=5).page().cursor
    assert len(cursor) < 50
    assert posts.query(site="a", _limit=1, _fields="id", _cursor=cursor).page().items == [{"id": 5}]
    for other in ({"site": "b"}, {"site": "a", "score": 1}, {"site": "a", "_sort": "-id"}):
        with pytest.raises(Invalid, match="other conditions or another order"):
            posts.query(other, _cursor=cursor).page()
    for damaged in (cursor[:-2], cursor[:20] + "A" + cursor[21:], "x", "é", cursor + "AAAA"):
        with pytest.raises(Invalid, match="damaged"):
            posts.query(site="a", _cursor=damaged).page()


def test_one_failing_shard_fails_the_page(store, tap):
    def fail(operation, request):
        if operation == "Query" and request["ExpressionAttributeValues"][":partition"]["S"] == "b5a":
            return Reply(500, b"{}")
        return None

    tap.answer = fail
    with pytest.raises(Unavailable):
        store["post"].query(site="a").page(seconds=0.3)


def test_an_item_that_changed_after_its_index_entry_was_read_is_checked_again(dynalite):
    tap = Tap()
    posts = deploy(dynalite, SOURCE, wrap=tap.wrap)["post"]
    posts.put_many({"site": "a", "id": n, "score": 1, "text": "old"} for n in range(4))

    def change(operation, request):
        if operation == "BatchGetItem":
            tap.answer = lambda operation, request: None
            posts.delete(site="a", id=0)
            posts.update({"site": "a", "id": 1}, set={"score": 2})
            posts.update({"site": "a", "id": 2}, set={"text": "new"})

    tap.answer = change
    assert [item["id"] for item in posts.query(score=1, text="old")] == [3]


def test_a_collection_comes_back_together_with_one_request_a_shard(store, tap):
    page = store["blog"].query(site="a", _limit=5000).page()
    assert {name: len(items) for name, items in page.items.items()} == {
        "post": 2000,
        "postscript": 1,
        "author": 0,
    }
    assert tap.calls.count("Query") == 16
    first = json.loads(json_page(store["blog"].query(site="a", _limit=1999), 10**6))
    rest = json.loads(json_page(store["blog"].query(site="a", _cursor=first["cursor"]), 10**6))
    assert {name: len(items) for name, items in rest["items"].items()} == {
        "post": 2,
        "postscript": 0,
        "author": 0,
    }
    assert next(iter(store["blog"].query(site="a"))) == ("postscript", {"site": "a", "note": "n"})
    with pytest.raises(Invalid, match="by site alone"):
        store["blog"].query(site="a", id=1).page()


def test_batch_get_keeps_the_order_and_retries_unprocessed_keys(store, tap):
    def leave_all(operation, request):
        tap.answer = lambda operation, request: None
        return Reply(200, json.dumps({"UnprocessedKeys": request.get("RequestItems", {})}).encode())

    store.backend.lease.current(max_age=0)
    tap.answer = leave_all
    ids = [5, 9999, *range(250, 0, -1)]
    items = store["post"].batch_get([{"site": "a", "id": n} for n in ids], _fields=["id"])
    assert items == [None if n == 9999 else {"id": n} for n in ids]


def test_an_item_that_expires_while_a_stream_runs_does_not_show(dynalite, monkeypatch):
    source = 'name = "s"\n[entities.e]\npartition = []\nsort = ["t"]\nfields.t = "int"\nexpires.field = "t"'
    store = deploy(dynalite, source)
    soon = int(store.backend.now()) + 1000
    store["e"].put_many([{"t": soon}, {"t": soon + 1000}])
    now = soon - 1000
    monkeypatch.setattr(store.backend, "now", lambda: now)
    items = iter(store["e"].query())
    now += 1500
    assert list(items) == [{"t": soon + 1000}]
