"""Files as people have them are read right, or the message names the flag that does it."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from shardline.files.text import MAX_ROW_CHARS

NOON = datetime(2024, 5, 6, 12, tzinfo=UTC)


def file(text, name="f.csv"):
    Path(name).write_text(text, "utf-8")
    return name


def test_a_column_without_a_name_is_kept_unless_it_is_empty(loaded):
    assert loaded(file('"","wins"\n"Oslo",3\n"Rome",3\n'))[0] == [("Oslo", 3), ("Rome", 3)]
    assert loaded(file(",id,n\n,a,1\n"))[0] == [("a", 1)]
    assert loaded("f.csv", fields='id = "string", n = "int", more = "int?"')[0] == [("a", 1, None)]


@pytest.mark.parametrize(
    ("kind", "cells", "named", "flags", "values"),
    [
        ("float", ["98.125", "101.500"], "--decimal-mark", ["--decimal-mark", ","], [98125, 101500]),
        ("float", ["98.125", "101.500"], "--decimal-mark", ["--decimal-mark", "."], [98.125, 101.5]),
        ("int", ["40", "3.000"], "--decimal-mark", ["--decimal-mark", ","], [40, 3000]),
        ("int", ["60601", "01002"], "--numbers v", ["--numbers", "v"], [60601, 1002]),
        ("int", ["7", "+4420794600"], "--numbers v", ["--numbers", "v"], [7, 4420794600]),
        ("int?", ["7", "NA"], "--null v=NA", ["--null", "v=NA"], [7, None]),
        (
            "date",
            ["09/11/52", "01/02/03"],
            "--years-from",
            ["--date-format", "%d/%m/%y", "--years-from", "1930"],
            [date(1952, 11, 9), date(2003, 2, 1)],
        ),
    ],
)
def test_a_doubtful_value_is_text_when_inferred_and_refused_in_its_type(
    loaded, kind, cells, named, flags, values
):
    name, fields = file(f"id;v\n0;{cells[0]}\n1;{cells[1]}\n"), f'id = "int", v = "{kind}"'
    assert loaded(name)[0] == list(enumerate(cells))
    items, result = loaded(name, fields=fields)
    assert (result.exit_code, [item for item in items if item[0] == 1]) == (1, [])
    assert named in result.stderr
    assert loaded(name, *flags, fields=fields)[0] == loaded(name, *flags)[0] == list(enumerate(values))


def test_another_number_in_the_file_settles_what_its_point_means(loaded):
    assert loaded(file("id,lat,depth\n1,61.992,0.5\n"))[0] == [(1, 61.992, 0.5)]


def test_two_spellings_of_a_number_are_found_however_far_apart(loaded):
    _, result = loaded(
        file("id,v\n" + "1,1.10\n" * 3000 + "2,1.1\n"), fields='id = "int", v = "float"', key="v"
    )
    assert "line 3,002: v: '1.1' and '1.10'" in result.stderr


def test_two_spellings_of_a_number_matter_only_in_a_key_or_a_version(loaded):
    name = file("id,price,version\n1,10.5,1.1\n2,10.50,1.2\n3,2024.10,1.10\n")
    items, result = loaded(name, fields='id = "int", price = "decimal", version = "float"')
    assert (items, "version: '1.10' and '1.1'" in result.stderr) == ([(1, 10.5, 1.1), (2, 10.5, 1.2)], True)
    assert loaded(name)[0] == [(1, 10.5, "1.1"), (2, 10.5, "1.2"), (3, 2024.1, "1.10")]
    assert loaded(file("id,v\n1,3.2\n2,3.20\n"))[0] == [(1, "3.2"), (2, "3.20")]


@pytest.mark.parametrize(
    ("header", "row", "last", "is_number"),
    [
        ("v,w", "7.{:03},x", "7.999,x", True),
        ("v,w", "7.{:03},x", "950,x", False),
        ("v,w", "7.{:03},x", "7.999,1.234.567", False),
        ("v,w", "7.{:03},x", '7.999,"0,24%"', False),
        ("v,w", "1{}.500,x", "7.999,x", False),
        ("v;w", "7.{:03};x", "7.999;x", False),
    ],
)
def test_a_long_column_with_three_decimals_holds_fractions_unless_something_says_thousands(
    loaded, header, row, last, is_number
):
    name = file("\n".join([header, *map(row.format, range(30)), last]))
    assert type(loaded(name)[0][0][0]) is (float if is_number else str)
    assert loaded(name, fields='v = "float", w = "string"', key="v")[1].exit_code == (not is_number)


def test_a_late_sign_of_thousands_is_reported(loaded):
    name = file("v\n" + "".join(f"7.{n % 1000:03}\n" for n in range(1999)) + "950\n")
    assert loaded(name)[0][-1] == ("950",)
    assert "rows above mark thousands" in loaded(name, fields='v = "float"', key="v")[1].stderr


def test_coordinates_have_no_thousands(loaded):
    assert loaded(file("city,lat,lon\nParis,48.857,2.352\n"))[0] == [("Paris", 48.857, 2.352)]


def test_an_export_spells_numbers_so_that_they_are_in_no_doubt(loaded, cli):
    fields = 'id = "int", a = "float", b = "decimal"'
    items, _ = loaded(file("id,a,b\n1,1.234,-12.125\n"), "--decimal-mark", ".", fields=fields)
    cli("export", "t", "out.csv")
    assert loaded("out.csv", fields=fields)[0] == items == [(1, 1.234, Decimal("-12.125"))]


def test_a_two_digit_year_needs_its_century(cli):
    result = cli("init", file("id,born\n1,09/11/52\n"), "--date-format", "%d/%m/%y")
    assert (result.exit_code, "--years-from" in result.stderr) == (2, True)


def test_a_word_for_nothing_can_hold_for_one_column(loaded):
    name = file("id,country,size\n1,NA,5\n2,KE,NA\n")
    loaded(name)
    assert "--null size=NA" in loaded.notes
    assert loaded(name, "--null", "size=NA")[0] == [(1, "NA", 5), (2, "KE", None)]
    assert "1 in country: 'NA' read as nothing" in loaded(name, "--null", "NA")[1].stdout


@pytest.mark.parametrize(
    ("name", "text"), [("f.csv", "id,at\n1,1714996800250\n"), ("f.jsonl", '{"id": 1, "at": 1714996800250}')]
)
def test_milliseconds_are_read_by_the_flag_that_is_named(loaded, name, text):
    fields, expected = 'id = "int", at = "datetime"', [(1, NOON.replace(microsecond=250_000))]
    for flags in ([], ["--date-format", "epoch"]):
        assert "--date-format epoch-ms" in loaded(file(text, name), *flags, fields=fields)[1].stderr
    as_seconds = loaded(name, fields='id = "int", at = "int"', more='expires = { field = "at" }')
    assert (as_seconds[0], "epoch-ms" in as_seconds[1].stderr) == ([], True)
    assert loaded(name, "--date-format", "epoch-ms", fields=fields)[0] == expected
    assert loaded(name, "--date-format", "epoch-ms")[0] == expected


def test_a_time_may_end_in_utc(loaded):
    assert loaded(file("id,at\n1,2024-05-06 12:00:00 UTC\n"))[0] == [(1, NOON)]
    assert loaded(file('{"id": 1, "at": "2024-05-06 12:00:00.000 UTC"}', "f.json"))[0] == [(1, NOON)]


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_stray_quote_never_swallows_rows_in_silence(loaded, delimiter):
    name = file('id|name|n\n1|"Big|5\n2|Small|6\n3|Disc 7"|7\n4|End|8\n'.replace("|", delimiter), "f.txt")
    _, result = loaded(name, fields='id = "int", name = "string", n = "int"')
    assert (result.exit_code, "--no-quotes" in result.stderr) == (1, True)
    assert [item[1] for item in loaded(name, "--no-quotes")[0]] == ['"Big', "Small", 'Disc 7"', "End"]
    assert len(loaded(name, "--quotes")[0]) == 2


def test_an_address_on_two_lines_is_no_stray_quote(loaded):
    name = file('id,address,floor\n1,"Elm St, Flat 4\nLeeds, UK",2\n')
    assert loaded(name)[0] == [(1, "Elm St, Flat 4\nLeeds, UK", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "Eve,Lima,52\nIan,Baku,19\n",
        "Eve,Lima,x\nIan,Lima,y\n",
        "Eve Moss,Lima,AB-12\nIan Roy,Baku,CD-7\n",
        "Eve,Lima,eve@example.com\nIan,La Paz,ian@example.com\n",
        "A1,A2,A3\nB4,B5,B6\n",  # seats
        "A1,A2,A3\nB4,A7,C2\n",
        "A2,A3,A4\nB4,D7,C2\n",
        "A1,B2,C3\nD4,E5,F6\n",
    ],
)
def test_a_first_row_like_the_others_is_not_taken_for_the_header(loaded, cli, text):
    assert "--columns" in cli("init", file(text)).stderr
    assert len(loaded("f.csv", "--columns", "name,city,more")[0]) == 2
    assert len(loaded("f.csv", "--header")[0]) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Name,City\nEve,Lima\n",
        "fruit,taste\nFig,Sweet\n",
        "# of legs,animal\n4,cat\n",
        "都市\n東京\n",
        "animal,sound\ndog,bark\n",
        "ORIGIN,DEST\nJFK,LAX\n",
        "palabra,traduccion\nsol,sun\n",
        "country,2019,2020\nPeru,1.5,2\n",
        "Q1,Q2,Q3\nA1,B2,C3\n",
        "respondent,Q1,Q2,Q3,Q4\nEve,A1,B2,,fine\n",
    ],
)
def test_an_ordinary_header_needs_no_flag_and_init_names_its_line(loaded, text):
    assert len(loaded(file("\n" + text))[0]) == 1
    assert "Took line 2 of f.csv as the header" in loaded.notes


@pytest.mark.parametrize("above", ["# made on Monday", "Our customers", 'Our customers\n""'])
def test_a_line_above_a_single_column_is_not_taken_for_its_header(loaded, cli, above):
    assert "--skip" in cli("init", file(f"{above}\nemail\neve@example.com\n")).stderr
    assert loaded("f.csv", "--skip", "1")[0] == [("eve@example.com",)]
    assert "--skip" in cli("init", file("Fruit we sell\nname\nFig\n"), "--schema", "b.toml").stderr


def test_a_row_of_units_is_not_taken_for_an_item(loaded, cli):
    assert "--skip 2" in cli("init", file("id,mass\n,kg\n1,5\n")).stderr
    assert loaded("f.csv", "--skip", "2", "--columns", "id,mass")[0] == [(1, 5)]
    assert loaded(file("a,b\nNA,NA\n1,5\n"))[0] == [("1", "5"), ("NA", "NA")]


@pytest.mark.parametrize(
    ("name", "cells"), [("v", ["2024.10", "2024.11"]), ("v", ["3.9", "3.10"]), ("version", ["1.20", "2.1"])]
)
def test_months_and_versions_are_inferred_as_text(loaded, name, cells):
    assert loaded(file(f"id,{name}\n0,{cells[0]}\n1,{cells[1]}\n"))[0] == list(enumerate(cells))
    assert f"--numbers {name}" in loaded.notes
    assert loaded("f.csv", "--numbers", name)[0] == list(enumerate(map(float, cells)))


def test_prices_that_end_in_a_zero_are_numbers(loaded):
    assert loaded(file("id,price\n1,2024.10\n2,3.90\n3,3.10\n"))[0] == [(1, 2024.1), (2, 3.9), (3, 3.1)]


def test_short_rows_are_read_by_their_flag(loaded, cli):
    assert "--short-rows" in cli("init", file("id,a,b\nx,1,2\ny,3\nz\n")).stderr
    assert loaded("f.csv", "--short-rows")[0] == [("x", 1, 2), ("y", 3, None), ("z", None, None)]


def test_every_change_to_text_is_counted_with_the_flag_that_keeps_it(loaded):
    cells = ["NULL", "'+33 1", " left", "right ", '" quoted, so kept "']
    name = file("id,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    items, result = loaded(name, fields='id = "int", v = "string?"')
    assert [item[1] for item in items] == [None, "+33 1", "left", "right", " quoted, so kept "]
    assert [line.split(None, 1)[1] for line in result.stdout.splitlines() if "changed" in line] == [
        "1 in v: 'NULL' read as nothing. --null '' keeps it",
        "2 in v: outer spaces removed. --verbatim keeps them",
    ]
    assert "unescaped        1 in v: the ' that an export puts" in result.stdout
    items, result = loaded(name, "--verbatim")
    assert ([item[1] for item in items], "changed" in result.stdout) == ([c.strip('"') for c in cells], False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.csv", "id,emial\na,new\n"),
        ("-", "id,emial\na,new\n"),
        ("f.jsonl", '{"id": "a"}\n' * 20_000 + '{"id": "a", "emial": "new"}\n'),
    ],
    ids=["csv", "stdin", "late"],
)
def test_an_unknown_column_beside_an_unfilled_field_stops_the_load_before_any_write(loaded, cli, name, text):
    loaded(file("id,email,other\na,old,x\n", "old.csv"), fields='id = "string", email = "string?"')
    result = cli("load", "t", name if name == "-" else file(text, name), stdin=text)
    assert all(word in result.stderr for word in ("email", "--ignore emial"))
    assert (result.exit_code, loaded.store["t"].get(id="a")["email"]) == (1, "old")
    assert cli("load", "t", name, "--ignore", "emial", stdin=text).exit_code == 0


ROWS = [{"id": "a", "n": 1}, {"id": "b", "n": 2}]
TAGGED = [{"id": {"S": row["id"]}, "n": {"N": str(row["n"])}} for row in ROWS]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "values",
    [
        ROWS,
        TAGGED,
        [TAGGED],
        [{"Items": TAGGED, "Count": 2, "ScannedCount": 2, "ConsumedCapacity": None}],
        [
            {"Count": 0, "Items": []},
            {"Items": TAGGED[:1], "LastEvaluatedKey": TAGGED[0]},
            {"Items": TAGGED[1:]},
        ],
        [{"type": "FeatureCollection", "name": "places", "features": ROWS, "bbox": [0, 1]}],
        [{"meta": {"took": 3}, "data": {"users": ROWS}}],
    ],
    ids=range(7),
)
def test_rows_are_found_side_by_side_under_one_key_and_behind_type_tags(loaded, values, indent):
    name = file("".join(json.dumps(value, indent=indent) for value in values), "f.json")
    assert loaded(name)[0] == [("a", 1), ("b", 2)]


def test_rows_that_each_hold_a_list_stay_rows(loaded):
    name = file('{"page": "a", "items": []}\n{"page": "b", "items": [{"n": 1}]}\n', "f.json")
    assert loaded(name)[0] == [("a", []), ("b", [{"n": 1}])]


def test_a_repeated_header_is_no_row(loaded):
    items, result = loaded(file("id,city\na,Oslo\nid,city\nb,Rome\n"))
    assert (items, "repeats the header" in result.stderr) == ([("a", "Oslo"), ("b", "Rome")], True)


def test_a_later_line_may_hold_several_rows(loaded):
    assert loaded(file('{"id": 1}\n{"id": 2}{"id": 3}\n', "f.jsonl"))[0] == [(1,), (2,), (3,)]


def test_an_object_that_may_be_a_row_or_hold_them_needs_records(loaded, cli):
    name = file(json.dumps({"id": "order", "lines": ROWS}), "f.json")
    assert "--records lines" in cli("init", name).stderr
    assert "there is no 'line'" in cli("init", name, "--records", "line").stderr
    assert loaded(name, "--records", "lines")[0] == [("a", 1), ("b", 2)]
    assert loaded(name, "--records", ".")[0] == [("order", ROWS)]
    assert loaded(file(Path(name).read_text(), "f.jsonl"))[0] == [("order", ROWS)]


def test_a_second_list_is_noticed_however_long_the_first(loaded, cli):
    long = [{"id": n, "pad": "x" * (MAX_ROW_CHARS // 16)} for n in range(40)]
    name = file(json.dumps({"users": long, "orders": ROWS}), "f.json")
    assert "--records users or --records orders" in cli("init", name).stderr
    assert loaded(name, "--records", "orders")[0] == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("text", ['{"id": "NaN x", "v": NaN}\n', '[{"id": "NaN x", "v": NaN}]'])
def test_nan_is_named(loaded, text):
    name, fields = file(text, "f.json"), 'id = "string", v = "float?"'
    assert (
        "holds NaN, which no field takes. If that means nothing, add --null NaN"
        in loaded(name, fields=fields)[1].stderr
    )
    assert loaded(name, "--null", "NaN", fields=fields)[0] == [("NaN x", None)]


def test_the_consoles_csv_gives_plain_values(loaded):
    name = file(
        '"id","n","list","map"\n"a","null","[{""N"":""4""}]","{""k"":{""BOOL"":true}}"\n"b","9","[]","{}"\n'
    )
    assert loaded(name)[0] == [("a", None, [4], {"k": True}), ("b", 9, [], {})]
    assert loaded(name, "--format", "csv")[0][0] == ("a", "null", [{"N": "4"}], {"k": {"BOOL": True}})
