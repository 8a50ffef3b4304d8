from pathlib import Path
from random import Random

import pytest

from shardline.capacity.skew import KeyCounter
from tests.capacity.planning import NOTES, only, plan, run, sample


@pytest.mark.parametrize(
    ("written", "rate"),
    [("200", 200), ("1,500/s", 1500), ("2k", 2000), ("30/min", 0.5), ("8.64M/day", 100), ("1e3", 1000)],
)
def test_rates_are_read_as_people_write_them(written, rate):
    assert only(plan(NOTES, f"note.put={written}")["writes"], operation="put")["rate"] == pytest.approx(rate)


def test_a_traffic_file_names_samples_beside_itself_and_arguments_win():
    Path("plans").mkdir()
    Path("plans/notes.csv").write_text("topic,n\na,1\nb,2\n")
    Path("plans/t.toml").write_text('peak = 2\n[note]\nsample = "notes.csv"\nput = 10\nget = "1/min"\n')
    report = plan(NOTES, "--traffic=plans/t.toml", "note.put=7")
    assert report["sizes"][0]["sample_rows"] == 2
    assert report["throughput"][0]["busiest_write_units"] == 14


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("notes.put=1", "did you mean 'note'?"),
        ("note.putt=1", "did you mean 'put'?"),
        ("note.by_x.query=1", "note has no such index"),
        ("put=1", "as in note.put"),
        ("data.csv", "--sample ENTITY=FILE"),
        ("note.put=-1", "expected a rate"),
        ("note.put=nan", "expected a rate"),
        ("note.put=1,5", "expected a rate"),
        ("note.hottest=5", "expected a share such as 5%"),
        ("note.size=401KB", "up to 400KB"),
        ("peak=0.5", "a factor of 1 or more"),
        ("--sample=note=missing.csv", "missing.csv: No such file"),
        ("--sample=note=~missing.csv", "~missing.csv: No such file"),
        ("--traffic=missing.toml", "missing.toml: No such file"),
        ("--prices=schema.toml", "name: unknown key"),
        ("--html=missing/plan.html", "No such file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(argument, message):
    result = run(NOTES, argument)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_key_that_is_given_twice_is_refused_but_samples_add_up():
    result = run(NOTES, "note.put=1", "note.get=5", "note.put=2")
    assert (result.exit_code, result.stderr) == (1, "Error: note.put: is given twice\n")
    for name in "ab":
        Path(f"{name}.csv").write_text(f"topic,n\n{name},1\n")
    assert plan(NOTES, "note.sample=a.csv", "note.sample=b.csv")["sizes"][0]["sample_rows"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"peak = " + b"9" * 5000, "holds a number that is out of range"),
        (b"peak = " + b"[" * 5000, "is nested too deeply"),
        (b"#" * 100_001, "is over 100,000 characters"),
        (b"peak = \xff", "is not UTF-8"),
        (b"peak", "is not valid TOML"),
    ],
    ids=["number", "depth", "size", "encoding", "syntax"],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(content, message):
    Path("t.toml").write_bytes(content)
    result = run(NOTES, "--traffic=t.toml")
    assert result.exit_code == 1
    assert f"t.toml: {message}" in result.stderr


def test_rows_that_cannot_be_stored_are_reported_and_do_not_count():
    records = [{"topic": "a", "n": 1}, {"topic": "a" * 3000, "n": 2}, {"topic": "a", "n": "two"}]
    report = plan(NOTES, sample("note", records))
    assert report["sizes"][0]["sample_rows"] == 1
    assert "2 rows of the sample" in report["findings"][0]["text"]
    assert "line 2: topic: too long" in report["findings"][0]["text"]
    assert "no usable row" in run(NOTES, sample("note", records[1:])).stderr


def test_skew_is_still_found_when_there_are_far_more_keys_than_are_kept():
    keys = [("hot",)] * 10_000 + [(n,) for n in range(20_000)] * 2
    Random(1).shuffle(keys)
    counter = KeyCounter(most=500)
    for start in range(0, len(keys), 1000):
        counter.add(keys[start : start + 1000])
    skew = counter.skew()
    assert (skew.top[0].value, skew.top[0].share) == ("'hot'", pytest.approx(0.2, abs=0.002))
    assert skew.keys == pytest.approx(20_000, rel=0.15)
    assert skew.partitions[2] == pytest.approx(0.8, abs=0.05)
