"""Separators, quotes, numbers and partial files: the right result, or a message that names the cause."""

import bz2
import json
import lzma
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.files.text import PASSAGE_CHARS
from tests.files.test_misreads import TAGGED, file

TEXTS = 'id = "string", s = "string?"'


def test_two_separators_that_both_fit_need_the_flag(loaded, cli):
    name = file("Name, Vorname;Preis, netto\nMeier, Hans;1,5\nMuller, Eva;2,5\n")
    assert "--delimiter , or --delimiter ';'" in cli("init", name).stderr
    assert loaded(name, "--delimiter", ";")[0] == [("Meier, Hans", "1,5"), ("Muller, Eva", "2,5")]


@pytest.mark.parametrize(
    "text", ["id;size (S, M, L)\na;M\n", "id,size (S;M;L)\na,M\n", "sep=;\r\nid;size\r\na;M\r\n"]
)
def test_the_rows_or_excels_line_tell_the_separator(loaded, text):
    assert loaded(file(text))[0] == [("a", "M")]


def test_a_row_of_quote_characters_is_a_row(loaded):
    name = file('id,s\n"""",\n"""""",\n,\n",",\n')
    assert loaded(name, fields=TEXTS)[0] == [('"', None), ('""', None), (",", None)]
    assert loaded(file('id,s\n"",\n'), "--no-quotes", fields=TEXTS)[0] == [('""', None)]


@pytest.mark.parametrize("ending", ["csv", "tsv"])
@pytest.mark.parametrize("names", [("id", "size (S;M;L)"), ("a, b", "c, d"), ("a|b|c", "d;e")])
def test_an_export_loads_back_whatever_its_fields_are_called(loaded, cli, names, ending):
    rows = [('"', None), ('""', ""), ("a", "NULL"), ("b;c;d", "x|y|z"), ("c", "=1")]
    fields = f'"{names[0]}" = "string", "{names[1]}" = "string?"'
    lines = "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows)
    loaded(file(lines, "f.jsonl"), fields=fields, key=names[0])
    cli("export", "t", f"out.{ending}")
    items, result = loaded(f"out.{ending}", fields=fields, key=names[0])
    assert (items, "changed" in result.stdout) == (rows, False)


@pytest.mark.parametrize(
    ("text", "kind", "flag"),
    [
        ("id,v,f\na,12.000,0.5\n", "int", "--decimal-mark"),
        ("id,v,f\na,12.000,0.5\nb,950,0.1\n", "float", "--decimal-mark"),
        ("id,v,f\na,141.264,0.5\nb,950,0.1\n", "float", "--decimal-mark"),
        ("id;v;f\na;141.264;24.12\n", "float", "--decimal-mark"),
        ("id,v,f\na,4.00638E+12,1\n", "int", "--numbers v"),
        ("id,v,f\na,4E+12,1\n", "int", "--numbers v"),
    ],
)
def test_a_number_that_may_be_another_is_rejected(loaded, text, kind, flag):
    items, result = loaded(file(text), fields=f'id = "string", v = "{kind}", f = "float"')
    assert ([item for item in items if item[0] == "a"], flag in result.stderr) == ([], True)


def test_a_code_that_a_spreadsheet_rounded_is_inferred_as_text(loaded):
    assert loaded(file("id,ean\n1,4.00638E+12\n"))[0] == [(1, "4.00638E+12")]
    assert "lost its last digits" in loaded.notes
    assert loaded("f.csv", "--numbers", "ean")[0] == [(1, 4.00638e12)]


def test_measurements_and_exact_exponents_need_no_flag(loaded):
    assert loaded(file("id,v,f\na,35.123,0.5\nb,0,1\n"))[0] == [("a", 35.123, 0.5), ("b", 0, 1)]
    assert loaded(file("v\n35.123\n10\n7.25\n"))[0] == [(7.25,), (10,), (35.123,)]
    items, _ = loaded(file("id,v\na,1e+05\nb,1.25E+2\n"), fields='id = "string", v = "int"')
    assert items == [("a", 100_000), ("b", 125)]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("%d/%m/%Y %H:%M %p", "%I"),
        ("%d/%m/%Y %I:%M", "%p"),
        ("%d/%m", "no year"),
        ("%d/%M/%Y", "no month"),
        ("%d/%m/%Y %H:%m", "twice"),
    ],
)
def test_a_date_format_that_would_lose_a_part_is_refused(cli, pattern, cause):
    result = cli("init", file("id\n1\n"), "--date-format", pattern)
    assert (result.exit_code, cause in result.stderr.partition(f"{pattern}:")[2]) == (2, True)


