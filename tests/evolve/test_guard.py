"""Every kind of change through the custom resource's handler, and the deploys that go wrong."""

import re
from pathlib import Path

import pytest

from shardline import NotFound, Unavailable
from shardline.aws.retry import CALL_SECONDS
from shardline.catalog.model import Timing
from shardline.evolve.compare import compare
from shardline.evolve.kinds import Kind, Verdict
from shardline.schema.parse import parse_schema
from shardline.table.facts import TableFacts
from tests.evolve.cases import (
    BASE,
    BY_DAY,
    BY_NOTE,
    BY_STATE,
    CASES,
    DEPOT_BY_CITY,
    SPEND,
    TAG,
    add,
    case_id,
    edit,
    order,
)
from tests.evolve.harness import Failed, Stage, by_id, creating
from tests.support.engines import catalog_of

KEPT = ("customer", "id", "total", "placed", "city")


def orders(stage):
    return by_id(stage["order"].query(customer__in=["c0", "c1", "c2", "c3"], _fields=KEPT))


def test_every_kind_of_change_has_a_case():
    assert {case.kind for case in CASES} | BY_STATE == set(Kind)


def test_the_table_in_the_docs_gives_the_verdicts_of_the_code():
    page = (Path(__file__).parents[2] / "docs/changing-the-schema.md").read_text("utf-8")
    rows = re.findall(r"^\| (.+?) \| (works|backfilled|moved|refused) \|(.*)\|$", page, re.MULTILINE)
    assert [verdict for _, verdict, _ in rows] == [kind.verdict for kind in Kind]
    assert all(steps.strip() for _, verdict, steps in rows if verdict == "refused")


@pytest.fixture(scope="module")
def unchanging(ministack, server):
    stage = Stage(ministack, server, BASE)
    stage["order"].put_many(map(order, range(12)))
    return stage


def kinds(stage, source):
    return {change.kind for change in stage.store.operator.changes_to(parse_schema(source, stage.name))}


def assert_all_reads(stage):
    expected = [{name: order(number)[name] for name in KEPT} for number in range(12)]
    assert orders(stage) == expected
    assert by_id(stage["order"].query(city="Oslo", _fields=KEPT)) == expected[1::3]


@pytest.mark.parametrize("case", [c for c in CASES if c.kind.verdict is not Verdict.REFUSED], ids=case_id)
def test_a_safe_change_is_deployed_and_the_data_still_reads(case, stage):
    for source in case.earlier:
        stage.deploy(source)
    added = {Kind.FIELD_ADDED} if case.kind is Kind.FIELD_REPLACED else set()
    assert kinds(stage, case.source) == {case.kind} | added
    stage.deploy(case.source)
    backfills = [job for job in stage.catalog.jobs.values() if job.kind in ("index", "rollup", "unique")]
    assert bool(stage.catalog.move) == (case.kind.verdict is Verdict.MOVED)
    assert stage.catalog.move or bool(backfills) == (case.kind.verdict is Verdict.BACKFILLED)
    stage.finish()
    assert stage.follows(case.source)
    assert_all_reads(stage)


@pytest.mark.parametrize("case", [c for c in CASES if c.kind.verdict is Verdict.REFUSED], ids=case_id)
def test_an_unsafe_change_is_refused_with_its_steps_and_touches_nothing(case, request):
    stage = request.getfixturevalue("stage" if case.earlier else "unchanging")
    for source in case.earlier:
        stage.deploy(source)
    before = stage.catalog
    assert {kind for kind in kinds(stage, case.source) if kind.verdict is Verdict.REFUSED} == {case.kind}
    with pytest.raises(Failed, match=re.escape(case.kind.advice)):
        stage.deploy(case.source)
    assert stage.catalog == before
    assert_all_reads(stage)


def test_comments_the_order_of_lines_and_spelling_out_what_is_implied_change_nothing():
    source = edit(SPEND, source=BASE) + SPEND + "# a remark\n"
    source = edit("include = []", 'include = ["id", "total"], shards = 1', source)
    assert compare(catalog_of(BASE), parse_schema(source, "dev"), TableFacts()) == []


def test_writers_have_settled_only_after_their_lease_and_their_deadline():
    assert Timing().settle > Timing().lease + CALL_SECONDS


def test_a_long_refusal_fits_the_answer_that_cloudformation_takes(stage):
    fields = "\n".join(f'"поле {n}" = "int"' for n in range(200))
    with pytest.raises(Failed, match="поле 0"):
        stage.deploy(add("fields", fields))


def test_deleting_the_stack_leaves_the_catalog(stage):
    before = stage.catalog
    for step in ("publish", "guard"):
        stage.step(step, edit("shards = 2", "shards = 4"), request="Delete")
    assert stage.catalog == before


