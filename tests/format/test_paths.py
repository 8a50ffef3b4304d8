"""What format 2 chooses: ids, shard texts, the order of ties and of a collection, and fresh layouts."""

from itertools import permutations

import pytest
from msgspec.structs import replace

from shardline.catalog.compile import fresh_path, fresh_placement, with_schema
from shardline.format.paths import Placement
from shardline.schema.parse import parse_schema
from tests.support.engines import catalog_of, deploy, redeploy

TASKS = """name = "s"
[entities.task]
collection = "board"
partition = ["team"]
sort = ["-id"]
shards = 3
fields = { team = "string", id = "int", state = "string" }
indexes.by_state = { partition = ["state"], shards = 2 }
"""
HEAD = '[entities.{}]\ncollection = "board"\npartition = ["team"]\nshards = 3\nfields.team = "string"\n'


def is_prefix_free(texts):
    return not any(one.startswith(other) for one, other in permutations(texts, 2))


def test_ids_are_prefix_free_and_never_given_again():
    def source(numbers):
        return 'name = "s"\n' + "".join(
            f'entities.t{n} = {{ partition = [], sort = ["a"], fields.a = "int" }}\n' for n in numbers
        )

    first = catalog_of(source(range(15)))
    later = with_schema(first, parse_schema(source(range(10, 30))))
    assert later.ids.items() > first.ids.items()
    assert is_prefix_free(later.ids.values())


@pytest.mark.parametrize("compact", [False, True])
def test_shards_can_be_added_and_partitions_read_back(compact):
    one, many = (Placement("x", shards=count, compact=compact) for count in (1, 256))
    assert many.shard_prefixes[:1] == one.shard_prefixes
    assert is_prefix_free(many.shard_prefixes)
    for text in ("#", "-1#", "a#O7#"):
        assert set(map(many.partition_in, many.partition_keys(range(256), [text] * 256))) == {text}


@pytest.mark.parametrize("format", [1, 2])
def test_a_fresh_layout_keeps_the_tables_attributes_and_shares_no_prefix(format):
    catalog = catalog_of(TASKS, format=format)
    stored = catalog.entities["task"]
    for index in (None, stored.entity.indexes["by_state"]):
        old = stored.paths[index.name] if index else stored.table
        later = (replace(catalog, generations={"board": n, "task.by_state": n}) for n in (1, 11))
        fresh = [fresh_path(one, catalog.schema, stored.entity, index) for one in later]
        assert {path.key_attributes for path in fresh} == {old.key_attributes}
        assert index or fresh[0].sort_prefix == old.sort_prefix
        placements = [path.placement for path in (old, *fresh)]
        for _ in range(11):
            catalog, placement = fresh_placement(catalog, "task" if index else "board", old.placement)
            placements.append(placement)
        assert is_prefix_free([placement.prefix for placement in placements])


def test_ties_fall_in_key_order_and_the_longest_keys_are_indexed(dynalite):
    tasks = deploy(dynalite, TASKS)["task"]
    items = [{"team": team, "id": id, "state": "open"} for team in "ab" for id in (10, 9, -1)]
    long = [{"team": "é" * 1000 + end, "id": 1, "state": "open"} for end in "xyz"]
    tasks.put_many(items + long)
    found, cursor = [], None
    while cursor or not found:
        page = tasks.query(state="open", _limit=2, _cursor=cursor).page()
        found, cursor = found + page.items, page.cursor
    assert (found[:6], sorted(found[6:], key=str)) == (items, long)


def test_entities_without_sort_fields_lead_their_collection(dynalite):
    store = deploy(dynalite, TASKS + HEAD.format("team"))
    redeploy(store, TASKS + "".join(map(HEAD.format, ("team", "title", "tzar"))))
    store.backend.lease.current(max_age=0)
    store["task"].put({"team": "a", "id": 1, "state": "open"})
    for name in ("team", "title", "tzar"):
        store[name].put({"team": "a"})
    page = store["board"].query(team="a", _limit=3).page()
    assert {name for name, items in page.items.items() if items} == {"team", "title", "tzar"}


def test_explain_gives_ranges_as_values(dynalite):
    found = deploy(dynalite, TASKS)["task"].query(team__in=["a b", "c"], id__gt=3, id__lte=70).explain()
    assert found["path"] == "table: by team, sorted by -id"
    assert found["partitions"] == [{"team": "a b"}, {"team": "c"}]
    assert found["ranges"] == [{"id__gt": 3, "id__lte": 70}]
