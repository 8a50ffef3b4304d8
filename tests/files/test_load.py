import csv
import gzip
import json
import re
import time
from pathlib import Path

import pytest

from shardline.aws.transport import Reply
from shardline.errors import ShardlineError
from shardline.files.load import Load
from shardline.files.options import ReadOptions
from shardline.files.sinks import TableTarget
from shardline.files.source import Source
from shardline.queue.sqs import ingest_queue
from tests.support.engines import table_names

NOTES = """
[entities.note]
partition = []
sort = ["id"]
shards = 2
fields = { id = "string", n = "int?" }
"""


def figures(result):
    return dict(re.findall(r"^  (\w+(?: \w+)?)  +(.+)$", result.stdout, re.MULTILINE))


def stored(store):
    return {item["id"]: item["n"] for item in store["note"].query(_consistent=True)}


def far_apart():
    """`a` twice, in different blocks, and `b` twice in a row."""
    filler = "".join(f"k{number % 40},0\n" for number in range(2500))
    Path("f.csv").write_text(f"id,n\na,1\nb,2\nb,1\n{filler}a,0\n")
    return {"a": 0, "b": 1} | {f"k{number}": 0 for number in range(40)}


def test_the_last_row_of_a_key_wins_and_repeats_are_counted(serve, cli):
    store, expected = serve(NOTES), far_apart()
    result = cli("load", "note", "f.csv")
    assert (result.exit_code, stored(store)) == (0, expected)
    assert figures(result).items() >= {"written": "2,504", "repeated": "2,462", "rejected": "0"}.items()


@pytest.mark.parametrize("option", ["", "append_only = true"])
def test_a_queued_load_sends_only_good_rows_and_no_repeats(serve, cli, ministack, option):
    store, expected = serve(NOTES + option, ministack, queues=True), far_apart()
    Path("g.csv").write_text("id,n\nbad,x\n")
    result = cli("load", "note", "f.csv", "g.csv", "--queue")
    assert (result.exit_code, figures(result)["queued"], stored(store)) == (1, "2,504", {})
    messages = ingest_queue(store.backend).receive(30)
    assert sum(len(json.loads(message.body)["put"]) for message in messages) == len(expected) + 2
    store.operator.consume(messages, 10)
    assert stored(store) == expected


@pytest.mark.parametrize("flags", [[], ["--queue"]])
def test_with_newest_by_the_newest_row_wins(serve, cli, ministack, flags):
    store = serve(NOTES.replace("int?", "int") + 'newest_by = "n"', ministack, queues=True)
    assert cli("load", "note", "-", *flags, stdin="id,n\na,9\na,10\na,-3\n").exit_code == 0
    store.operator.consume(ingest_queue(store.backend).receive(30, 0), 10)
    assert stored(store) == {"a": 10}


def test_bad_rows_are_listed_and_their_neighbours_written(serve, cli):
    store = serve(NOTES)
    Path("f.csv").write_text(f"ID,n,Colour\na,1,red\nb,=x,red\n,3,red\nd,4\n{'e' * 2000},5,red\nf,6,red\n")
    result = cli("load", "note", "f.csv", "--rejects", "bad.jsonl")
    assert (result.exit_code, stored(store)) == (1, {"a": 1, "f": 6})
    assert figures(result).items() >= {"rejected": "4", "columns ignored": "Colour", "requests": "1"}.items()
    rejects = [json.loads(line) for line in Path("bad.jsonl").read_text().splitlines()]
    assert [reject["line"] for reject in rejects] == [3, 4, 5, 6]
    reason = "n: expected a whole number, got '=x'"
    assert rejects[0] == {"file": "f.csv", "line": 3, "reason": reason, "row": "b,=x,red"}
    assert f"f.csv, line 3: {reason}" in result.stderr

    cli("load", "note", "f.csv", "--rejects", "bad.csv")
    with Path("bad.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert [row["row"] for row in csv.DictReader(stream)] == [reject["row"] for reject in rejects]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["keyless.csv"], "keyless.csv: no column for the key field id"),
        (["absent.csv"], "absent.csv: No such file"),
        (["--rejects", "good.csv"], "good.csv is being loaded"),
        (["--rejects", "absent/bad.csv"], "No such file"),
        (["--set", "n=x"], "--set: n: expected a whole number"),
        (["--set", "n=1", "--set", "N=2"], "--set: n is given twice"),
    ],
)
def test_a_fault_in_any_file_or_flag_stops_the_load_before_any_write(serve, cli, words, cause):
    store = serve(NOTES)
    Path("good.csv").write_text("id\na\n")
    Path("keyless.csv").write_text("n\n1\n")
    result = cli("load", "note", "good.csv", *words)
    assert (result.exit_code, stored(store)) == (1, {})
    assert cause in result.stderr
    assert Path("good.csv").read_text() == "id\na\n"