def test_a_new_stack_on_retained_tables_is_guarded_too(stage):
    with pytest.raises(Failed, match="newest_by"):
        stage.step("guard", add("order", 'newest_by = "placed"'), request="Create")
    with pytest.raises(Failed, match=Kind.RETAINED.advice):
        stage.step("guard", add("indexes", BY_DAY), request="Create")


def test_a_new_stack_on_retained_tables_counts_again_what_no_stream_reader_saw(stage):
    for step in ("guard", "publish"):
        stage.step(step, BASE, request="Create")
    assert stage.building == ("spend",)
    stage.finish()
    assert stage["spend"].get(customer="c1") == {"customer": "c1", "orders": 3}


def test_an_index_waits_until_dynamodb_has_created_it_and_so_does_the_next(stage):
    stage.meddle = creating("by_day")
    stage.deploy(first := add("indexes", BY_DAY))
    stage.work_once()
    assert stage.building == ("order.by_day",)
    assert [b.state for b in stage.functions.operator.status().backfills] == ["creating"]
    with pytest.raises(Failed, match="still at work on by_day"):
        stage.deploy(add("indexes", BY_NOTE, first))
    stage.meddle = creating("none")
    stage.finish()
    stage.deploy(add("indexes", BY_NOTE, first))


def test_a_new_entity_needs_no_scan_but_its_index_may_not_exist_yet(stage):
    stage.meddle = creating("everything")
    stage.deploy(
        add("end", TAG.replace("tag", "label") + 'indexes.everything = { partition = [], sort = ["word"] }')
    )
    stage["label"].put({"word": "new"})
    stage.work_once()
    with pytest.raises(Unavailable):
        list(stage["label"].query())
    operations = []
    stage.meddle = lambda operation, request, send: operations.append(operation) or send()
    stage.finish()
    assert "Scan" not in operations
    assert list(stage["label"].query()) == [{"word": "new"}]


def test_a_rollback_after_publishing_passes_where_a_deploy_of_the_same_schema_is_refused(stage):
    expected = orders(stage)
    stage.deploy(edit('total = "int"\n', 'total = "int?"\n'))
    with pytest.raises(Failed, match="total: is required"):
        stage.deploy(BASE)
    stage.roll_back(BASE)
    assert (stage.follows(BASE), stage.building, orders(stage)) == (True, (), expected)


def test_a_rollback_after_publishing_rebuilds_an_index_that_writers_had_left(stage):
    stage.deploy(edit(DEPOT_BY_CITY))
    stage["depot"].put(depot := {"id": "a", "city": "Oslo", "total": 1})
    stage.roll_back(BASE)
    with pytest.raises(Unavailable):
        list(stage["depot"].query(city="Oslo"))
    stage.finish()
    assert list(stage["depot"].query(city="Oslo")) == [depot]


def test_a_rollback_after_publishing_drops_the_backfill_that_it_began(stage):
    stage.deploy(add("indexes", BY_DAY))
    stage.roll_back(BASE)
    stage.finish()
    assert stage.stored("~backfill") == []


def test_readers_leave_an_index_before_writers_do_and_return_if_the_deploy_fails(stage):
    stage.step("guard", without := edit(DEPOT_BY_CITY))
    stage["depot"].put(depot := {"id": "a", "city": "Oslo", "total": 1})
    with pytest.raises(Unavailable):
        list(stage["depot"].query(city="Oslo"))
    stage.step("guard", BASE, old=without, rolling_back=True)
    assert list(stage["depot"].query(city="Oslo")) == [depot]


def test_an_index_that_a_failed_deploy_deleted_returns_once_dynamodb_has_made_it_anew(new_stage):
    stage = new_stage(source := add("indexes", BY_DAY))
    stage.step("guard", BASE)
    stage.update_tables(BASE)
    stage.step("guard", source, old=BASE, rolling_back=True)
    stage.work_once()
    assert stage.building == ("order.by_day",)
    stage.update_tables(source)
    stage.finish()
    assert by_id(stage["order"].query(day="2024-01-01")) == list(map(order, range(0, 12, 3)))


def test_an_entity_that_takes_a_rollups_name_starts_empty(stage):
    stage.deploy(edit('orders = "count"', 'orders = "count", paid = "sum(total)"'))
    stage.finish()
    assert stage["spend"].get(customer="c1")
    stage.deploy(
        edit(SPEND, '[entities.spend]\npartition = ["customer"]\nfields = { customer = "string" }\n')
    )
    assert stage["spend"].get(customer="c1") is None


def test_a_removed_entity_comes_back_with_its_items_and_its_indexes(stage):
    stage["depot"].put(depot := {"id": "a", "city": "Oslo", "total": 1})
    start, end = BASE.index("[entities.depot]"), BASE.index("[entities.tag]")
    stage.deploy(BASE[:start] + BASE[end:])
    with pytest.raises(NotFound):
        stage["depot"].get(id="a")
    stage.deploy(BASE)
    assert stage["depot"].get(id="a") == depot
    stage.finish()
    assert list(stage["depot"].query(city="Oslo")) == [depot]
