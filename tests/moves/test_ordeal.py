"""The fault suite with moves, on virtual time."""

from itertools import count, cycle, takewhile

import pytest

from tests.moves.ordeal import Ordeal, schema
from tests.moves.test_rules import WITHOUT_ITS_RULE


def run(seed, keys, rest, steps, least_writes=0, counting=3, **options):
    ordeal = Ordeal(seed, keys, **options)
    with ordeal.cloud as cloud:
        ordeal.start(rest, counting)
        turns = cycle(steps)
        for _ in takewhile(lambda turn: turn < len(steps) or ordeal.writes < least_writes, count()):
            cloud.sleep(15)
            cloud.deploy(next(turns))
            cloud.wait(lambda: cloud.catalog.move is None, every=5)
        ordeal.finish()
        items = ordeal.check()
        prefix = cloud.catalog.entities["reading"].table.placement.prefix
        live = [item["~p"]["S"] for item in cloud.stored() if "site" in item]
        assert len(live) == len(items) and all(key.startswith(prefix) for key in live), "an old copy is left"
    return ordeal


STEPS = [schema(16), schema(4), schema(4, regrouped=True)]


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.long)])
def test_no_write_is_lost_and_every_walk_is_exact_while_an_entity_moves_three_times(seed):
    ordeal = run(seed, 64, 24, STEPS)
    assert min(ordeal.walks[name] for name in ("table", "local", "global")) >= 5


@pytest.mark.long
def test_the_same_with_100_000_writes(report):
    ordeal = run(3, 800, 1, STEPS, least_writes=100_000)
    report(f"{ordeal.writes:,} writes in {ordeal.cloud.clock.now:,.0f} s; walks: {dict(ordeal.walks)}")


def upset(seed):
    run(seed, 360, 3, STEPS, counting=24, counters=24, fixed=12, failing=0.02, pausing=0, upsetting=0.1)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.long
def test_the_same_when_a_tenth_of_the_writes_are_paused_or_killed(seed):
    upset(seed)


@pytest.mark.parametrize("race", WITHOUT_ITS_RULE)
@pytest.mark.long
def test_but_not_without_the_rule_for_when(race, monkeypatch):
    monkeypatch.setattr(*WITHOUT_ITS_RULE[race])
    with pytest.raises(AssertionError, match=r"lost a write|counter is off|from a recount|old copy is left"):
        for seed in range(1, 11):  # the rarest of these races comes up in about half of the runs
            upset(seed)
