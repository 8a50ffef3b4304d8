"""A page that is decoded in portions gives what it would whole, wherever its items seem to end."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.format import answers, wire
from shardline.format.answers import PageReply, in_portions

decode = msgspec.json.Decoder(PageReply[dict]).decode
texts = st.lists(st.sampled_from(["}},{", '"', "\\", '"Items":[', "]", ":", "x"]), max_size=4).map("".join)
values = st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)
items = st.lists(st.dictionaries(texts, values.map(wire.nested), min_size=1, max_size=3), max_size=8)


def portions_of(body):
    portions = []
    return in_portions(decode, portions.append, body), portions


@given(items, texts, st.integers(1, 100), st.booleans())
def test_the_portions_are_the_items_in_order(items, last, portion_bytes, items_first):
    parts = [("Items", items), ("LastEvaluatedKey", {"Items": {"S": last}}), ("ScannedCount", 9)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answers, "_PORTION_BYTES", portion_bytes)
        reply, portions = portions_of(wire.encode(dict(parts if items_first else parts[::-1])))
    assert [item for portion in portions for item in portion] == items
    assert (reply.last("Items"), reply.scanned_count) == (last, 9)


def test_a_big_page_comes_in_many_portions_and_one_with_blanks_in_one():
    page = {"Items": [{"text": {"S": "x" * 1000}}] * 1000}
    assert max(map(len, portions_of(wire.encode(page))[1])) < 100
    assert portions_of(json.dumps(page).encode())[1] == [page["Items"]]
