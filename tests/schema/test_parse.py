import pytest

from shardline import SchemaError
from shardline.schema.model import Capacity
from shardline.schema.parse import load_schema, parse_schema
from tests.support.engines import ROOT

HEAD = 'name = "s"\n'
ENTITY = '[entities.e]\npartition = ["id"]\n'
ENTITY += 'fields = { id = "int", n = "int?", t = "datetime", j = "json", s = "string" }\n'
JWT = '[api]\nauth.jwt = { issuer = "https://i", audience = ["a"], tenant_claim = "org" }\n'


def with_fields(fields):
    return f'[entities.e]\npartition = ["id"]\nfields = {{ id = "int", {fields} }}\n'


def indexes(count, text):
    return "".join(f"indexes.i{number} = {{ {text} }}\n" for number in range(count))


WIDE = with_fields(", ".join(f'f{number} = "int"' for number in range(18)))


def including(count):
    return f"partition = [], include = {[f'f{number}' for number in range(count)]}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "entities: there are none"),
        (ENTITY + "sorts = 2", "entities.e.sorts: unknown key. Did you mean 'sort'"),
        (ENTITY + "shards = 0", "entities.e.shards: 0 is out of range"),
        (ENTITY + 'shards = "2"', "Write a whole number"),
        (ENTITY + 'sort = ["nope"]', "entities.e.sort: 'nope' is not a field"),
        (ENTITY + 'sort = ["n"]', "the key field 'n' is optional"),
        (ENTITY + 'sort = ["j"]', "has no order. Derive a field"),
        (ENTITY + 'sort = ["id"]', "in the partition already"),
        (ENTITY.replace('["id"]', "[]"), "has no key"),
        (ENTITY.replace("entities.e", "entities._e"), "Start with a letter"),
        (with_fields('x = "integer"'), "fields.x: unknown type 'integer'"),
        (with_fields('a.b = "int"'), "put a name that holds a dot in quotes"),
        (with_fields('"~p" = "int"'), "belong to the storage format"),
        (with_fields("'a\"b' = 'int'"), "double quote"),
        (with_fields('_limit = "int"'), "query control"),
        (with_fields('id__gt = "int"'), "reads as a condition on 'id'"),
        (with_fields('x = { type = "int", default = "a" }'), "x.default: expected a whole number"),
        (with_fields('x = { type = "int", from = "y" }'), "x.from: 'y' is not a field"),
        (with_fields('x = { type = "bool", from = "id" }'), "cannot be made from"),
        (ENTITY + 'newest_by = "s"', "type required int or datetime"),
        (ENTITY + 'newest_by = "t"\nappend_only = true', "no newer version"),
        (ENTITY + 'expires = { field = "t", after = "a month" }', "expires.after: cannot read"),
        (ENTITY + 'expires = { field = "t", after = "" }', "expires.after: cannot read ''"),
        (
            ENTITY + 'indexes.i = { local = true, sort = ["s"], shards = 2 }',
            "a local index has its table's shards",
        ),
        (ENTITY + indexes(21, 'partition = ["s"]'), "21 global indexes, and DynamoDB allows 20"),
        (ENTITY + indexes(6, 'local = true, sort = ["s"]'), "6 local indexes, and DynamoDB allows 5"),
        (WIDE + indexes(1, including(18)), "projects 21 attributes"),
        (WIDE + indexes(6, including(17)), "120 attributes in all"),
        (
            ENTITY + indexes(1, "partition = [], capacity = { read = [1, 2], write = [1, 2] }"),
            "tables are on demand",
        ),
        (
            "tables.capacity = { read = [9, 2], write = [1, 2] }\n" + ENTITY,
            "tables.capacity.read: is not a range",
        ),
        (
            ENTITY + 'collection = "c"\n' + ENTITY.replace(".e]", ".f]") + 'collection = "c"\nshards = 2',
            "Write shards = 1",
        ),
        (ENTITY + 'collection = "f"\n' + ENTITY.replace(".e]", ".f]"), "also the name of an entity"),
        (ENTITY + '[rollups.r]\nof = "e"\npartition = []\nvalues.x = "sum(s)"', "no sum of the string 's'"),
        (ENTITY + '[rollups.r]\nof = "e"\npartition = []\nvalues.x = "median(n)"', "cannot read 'median"),
        (
            ENTITY + 'expires.field = "t"\n[rollups.r]\nof = "e"\npartition = []\nvalues.x = "count"',
            "Make e append_only",
        ),
        (ENTITY + '[api]\nauth = "none"', "never open"),
        (ENTITY + '[api]\ncors = ["https://a.example/"]', "not an origin"),
        (JWT.replace(', tenant_claim = "org"', "") + ENTITY + 'tenant = "id"', "tenant_claim: missing"),
        (JWT + ENTITY + 'tenant = "s"', "entities.e.partition: could cross tenants"),
        (
            JWT + ENTITY + 'tenant = "id"\n' + indexes(1, "partition = []"),
            "indexes.i0.partition: could cross tenants",
        ),
        (
            JWT + ENTITY + 'tenant = "id"\n[rollups.r]\nof = "e"\npartition = []\nvalues.x = "count"',
            "rollups.r.partition",
        ),
        (ENTITY + "[stages.prod]\ntables.count = 2", "stages.prod.tables.count: unknown key"),
        ("[entities", "not valid TOML"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(tmp_path, text, expected):
    (path := tmp_path / "mine.toml").write_text(HEAD + text, "utf-8")
    with pytest.raises(SchemaError) as error:
        load_schema(path)
    assert str(error.value).startswith(str(path))
    assert expected in str(error.value)


def test_a_stage_overrides_capacity_and_api():
    text = (
        HEAD + "tables.capacity = { read = [1, 2], write = [1, 2] }\n" + ENTITY + indexes(1, "partition = []")
    )
    text += '[stages.prod]\napi.cors = ["*"]\nentities.e.indexes.i0.capacity = { read = [3, 4], write = [5, 6] }\n'
    text += '[stages.test]\ntables.capacity = "on-demand"'
    dev, prod, test = (parse_schema(text, stage) for stage in ("dev", "prod", "test"))
    assert (dev.stack, dev.capacity, dev.api.cors) == ("s-dev", Capacity((1, 2), (1, 2)), ())
    assert (prod.api.cors, prod.physical_indexes["i0"].capacity) == (("*",), Capacity((3, 4), (5, 6)))
    assert test.capacity is None


def test_indexes_of_one_name_share_a_projection_with_expiry_and_revision():
    one, other = (indexes(1, f'partition = [], include = ["{name}"]') for name in "ns")
    schema = parse_schema(HEAD + ENTITY + one + ENTITY.replace(".e]", ".f]") + other)
    assert schema.physical_indexes["i0"].attributes == ("id", "n", "s", "~r", "~x")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (ROOT / "schema.toml").read_text("utf-8")
    (path := tmp_path / "schema.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_schema(path) == parse_schema(text)
    path.write_text(text, "utf-16")
    with pytest.raises(SchemaError, match="Save it as UTF-8"):
        load_schema(path)


@pytest.mark.parametrize("number", ["1" * 5000, "1e" + "9" * 30], ids=["digits", "exponent"])
def test_a_number_out_of_all_range_is_a_schema_error(number):
    with pytest.raises(SchemaError, match="out of range"):
        parse_schema(f"tables.count = {number}")
