import gzip
import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.errors import Invalid, ShardlineError, TooLarge
from shardline.files.options import ReadOptions
from shardline.files.reader import read_chunks
from shardline.files.source import Source
from shardline.files.text import MAX_ROW_CHARS, PASSAGE_CHARS
from shardline.schema.parse import parse_schema

FILM = '{ film_id = "int", title = "string?", year = "int?" }'
FILMS = [(1, "Amélie", 2001), (2, "Up, Up", None)]


def entity_with(fields):
    source = f'name = "t"\n[entities.film]\npartition = ["film_id"]\nfields = {fields}'
    return parse_schema(source).entities["film"]


def read(content, name="f.csv", fields=FILM, **options):
    """The good rows, and the reason for each other row by its line."""
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    rows, reasons = [], {}
    for chunk in read_chunks(entity_with(fields), Source(name, ReadOptions(**options))):
        rows += [tuple(record.values()) for record in chunk.checked.records()]
        reasons |= {reject.line: reject.reason for reject in chunk.block.broken}
        reasons |= {chunk.block.lines[at]: str(error) for at, error in chunk.checked.errors.items()}
    return rows, reasons


@pytest.mark.parametrize(
    "text",
    [
        'film_id,title,year\n1,Amélie,2001\n2,"Up, Up",\n',
        '\ufefffilm_id,title,year\r\n1,Amélie,2001\r2,"Up, Up",NULL',
        "Film ID;TITLE ;Year\n1;Amélie;2001\n2;Up, Up;\n;;\n;;\n",
        "filmId\ttitle\tyear\n\n1\tAmélie\t2001\n   \n2\tUp, Up\t\n",
        '\nfilm_id, title, year\n1, Amélie , 2001.0\n2, "Up, Up", \n',
        '"film_id","title","year"\n"1","Amélie","2001"\n"2","Up, Up",""\n',
        'film_id,title,year,\n1,Amélie,2001,\n2,"Up, Up",\n',
        ',year,more,title,film_id\n0,2001,x,Amélie,1\n1,,y,"Up, Up",2\n',
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(text):
    assert read(text) == (FILMS, {})


@pytest.mark.parametrize("name", ["f.json", "f.JSONL", "f"])
@pytest.mark.parametrize(
    "text",
    [
        '{"film_id": 1, "title": "Amélie", "year": 2001}\r\n\r\n{"FilmId": "2", "title": "Up, Up", "x": 1}',
        '\ufeff[{"film_id":1.0,"title":"Am\\u00e9lie","year":"2001"},{"film_id":2,"title":"Up, Up","year":null}]',
        '{\n "film_id": 1,\n "title": "Amélie",\n "year": 2001\n}\n{\n "film_id": 2,\n "title": "Up, Up"\n}\n',
        '{"Item":{"film_id":{"N":"1"},"title":{"S":"Amélie"},"year":{"N":"2001"}}}\n'
        '{"Item":{"film_id":{"N":"2"},"title":{"S":"Up, Up"},"year":{"NULL":true}}}\n',
    ],
)
def test_every_shape_of_json_reads_the_same_gzipped_or_not(text, name):
    assert read(text, name) == read(gzip.compress(text.encode()), name + ".gz") == (FILMS, {})


def test_quotes_keep_what_would_be_trimmed_or_read_as_nothing():
    cells = ['""', "", '"NULL"', "NULL", '" a "', " a ", '"a ""b""\r\nc"', "'Tis", "00420", "1e3"]
    rows, _ = read("film_id,title\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    assert [row[1] for row in rows] == [
        "",
        None,
        "NULL",
        None,
        " a ",
        "a",
        'a "b"\r\nc',
        "'Tis",
        "00420",
        "1e3",
    ]


def test_in_a_file_that_quotes_everything_empty_quotes_are_a_blank():
    assert read('"film_id","title"\n"1",""\n') == ([(1, None, None)], {})


def test_a_ragged_row_is_rejected_with_its_line_and_never_shifted():
    rows, reasons = read('film_id,title,year\n1,"two\nlines",1\n2,Up, 1999,\n3,short\n4,fine,4\n')
    assert rows == [(1, "two\nlines", 1), (4, "fine", 4)]
    assert list(reasons) == [4, 5]
    assert "--rest-into" in reasons[4]


@pytest.mark.parametrize("following", [3, 30_000])
def test_a_quote_that_never_closes_costs_only_its_own_line(following):
    rows, reasons = read(
        'film_id,title\n0,"open\n' + "".join(f"{n + 1},x\n" for n in range(following)) + "y,y\n"
    )
    assert len(rows) == following
    assert list(reasons) == [2, following + 3]


def test_rows_and_lines_hold_across_passages():
    title = "a\r\n" * 40
    count = 3 * PASSAGE_CHARS // len(title)
    rows, reasons = read("film_id,title\r\n" + "".join(f'{n},"{title}"\r\n' for n in range(count)) + "x,y")
    assert rows == [(n, title, None) for n in range(count)]
    assert list(reasons) == [2 + 41 * count]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_streams_across_passages(indent):
    records = [{"film_id": n, "title": "x]," * (PASSAGE_CHARS if n == 7 else 9)} for n in range(6000)]
    rows, reasons = read(json.dumps([*records, 5], indent=indent), "f.json")
    assert rows == [(record["film_id"], record["title"], None) for record in records]
    assert reasons == {2 + 4 * 6000 if indent else 1: "a row must be an object, not 5"}


def test_a_file_without_a_header_takes_its_columns_and_unquoted_commas():
    text = '1,2001,Amélie\n2,NULL,Up,  Up, and; away; we; go\n3,1992,"Weird" Al, Live\n'.encode("latin-1")
    rows, reasons = read(
        text, "t.txt", columns=("film_id", "year", "title"), rest_into="title", encoding="latin-1"
    )
    assert rows == [FILMS[0], (2, "Up,  Up, and; away; we; go", None), (3, '"Weird" Al, Live', 1992)]
    assert not reasons


@pytest.mark.parametrize(
    ("content", "flag", "options"),
    [
        (
            "film_id,title\n1,é\n".encode("cp1252"),
            "line 2 is not utf-8 .* --encoding",
            {"encoding": "cp1252"},
        ),
        ("film_id\ttitle\n1\té\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        ("Films of 2024\n\nfilm_id,title\n1,é\n", "--skip", {"skip": 1}),
        ("1,é\n", "--columns", {"columns": ("film_id", "title")}),
        ("title\né\n", "key field film_id.*--set", {"constants": {"film_id": "1"}}),
    ],
)
def test_a_file_that_cannot_be_read_names_the_flag_that_settles_it(content, flag, options):
    with pytest.raises(Invalid, match=f"f.csv: .*{flag}"):
        read(content)
    assert read(content, **options) == ([(1, "é", None)], {})


@pytest.mark.parametrize(
    ("kind", "cell", "flag", "options", "value"),
    [
        ("date", "01/02/2024", "--date-format", {"date_format": "%d/%m/%Y"}, date(2024, 2, 1)),
        (
            "datetime",
            "1000000000",
            "epoch",
            {"date_format": "epoch"},
            datetime(2001, 9, 9, 1, 46, 40, 0, UTC),
        ),
        ("decimal", "1.234,50", "--decimal-mark", {"decimal_mark": ","}, Decimal("1234.5")),
        ("int", "1,234", "--decimal-mark", {"decimal_mark": "."}, 1234),
        ("float?", "NaN", "--null v=NaN", {"nulls": ("v=NaN",)}, None),
        ("string", "NULL", "--null ''", {"nulls": ("",)}, "NULL"),
        ("string", '"a" b', "--no-quotes", {"quotes": False}, '"a" b'),
    ],
)
def test_an_ambiguous_value_names_the_flag_that_settles_it(kind, cell, flag, options, value):
    text, fields = f"film_id;v\n1;{cell}\n", f'{{ film_id = "int", v = "{kind}" }}'
    rows, reasons = read(text, fields=fields)
    assert not rows
    assert flag in reasons[2]
    assert read(text, fields=fields, **options) == ([(1, value)], {})


def test_a_number_against_the_given_decimal_mark_is_rejected():
    rows, reasons = read("film_id;v\n1;1.5\n", fields='{ film_id = "int", v = "float?" }', decimal_mark=",")
    assert not rows
    assert "decimal mark" in reasons[2]


def test_an_exact_name_wins_and_two_inexact_ones_stop_the_file():
    assert read("film_id,Title,title\n1,no,yes\n")[0] == [(1, "yes", None)]
    with pytest.raises(Invalid, match="'Title' and 'TITLE' both mean title"):
        read("film_id,Title,TITLE\n1,a,b\n")


def test_a_bad_json_line_costs_only_itself():
    deep = "[" * 100_000
    rows, reasons = read(
        f'{{"film_id": 1}}\n{{"film_id":\n{deep}\n{{"film_id": 4, "title": 42}}\n', "f.jsonl"
    )
    assert rows == [(1, None, None), (4, "42", None)]
    assert list(reasons) == [2, 3]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.json", '[{"film_id": 1},\n{"film_id": 2}', "cut short"),
        ("f.json", '[{"film_id": 1},\n{"film_id": }]', "line 2: malformed JSON"),
        ("f.json", "[" * 100_000, "nested too deeply"),
        ("f.csv.gz", gzip.compress(b"film_id\n1\n" * 9, mtime=0)[:-9], "ended before"),
        ("f.csv.gz", b"\x1f\x8b\x08" + bytes(range(7, 99)), "f.csv.gz"),
        ("f.csv", "", "is empty"),
        ("f.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("f.parquet", "film_id\n1\n", "cannot be read as Parquet"),
        ("absent.csv", None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_file_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(Invalid, match=cause):
        read(content, name)


@pytest.mark.parametrize(
    ("name", "start"), [("f.csv", "film_id\n"), ("f.jsonl", '{"a": "'), ("f.json", '["')]
)
def test_an_endless_row_is_refused_at_the_limit(name, start):
    with pytest.raises(TooLarge, match="over 4 MB"):
        read(gzip.compress((start + "x" * 2 * MAX_ROW_CHARS).encode(), 1), name + ".gz")


def test_dynamodb_json_keeps_numbers_exact_and_refuses_binary():
    items = [
        {"film_id": {"N": "1"}, "v": {"M": {"n": {"NS": ["0." + "1" * 38]}, "l": {"L": [{"BOOL": False}]}}}},
        {"film_id": {"N": "2"}, "v": {"B": "AAE="}},
        {"film_id": {"N": "3"}, "v": {"X": "?"}},
    ]
    text = "\n".join(json.dumps({"Item": item}) for item in items)
    rows, reasons = read(text, "f.json", '{ film_id = "int", v = "json" }')
    assert rows == [(1, {"n": [Decimal("0." + "1" * 38)], "l": [False]})]
    assert "binary" in reasons[2]
    assert "not DynamoDB JSON" in reasons[3]


def test_parquet_from_a_data_frame_takes_the_schemas_types():
    table = {
        "Film ID": pa.array([1.0, None]),
        "score": pa.array([0.1, 0], pa.float32()),
        "day": pa.array([datetime(2024, 3, 1)] * 2, pa.timestamp("ns")),
        "at": pa.array([1_000_000_001] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        "info": pa.array([{"w": [1]}] * 2),
    }
    pq.write_table(pa.table(table), "f.parquet")
    fields = '{ film_id = "int", score = "float", day = "date", at = "datetime", info = "json" }'
    rows, reasons = read(None, "f.parquet", fields)
    assert rows == [(1, 0.1, date(2024, 3, 1), datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), {"w": [1]})]
    assert list(reasons) == [2]
    assert read(gzip.compress(Path("f.parquet").read_bytes()), "f.gz", fields)[0] == rows


def test_only_parquet_needs_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    Path("f.csv").write_text("film_id\n1\n")
    assert read(None) == ([(1, None, None)], {})
    with pytest.raises(ShardlineError, match="pip install pyarrow"):
        read("PAR1", "f.parquet")


@pytest.mark.parametrize("value", ["7" * 5000, "[" * 20_000 + "]" * 20_000], ids=["number", "nesting"])
def test_a_row_of_an_array_that_is_too_much_for_the_parser_costs_only_itself(value):
    rows, reasons = read(
        f'[{{"film_id": 1}},\n{{"title": "]", "year": {value}}},\n{{"film_id": 3}}]', "f.json"
    )
    assert ([row[0] for row in rows], list(reasons)) == ([1, 3], [2])
