"""A stack of release 0.1.0, deployed again by this one, with the functions held to their roles."""

from datetime import UTC, datetime

import pytest

from shardline.local.front import DeployedApi
from tests.e2e.stacks import request
from tests.support.engines import eventually
from tests.upgrade import checks, shop
from tests.upgrade.stack import ReleaseFailed, released_stack


@pytest.fixture
def stack(tmp_path):
    began = datetime.now(UTC)
    with released_stack(tmp_path) as stack:
        stack.began = began
        yield stack


def over_http(stack):
    stack.emulator.instruct(DeployedApi(stack.deployed.api_id, (), None))
    paths = ("order?city=Oslo", "order/item?customer=c2&id=2", "order/count?customer=c0", "spend")
    responses = [request("GET", f"{stack.emulator.api_url}/v1/{path}") for path in paths]
    assert {response.status for response in responses} == {200}
    # A first page of this release also says that none comes before it.
    bodies = [
        {"previous": None} | response.json if "items" in response.json else response.json
        for response in responses
    ]
    return [(body, response.headers["ETag"]) for body, response in zip(bodies, responses, strict=True)]


@pytest.mark.long
def test_it_answers_the_same_can_go_back_and_goes_on_working(stack):
    store, catalog, served = stack.store, checks.catalog_items(stack.store), over_http(stack)
    checks.assert_answers_the_same(store, stack.answers)

    stack.deploy(shop.RELEASED)
    assert checks.catalog_items(store) == catalog
    checks.assert_answers_the_same(store, stack.answers)
    assert (stack.released("answers"), over_http(stack)) == (stack.answers, served)

    stack.deploy_released(shop.RELEASED)
    assert over_http(stack) == served

    stack.deploy(shop.RELEASED)
    store.ingest(checks.late_put(stack.began))
    stack.set_queue_workers(True)
    eventually(lambda: store["order"].get(shop.key(100)) and checks.is_blocked(store))
    status = store.operator.status
    eventually(lambda: status().queue.waiting + status().queue.in_progress == 0)
    checks.assert_tombstones_hold(store)
    assert (status().dead_letters.count, checks.catalog_items(store)) == (0, catalog)

    checks.unblock(store)
    eventually(lambda: not status().backfills, 120)
    checks.assert_the_index_is_whole(store)
    with pytest.raises(ReleaseFailed, match="Upgrade it"):
        stack.released("answers")

    stack.deploy(shop.CHANGED)
    store["order"].delete(shop.key(15))  # its customer's least
    eventually(lambda: not status().backfills, 120)
    eventually(lambda: checks.assert_follows_the_changed_schema(store) or checks.spend_is_exact(store))
    assert shop.write_once(store) == stack.answers["receipts"]
