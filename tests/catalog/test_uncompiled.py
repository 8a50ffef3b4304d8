from shardline.catalog.uncompiled import compiled
from shardline.schema.jsontext import to_json

SOURCE = """
name = "shop"
[entities.cart]
partition = ["id"]
fields = { id = "string", until = "datetime" }
expires = { field = "until", after = "" }
"""


def test_a_stored_schema_with_a_blank_expiry_opens_as_it_was_read():
    catalog = compiled(to_json({"source": SOURCE, "stage": "prod"}).decode(), lambda kind, value: value)
    assert catalog.schema.entities["cart"].expires.after_seconds == 0