@pytest.mark.parametrize(("listed", "total", "cause"), [(3, 3, "has 2 of the 3"), (2, 4, "lists 2 of")])
def test_an_export_with_items_missing_is_an_error(loaded, listed, total, cause):
    Path("out/data").mkdir(parents=True)
    file(json.dumps({"itemCount": total}), "out/manifest-summary.json")
    file(json.dumps({"itemCount": listed, "dataFileS3Key": "x/data/a.json"}), "out/manifest-files.json")
    file("\n".join(json.dumps({"Item": item}) for item in TAGGED), "out/data/a.json")
    items, result = loaded("out", fields='id = "string", n = "int"')
    assert (items, result.exit_code, cause in result.stderr) == ([], 1, True)


@pytest.mark.parametrize("more", [{"LastEvaluatedKey": TAGGED[1]}, {"NextToken": "abc"}])
def test_part_of_a_scan_is_an_error_unless_it_is_asked_for(loaded, more):
    name, fields = file(json.dumps({"Items": TAGGED} | more), "f.json"), 'id = "string", n = "int"'
    items, result = loaded(name, fields=fields)
    assert (items, result.exit_code, "--records Items" in result.stderr) == ([], 1, True)
    assert loaded(name, "--records", "Items", fields=fields)[1].exit_code == 0


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.csv", "id,s\r\n1,e\r\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("f.csv", "id,s\r\n1,e\r\n".encode("utf-16-be"), "--encoding utf-16-be"),
        ("f.csv.bz2", bz2.compress(b"id\n1\n"), "bzip2"),
        ("f.csv.xz", lzma.compress(b"id\n1\n"), "unxz"),
        ("f.json", b'{"id":{"0":1,"1":2},"s":{"0":"a","1":"b"}}', "orient"),
        ("f.json", b'{"columns":["id"],"index":[0],"data":[[1]]}', "orient"),
        ("f.json", b'{"u1":{"s":"a"},"u2":{"s":"b"}}', "under its id"),
    ],
    ids=range(7),
)
def test_a_form_that_is_not_read_is_named(cli, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in cli("init", name).stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.jsonl", '{"id": "a", "v": 1, "v": 2}\n{"id": "b", "v": "x:y", "v": "x:y"}'),
        ("f.json", '[{"id": "a", "v": [{"n": 1, "\\u006e": "\\u003A"}]}, {"id": "b", "v": "x:y"}]'),
        ("f.json", '{"id": {"S": "a"}, "id": {"S": "c"}}{"id": {"S": "b"}, "v": {"S": "x:y"}}'),
        ("f.csv", 'id,v\na,"{""n"": 1, ""n"": 2}"\nb,"""x:y"""\n'),
    ],
    ids=range(4),
)
def test_an_object_that_gives_a_name_two_values_is_rejected(loaded, name, text):
    items, result = loaded(file(text, name), fields='id = "string", v = "json?"')
    assert (items, "twice, with different values" in result.stderr) == ([("b", "x:y")], True)


def test_one_tagged_item_is_a_row(loaded):
    assert loaded(file(json.dumps(TAGGED[0]), "f.json"))[0] == [("a", 1)]


def test_an_ignored_column_does_not_fill_its_field(loaded):
    assert loaded(file("id,S\na,x\n"), "--ignore", "s", fields=TEXTS)[0] == [("a", None)]
    assert "out of --ignore" in loaded("f.csv", "--ignore", "id", fields=TEXTS)[1].stderr


def test_a_dry_run_rejects_a_unique_value_that_an_earlier_row_still_holds(cli):
    file(
        f'name = "shop"\n[entities.t]\npartition = ["id"]\nunique = [["s"]]\nfields = {{ {TEXTS} }}',
        "schema.toml",
    )
    result = cli("load", "t", file("id,s\na,1\nb,1\na,1\na,2\nc,1\nd,\ne,\n"), "--dry-run")
    assert [line for line in result.stderr.splitlines() if "f.csv" in line] == [
        "f.csv, line 3: s: must be unique, and an earlier row has the same"
    ]


def test_a_dry_run_lets_an_expired_row_hold_no_unique_value(cli):
    entity = 'partition = ["id"]\nunique = [["s"]]\nexpires = { field = "day" }'
    file(f'name = "shop"\n[entities.t]\n{entity}\nfields = {{ {TEXTS}, day = "date" }}', "schema.toml")
    name = file("id,s,day\na,1,2001-01-01\nb,1,2999-01-01\nc,1,2001-01-01\nd,1,2999-01-01\n")
    rejects = [line for line in cli("load", "t", name, "--dry-run").stderr.splitlines() if "f.csv" in line]
    assert rejects == ["f.csv, line 5: s: must be unique, and an earlier row has the same"]


