"""The batch writer against a modelled table. Time is virtual, except in the tests that only the long run has."""

import pytest

from shardline.aws.flow import MAX_WIDTH
from shardline.table.tables import BATCH_WRITE_ITEMS
from tests.faults.capacity import ROUND_TRIP, Table, WallClock, ingest, writer_on
from tests.support.simulation import Simulation

# A conditional write is a call of its own, so as many calls take less time.
SECONDS = {"batched": 120, "conditional": 6}
both_kinds = pytest.mark.parametrize("kind", SECONDS)


@pytest.fixture
def clock():
    return Simulation()


def load(clock, table, kind, items, **options):
    """The seconds that it takes to write so many items."""
    new_writer, changes = writer_on(clock, table, **options)

    def task():
        writer = new_writer()
        for start in range(0, items, 500):
            writer.add(changes(kind, range(start, min(start + 500, items))))
        assert writer.finish().written == items
        return clock.now

    return clock.run([task])[0]


@both_kinds
@pytest.mark.parametrize("reserve", [0.1, 1, 10])
def test_a_writer_holds_90_percent_of_the_capacity_with_under_5_percent_throttled(clock, kind, reserve):
    table = ingest(clock, Table(1000, reserve), kind, end := SECONDS[kind])
    assert table.rate(0, end) >= 900
    assert table.rate(end / 2, end) >= 900
    assert table.throttled_share() < 0.05


@both_kinds
@pytest.mark.parametrize(("writers", "reserve", "seed"), [(4, 1, 1), (16, 0.25, 1), (16, 0.25, 2)])
def test_so_do_writers_that_share_a_table(kind, writers, reserve, seed):
    table = ingest(Simulation(seed), Table(1000, reserve), kind, end := SECONDS[kind], writers)
    assert table.rate(0, end) >= 900
    assert table.throttled_share(end / 3) < 0.05
    assert table.throttled_share() < 0.05


@both_kinds
def test_and_but_for_the_calls_in_flight_when_a_large_reserve_runs_out(clock, kind):
    """Nothing warns of that, and sixteen writers at full speed have over a twentieth of this run's calls out."""
    table = ingest(clock, Table(1000, 10), kind, end := SECONDS[kind], 16)
    first = next(at for at, _, refused in table.calls if refused)
    assert table.rate(0, end) >= 900
    assert table.throttled_share(first + 1.3 * ROUND_TRIP) < 0.05
    assert table.throttled_share() < 0.08


@both_kinds
@pytest.mark.parametrize("writers", [1, 16])
@pytest.mark.long  # 300,000 items go before the first throttle
def test_so_they_do_after_five_minutes_of_saved_capacity(clock, kind, writers, report):
    table = ingest(clock, Table(1000, 300), kind, end := {"batched": 600, "conditional": 100}[kind], writers)
    rate, share = table.rate(end * 0.7, end), table.throttled_share(end * 0.7)
    report(
        kind, writers, f"{rate:.0f}/s, {share:.1%} throttled; with the start, {table.throttled_share():.1%}"
    )
    assert rate >= 900
    assert (table.throttled_share() if writers == 1 else share) < 0.05


@pytest.mark.parametrize(("kind", "end"), [("batched", 5), ("conditional", 2)])
def test_8_shards_take_6_times_the_writes_of_one(clock, kind, end):
    def rate(shards):
        start = clock.now
        table = ingest(clock, Table(1000, 0.25, per_key=True), kind, end, writers=2, shards=shards)
        return table.rate(start + 1, start + end)

    one = rate(1)
    assert one >= 900
    assert rate(8) >= 6 * one


@both_kinds
def test_the_pace_recovers_when_capacity_rises(clock, kind):
    end = SECONDS[kind]
    table = ingest(clock, Table(lambda now: 100 if now < end / 3 else 1000), kind, end)
    assert table.rate(end * 0.75, end) >= 900


@both_kinds
def test_the_pace_follows_when_capacity_falls(clock, kind):
    end = SECONDS[kind]
    table = ingest(clock, Table(lambda now: 1000 if now < end / 3 else 200), kind, end)
    assert table.rate(end / 2, end) >= 180
    assert table.throttled_share(end / 2) < 0.05


@both_kinds
def test_the_pace_recovers_after_a_table_has_taken_nothing_for_a_while(clock, kind):
    end = {"batched": 100, "conditional": 30}[kind]
    table = Table(500, refuses=lambda now, key: 1 < now < 11)
    assert ingest(clock, table, kind, end).rate(end * 0.8, end) >= 450


@both_kinds
@pytest.mark.parametrize("share", [0.02, 0.05, 0.2])
def test_throttles_at_random_do_not_slow_the_writer_down_for_long(kind, share, long):
    items, least_rate = {"batched": (40_000, 5000), "conditional": (5000, 500)}[kind]
    for seed in range(1, 21 if long else 4):
        table = Table(10**9, noise=lambda now: share, seed=seed)
        assert items / load(Simulation(seed), table, kind, items) >= least_rate


def test_when_random_throttles_end_the_writer_keeps_within_the_capacity_again(clock):
    table = ingest(clock, Table(1000, 10, noise=lambda now: 0.2 * (now < 30)), "batched", 120)
    assert table.rate(0, 30) >= 700
    assert table.rate(80, 120) >= 900
    assert table.throttled_share(80) < 0.05


@both_kinds
def test_one_hot_key_does_not_hold_up_the_others_nor_the_next_turn(clock, kind):
    table = Table(10**9, refuses=lambda now, key: "hot" in key)
    new_writer, changes = writer_on(clock, table, patience=10)

    def turn(group):
        start, writer = clock.now, new_writer()
        writer.add(*(changes(kind, range(n, n + 300), group) for n in range(0, 3000, 300)))
        tally = writer.finish()
        return tally.written, max(at for at, stored, _ in table.calls if stored) - start

    [(first, second)] = clock.run(
        [lambda: (turn(lambda n: "cold" if n % 20 else "hot"), turn(lambda n: "cold"))]
    )
    assert (first[0], second[0]) == (2850, 3000)
    assert max(first[1], second[1]) < 5


@pytest.mark.parametrize(("kind", "per_call"), [("batched", BATCH_WRITE_ITEMS), ("conditional", 1)])
def test_without_throttles_the_pace_costs_a_few_round_trips(clock, kind, per_call):
    assert load(clock, Table(10**9), kind, 20 * MAX_WIDTH * per_call) < (20 + 7) * ROUND_TRIP


def test_a_rate_that_the_caller_sets_is_kept(clock):
    assert load(clock, Table(10**9), "batched", 3200, rate=200) == pytest.approx(16, rel=0.03)


@both_kinds
@pytest.mark.parametrize("writers", [1, 4])
@pytest.mark.long
def test_the_capacity_is_held_by_the_wall_clock_too(kind, writers, report):
    table = ingest(WallClock(), Table(1000), kind, 30, writers)
    rate, share = table.rate(5, 30), table.throttled_share(5)
    report(
        kind, writers, f"{rate:.0f}/s, {share:.1%} throttled; with the start, {table.throttled_share():.1%}"
    )
    assert rate >= 900
    assert share < 0.05


@pytest.mark.long
def test_8_shards_take_6_times_the_writes_by_the_wall_clock_too(report):
    rates = [
        ingest(WallClock(), Table(1000, per_key=True), "batched", 15, shards=shards).rate(3, 15)
        for shards in (1, 8)
    ]
    report(f"one shard {rates[0]:.0f}/s, eight {rates[1]:.0f}/s")
    assert rates[1] >= 6 * rates[0]
