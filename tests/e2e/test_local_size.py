"""The main job on `shardline local`: at its real size with --long, and otherwise a small one."""

import pytest

from bench.rows.local import time_big_read, time_new_rollup


@pytest.mark.parametrize("shards", [pytest.param(1, marks=pytest.mark.long), 16])
def test_the_big_read_goes_in_through_the_queue_and_out_through_every_door(shards, long):
    figures = time_big_read(35_000 if long else 600, shards)  # which compares every item
    assert {"read: Python", "read: HTTP", "read: CLI"} <= figures.keys()


@pytest.mark.long
def test_a_rollup_added_to_200_000_items_equals_a_recount():
    assert time_new_rollup(200_000)  # which recounts