def test_a_file_that_breaks_off_keeps_the_rows_before_and_says_so(serve, cli):
    store = serve(NOTES)
    result = cli("load", "note", "-", stdin=gzip.compress(b'[{"id": "a", "n": 1},\n{"id": "b'))
    assert (result.exit_code, figures(result)["written"], stored(store)) == (1, "1", {"a": 1})
    assert "stdin: line 2: malformed JSON" in result.stderr


def test_a_dry_run_writes_nothing_and_needs_no_stack(serve, cli):
    store = serve(NOTES + 'expires = { field = "n" }')
    text = f"id,n\nold,1\nnew,{int(time.time()) + 999}\nbad,x\n"
    expected = {"valid": "2", "rejected": "1", "already expired": "1"}.items()
    assert figures(cli("load", "note", "-", "--dry-run", stdin=text)).items() >= expected
    assert stored(store) == {}
    Path(".shardline/local.json").unlink()
    assert figures(cli("load", "note", "-", "--dry-run", stdin=text)).items() >= expected


def test_an_export_of_the_raw_table_gives_back_only_this_entitys_live_items(serve, cli):
    schema = NOTES + NOTES.replace("note", "other")
    # Its ids and attributes differ from the copy's, so only its own catalog tells what is what.
    store = serve("tables.short_names = true\n" + NOTES.replace("note", "nib") + schema)
    store["note"].put_many({"id": name, "n": 1} for name in "abc")
    store["note"].delete(id="b")
    store["other"].put({"id": "z"})
    items = store.backend.tables.client.call_json("Scan", {"TableName": table_names(store)[0]})["Items"]
    Path("f.json").write_text("".join(json.dumps({"Item": item}) + "\n" for item in items))
    copy = serve(schema)
    result = cli("load", "note", "f.json")
    assert (result.exit_code, figures(result)["other items"], stored(copy)) == (0, "4", {"a": 1, "c": 1})


def test_rows_that_dynamodb_never_took_are_listed(serve):
    def throttling(send):
        refusal = Reply(400, b'{"__type": "x#ProvisionedThroughputExceededException", "message": "no"}')
        return lambda operation, *rest: refusal if operation == "BatchWriteItem" else send(operation, *rest)

    store = serve(NOTES, wrap=throttling)
    Path("f.csv").write_text("id\na\nb\n")
    job, listed = Load(store.backend.lease.current(), "note", [Source("f.csv", ReadOptions())]), []
    with pytest.raises(ShardlineError, match="stopped taking writes"):
        job.run(TableTarget(store.backend, job.reject, job.unwritten, patience=0.1), listed.extend)
    assert [(reject.line, reject.row) for reject in listed] == [(2, "a"), (3, "b")]
    assert (job.summary.tally.written, job.summary.tally.unwritten) == (0, 2)


def test_an_interrupted_load_says_how_far_it_got_and_can_run_again(serve, cli, monkeypatch):
    store, expected, add = serve(NOTES), far_apart(), TableTarget.add

    def interrupted(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TableTarget, "add", interrupted)
        result = cli("load", "note", "f.csv")
    assert result.exit_code == 1
    assert "safe to run the same load again" in result.stderr
    assert (cli("load", "note", "f.csv").exit_code, stored(store)) == (0, expected)
