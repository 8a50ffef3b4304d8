import pytest
from msgspec.structs import replace

from shardline import Invalid, NoAccessPath, Unavailable
from shardline.catalog.compile import with_readiness
from shardline.catalog.layout import Layout
from shardline.catalog.model import Part
from shardline.read.planner import plan
from shardline.read.query import parse_query
from tests.support.engines import catalog_of

SOURCE = """
name = "s"
[entities.rating]
partition = ["movie"]
sort = ["day", "user"]
shards = 4
fields = { movie = "int", user = "int", stars = "int", day = "date", review = "string?", tag = "string?" }
indexes.by_user = { partition = ["user"], sort = ["day"], include = ["stars"] }
indexes.by_stars = { local = true, sort = ["stars"], include = [] }
indexes.slim = { local = true, sort = ["day"], include = ["stars"] }
indexes.by_tag = { partition = ["tag"], sort = ["stars"] }
"""


def planned(source=SOURCE, building=(), **asked):
    layout = Layout(with_readiness(replace(catalog_of(source), withdrawn=building)))
    entity = layout.schema.entity("rating")
    return plan(entity, layout.paths("rating"), parse_query(entity, asked.items()))


@pytest.mark.parametrize(
    ("asked", "path", "covering"),
    [
        ({"movie": 1}, "_table", True),
        ({"movie": 1, "_fields": "user,stars"}, "slim", True),
        ({"movie": 1, "_fields": "user", "review__exists": True}, "_table", True),
        ({"movie": 1, "stars__gte": 4}, "by_stars", False),
        ({"movie": 1, "stars__gte": 4, "_sort": "-day"}, "_table", True),
        ({"movie": 1, "_sort": "stars", "_fields": "user"}, "by_stars", True),
        ({"movie": 1, "day": "2000-01-01", "user": 2, "stars": 3, "tag": "x"}, "_table", True),
        ({"user": 2, "_fields": "movie,stars"}, "by_user", True),
        ({"user__in": [2, 3]}, "by_user", False),
        ({"movie": 1, "tag": "x", "stars": 5, "_consistent": True}, "by_stars", False),
    ],
)
def test_the_cheapest_complete_path_is_chosen(asked, path, covering):
    choice = planned(**asked)
    assert (choice.path.name, choice.covering) == (path, covering)


@pytest.mark.parametrize(
    "asked", [{}, {"tag__exists": False}, {"tag__ne": "x"}, {"user__gt": 1}, {"movie": 1, "_sort": "review"}]
)
def test_no_path_is_used_that_would_leave_out_rows(asked):
    with pytest.raises(NoAccessPath) as error:
        planned(**asked)
    assert "table: by movie, sorted by day, user" in error.value.paths
    assert error.value.add in str(error.value)
    assert planned(SOURCE + error.value.add, **asked).path.is_global


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"user": 1, "_consistent": True}, "only a global index"),
        ({"movie": 1, "_sort": "day,-user"}, r'sort = \["day", "-user"\]'),
        ({"movie": 1, "_limit": 0}, "at least 1"),
        ({"movie": 1, "_limt": 5}, "did you mean '_limit'"),
        ({"movie": 1, "stars__like": 5}, "not an operator"),
        ({"movie": 1, "stars__prefix": "5"}, "not an operator for the int"),
        ({"movie": 1, "_fields": "star"}, "did you mean 'stars'"),
        ({"movie__in": 1}, "expected a list"),
        ({"movie__in": range(101)}, "more than 100 values"),
        ({"tag": "x" * 2048}, "too long"),
    ],
)
def test_a_bad_query_names_its_cause(asked, cause):
    with pytest.raises(Invalid, match=cause):
        planned(**asked)


def test_a_lone_field_name_loses_its_blanks_as_those_of_a_list_do():
    assert planned(movie=1, _fields=" user", _sort=" stars") == planned(
        movie=1, _fields="user", _sort="stars"
    )


def test_an_index_is_not_used_until_it_is_complete():
    assert (
        planned(building=(Part("rating", "by_user"),), movie=1, user=2, day__gt="2000-01-01").path.name
        == "_table"
    )
    with pytest.raises(Unavailable, match="backfilled"):
        planned(building=(Part("rating", "by_user"),), user=2)
