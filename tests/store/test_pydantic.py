"""A query spares pydantic only the checks that could change nothing, and no model loses a value."""

import pickle
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, Field, PrivateAttr

from shardline import Invalid, Unreadable
from shardline.store.pydantic_schemas import is_plain
from tests.support.engines import deploy, table_names
from tests.support.writing import stored_item

SOURCE = """
name = "s"
[entities.note]
partition = []
sort = ["id"]
[entities.note.fields]
id = "string"
text = "string"
"page count" = "int"
weight = "float"
price = "decimal"
done = "bool"
day = "date"
at = "datetime?"
tags = "list[string]"
info = "json?"
"""
NOTE = {"text": " x ", "page count": 3, "weight": 2, "price": "1.5", "done": True, "day": "2024-02-29"}
NOTE |= {"at": "2024-02-29T23:00:00Z", "tags": ["a"], "info": {"a": [1]}}


class Note(BaseModel, validate_by_name=True):
    text: str
    id: str
    pages: int = Field(alias="page count")
    weight: float
    price: Decimal
    done: bool
    day: date
    at: datetime | None = None
    tags: list[str]
    info: Any


class Shouting(BaseModel):
    text: Annotated[str, AfterValidator(str.upper)]


class Trimmed(BaseModel, str_strip_whitespace=True):
    text: str


class Open(BaseModel, extra="allow"):
    text: str


class Remembering(BaseModel):
    text: str
    _seen: list[str] = PrivateAttr(default_factory=list)


class Initialised(BaseModel):
    text: str

    def __init__(self, text):
        super().__init__(text=text * 2)


class Judged(BaseModel):
    text: str

    @pydantic.model_validator(mode="before")
    @classmethod
    def shorten(cls, values):
        return {"text": values["text"][:2]}


class Long(BaseModel):
    text: str = Field(min_length=5)


class Listed(BaseModel):
    info: list[Any] | None


@pytest.fixture
def store(ministack):
    store = deploy(ministack, SOURCE)
    store["note"].put_many([NOTE | {"id": "a"}, NOTE | {"id": "b", "at": None}])
    return store


@pytest.mark.parametrize("model", [Note, Shouting, Trimmed, Open, Remembering, Initialised, Judged])
def test_a_query_gives_the_very_instances_that_validation_does(store, model):
    notes = store.entity("note", model=model)
    queried, validated = list(notes.query()), [notes.get(id="a"), notes.get(id="b")]
    assert is_plain(model) == (model is Note)
    assert queried == validated == pickle.loads(pickle.dumps(queried))
    assert repr(queried) == repr(validated)
    assert [one.model_dump_json(exclude_unset=True) for one in queried] == [
        one.model_dump_json() for one in validated
    ]


class Checking(Note, validate_assignment=True):
    pass


@pytest.mark.parametrize("model", [Note, Checking])
def test_no_instance_changes_another(store, model):
    first, second = store.entity("note", model=model).query()
    first.text = "y"
    assert first.model_dump(exclude_unset=True)["text"] == "y"
    for own in (
        first.model_copy(update={"text": "z"}),
        first.model_copy(deep=True),
        pickle.loads(pickle.dumps(first)),
    ):
        own.model_fields_set.clear()
        assert own.model_dump(exclude_unset=True) == {}
    assert (second.text, second.model_fields_set) == (" x ", Note.model_fields.keys())


@pytest.mark.parametrize("method", sorted(vars(set).keys() - vars(frozenset).keys() - {"__init__"}))
def test_the_set_of_fields_that_instances_share_cannot_be_changed(store, method):
    first, _ = store.entity("note", model=Note).query()
    with pytest.raises(TypeError, match="model_copy"):
        getattr(first.model_fields_set, method)("other")


@pytest.mark.parametrize("model", [Long, Listed])
def test_a_constraint_still_refuses(store, model):
    with pytest.raises(Unreadable, match=f"does not fit {model.__name__}"):
        list(store.entity("note", model=model).query())


def test_a_required_field_that_another_tool_left_out_is_named(store):
    item = {name: value for name, value in stored_item(store, "note", "b").items() if name != "weight"}
    store.backend.tables.client.call("PutItem", {"TableName": table_names(store)[0], "Item": item})
    with pytest.raises(Unreadable, match=r'weight of the note {"id":"b"}'):
        list(store.entity("note", model=Note).query())


class Attachment(BaseModel):
    raw: list[bytes]


class Renamed(BaseModel):
    size: int = Field(0, serialization_alias="Size")


class Aliased(BaseModel):
    size: int = Field(0, alias="Size")


@pytest.mark.parametrize(
    ("inner", "cause"), [(bytes, "no bytes"), (Attachment, "no bytes"), (list[Renamed], r"Renamed\.size")]
)
def test_a_model_that_would_read_back_other_values_is_refused(store, inner, cause):
    with pytest.raises(Invalid, match=f"would not read back.*{cause}"):
        store.entity("note", model=pydantic.create_model("Outer", info=inner | None)).get(id="a")


def test_an_inner_alias_reads_back(store):
    store["note"].update({"id": "a"}, set={"info": Aliased(Size=7)})
    notes = store.entity("note", model=pydantic.create_model("Outer", info=Aliased | None))
    assert notes.get(id="a").info.size == 7


def test_extra_members_are_stored_or_refused(store):
    assert store["note"].put(Open(**NOTE, id="c"))["page count"] == 3
    with pytest.raises(Invalid, match="typo"):
        store["note"].put(Open(**NOTE, id="c", typo=1))