def test_sparks_times_are_read_in_any_year(loaded):
    times = [datetime(1500, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, 1, 2, 3, 4, tzinfo=UTC)]
    pq.write_table(pa.table({"id": [0, 1], "at": times}), "f.parquet", flavor="spark")
    assert loaded("f.parquet")[0] == list(enumerate(times))


def test_quotes_behind_backslashes_are_named_and_read(loaded):
    long = "line\n" * (PASSAGE_CHARS // 4)
    cells = [r'"say \"hi\" now"', r'"a\", b\\"', r"\\host\temp", '""', f'"{long}\\""', r'"\"\""']
    name = file("id,s\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    advice = loaded(name, fields=TEXTS)[1].stderr.splitlines()[:2]
    assert [line.endswith("Add --backslashes") for line in advice] == [True, True]
    texts = ['say "hi" now', 'a", b\\', r"\\host\temp", "", long + '"', '""']
    assert loaded(name, "--backslashes")[0] == list(enumerate(texts))


@pytest.mark.parametrize("key", ['"string"', '{ type = "string", generate = "uuid7" }'])
def test_the_advice_for_a_part_without_a_header_loses_no_row(loaded, key):
    Path("parts").mkdir()
    file("id,s\n1,a\n", "parts/p0.csv")
    file("2,b\n3,c\n", "parts/p1.csv")
    fields = f'id = {key}, s = "string?"'
    items, result = loaded("parts", fields=fields)
    assert (items, [word for word in result.stderr.split() if word.startswith("--")]) == ([], ["--columns"])
    assert loaded("parts", "--columns", "id,s", fields=fields)[0] == [("1", "a"), ("2", "b"), ("3", "c")]


@pytest.mark.parametrize("gap", [" ", ",", "\t"])
def test_the_row_names_of_rs_write_table_shift_no_column(loaded, gap):
    name = file('"id"|"s"\n"1"|7|"a b"\n"2"|8|"c"\n'.replace("|", gap))
    assert loaded(name, fields=TEXTS)[0] == [("7", "a b"), ("8", "c")]
    assert loaded(name)[0] == [(1, 7, "a b"), (2, 8, "c")]


def test_unquoted_row_names_are_named_as_a_cause(loaded):
    items, result = loaded(file("id,s\n1,7,a\n2,8,c\n"), fields=TEXTS)
    assert (items, "as R writes, add --columns column_1,id,s" in result.stderr) == ([], True)
    items, result = loaded("f.csv", "--columns", "column_1,id,s", fields=TEXTS)
    assert (items, result.exit_code) == ([("7", "a"), ("8", "c")], 0)


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "t/metadata/v1.metadata.json"]
)
def test_a_folder_whose_log_says_which_files_count_is_refused(loaded, log):
    Path("lake", log).parent.mkdir(parents=True)
    file("{}", f"lake/{log}")
    file("id,s\n1,a\n", "lake/part-0.csv")
    items, result = loaded("lake", fields=TEXTS)
    assert (items, "Write its present rows to plain Parquet" in result.stderr) == ([], True)


def test_athenas_side_file_is_passed_over(loaded):
    Path("results").mkdir()
    file('"id","s"\n"1","a"\n', "results/q.csv")
    Path("results/q.csv.metadata").write_bytes(b"\n\x1b\xff\x01")
    assert loaded("results")[0] == [(1, "a")]


def test_two_spellings_of_a_name_with_two_values_are_rejected(loaded):
    name = file('{"id": "a", "s": "x", "S": "y"}\n{"id": "b", "s": "x", "S": "x"}', "f.jsonl")
    items, result = loaded(name, fields=TEXTS)
    assert (items, "s: is given twice" in result.stderr) == ([("b", "x")], True)
    assert loaded(name, "--ignore", "S", fields=TEXTS)[0] == [("a", "x"), ("b", "x")]


def test_a_byte_order_mark_that_belies_the_encoding_is_named(loaded):
    name = file("\ufeffid,s\na,é\n")
    assert "Leave out --encoding cp1252" in loaded(name, "--encoding", "cp1252", fields=TEXTS)[1].stderr
    assert loaded(name, "--encoding", "utf-8-sig", fields=TEXTS)[0] == [("a", "é")]
