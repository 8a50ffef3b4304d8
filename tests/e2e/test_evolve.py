"""Schema changes by real deploys on the local stack, with the real backfill workers and stream."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from datetime import date

import pytest

from shardline.evolve.kinds import Kind, Verdict
from shardline.local.deploy import DeployFailed, assemble
from shardline.schema.parse import parse_schema
from tests.evolve.cases import BASE, BY_DAY, CASES, DAILY, SPEND, add, case_id, edit, order
from tests.evolve.harness import by_id
from tests.support.engines import eventually

CUSTOMERS = 100
DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
REFUSED = [case for case in CASES if case.kind.verdict is Verdict.REFUSED and not case.earlier]
REFUSED += [case for case in CASES if case.kind is Kind.FIELD_UNFILLED]  # its only case takes two deploys
ALWAYS = ("identity-sort", "two_indexes-added")


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = [case for case in REFUSED if metafunc.config.getoption("--long") or case_id(case) in ALWAYS]
        metafunc.parametrize("case", cases, ids=case_id)


def spread(number):
    return order(number) | {"customer": f"c{number % CUSTOMERS}"}


@pytest.fixture(scope="module")
def service(start_service):
    return start_service(BASE)


@pytest.fixture(scope="module")
def model(service):
    """The orders that should be stored, by id."""
    orders = {number: spread(number) for number in range(300)}
    service.connect()["order"].put_many(orders.values())
    return orders


def stack_status(service):
    [stack] = service.client("cloudformation").describe_stacks(StackName=service.schema.stack)["Stacks"]
    return stack["StackStatus"]


def assert_all_reads(service, model):
    assert [item["id"] for item in service.items("order", customer="c1")] == sorted(
        n for n in model if n % CUSTOMERS == 1
    )
    stored = service.connect()["order"].query(
        customer__in=[f"c{n}" for n in range(CUSTOMERS)], _fields=list(order(0))
    )
    assert by_id(stored) == by_id(model.values())


def test_a_refused_change_fails_the_deploy_and_the_stack_rolls_back(case, service, model):
    for source in case.earlier:
        service.change_schema(source)
    before = service.connect().backend.catalogs.read()
    with pytest.raises(DeployFailed) as failure:
        if case.kind is Kind.NAME:  # as for a construct in the user's own stack, whose name stays
            deploy_template(service, template_of(case.source))
        service.change_schema(case.source)
    assert case.kind.advice in str(failure.value)
    assert stack_status(service) == "UPDATE_ROLLBACK_COMPLETE"
    assert service.connect().backend.catalogs.read() == before
    assert_all_reads(service, model)
    if case.earlier:
        service.change_schema(BASE)


def template_of(source):
    schema = parse_schema(source)
    return json.loads((assemble(schema) / f"{schema.stack}.template.json").read_bytes())


def deploy_template(service, template):
    """Deploys it with the running stack's code."""
    stack, folder = service.schema.stack, service.folder / "assembly"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(assemble(service.schema), folder)
    (folder / f"{stack}.template.json").write_text(json.dumps(template))
    service._deployer.deploy(folder)


def test_a_failure_after_publishing_rolls_back_to_a_schema_that_a_deploy_could_not(service, model):
    template = template_of(edit('total = "int"\n', 'total = "int?"\n'))
    [publish] = [id for id, one in template["Resources"].items() if one["Type"] == "Custom::ShardlinePublish"]
    properties = template["Resources"][publish]["Properties"] | {"Stage": "not a stage"}
    template["Resources"]["Last"] = {
        "Type": "Custom::Fails",
        "Properties": properties,
        "DependsOn": [publish],
    }
    before = service.connect().backend.catalogs.read()
    with pytest.raises(DeployFailed, match="not a stage"):
        deploy_template(service, template)
    assert stack_status(service) == "UPDATE_ROLLBACK_COMPLETE"
    after = service.connect().backend.catalogs.read()
    assert (after.schema, after.version, after.unready) == (before.schema, before.version + 2, set())
    assert_all_reads(service, model)


def test_a_rollup_misses_no_change_while_a_deploy_that_removes_it_gets_as_far_as_publishing(service, model):
    before, halfway = template_of(BASE), template_of(edit(SPEND))
    [publish] = [id for id, one in before["Resources"].items() if one["Type"] == "Custom::ShardlinePublish"]
    halfway["Resources"][publish] = before["Resources"][publish]
    deploy_template(service, halfway)
    store, key = service.connect(), {"customer": "meanwhile"}
    store["order"].put(order(0) | key)
    eventually(lambda: store["spend"].get(key) == key | {"orders": 1})
    deploy_template(service, before)
    store["order"].delete(key | {"id": 0})
    eventually(lambda: store["spend"].get(key) is None)


class Traffic:
    """Puts, patches and deletes from one client, which learns of a deploy only when its lease runs out."""

    def __init__(self, store, model):
        self.writes, self.on_old_schema = 0, 0
        self._store, self._model, self._random = store, model, random.Random(7)
        self._size, self._lock, self._stop, self._failure = (
            len(model),
            threading.Lock(),
            threading.Event(),
            None,
        )

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._run)
        thread.start()
        try:
            yield self
        finally:
            self._stop.set()
            thread.join()
        assert self._failure is None

    def paused(self):
        return self._lock

    def _run(self):
        try:
            while not self._stop.wait(0.02):
                with self._lock:
                    self._write()
        except Exception as error:
            self._failure = error

    def _write(self):
        orders, number = self._store["order"], self._random.randrange(self._size + 100)
        key, day = {"customer": f"c{number % CUSTOMERS}", "id": number}, self._random.choice(DAYS)
        changes = {"total": self._random.randrange(5000), "placed": f"{day}T12:00:00Z"}
        published = self._store.backend.catalogs.read().schema
        choice = self._random.choice(["put", "patch", "delete"] if number in self._model else ["put"])
        if choice == "delete":
            orders.delete(key)
            del self._model[number]
        else:
            item = (
                orders.put(spread(number) | changes) if choice == "put" else orders.update(key, set=changes)
            )
            self._model[number] = dict(item)
        self.writes += 1
        self.on_old_schema += self._store.schema != published


def kill_a_worker_midway(service, store):
    def scanning():
        [progress] = store.operator.status().backfills
        return progress.items and progress.segments_done < progress.segments

    eventually(scanning)
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    processes = [line.split(None, 2) for line in listing.splitlines()]
    own = [(pid, args) for pid, parent, args in processes if int(parent) == service.emulator.process.pid]
    workers = [int(pid) for pid, args in own if "Backfill" in args]
    assert workers
    for pid in workers:
        os.kill(pid, signal.SIGKILL)


def recount(model):
    totals = defaultdict(list)
    for item in model.values():
        totals[item["day"]].append(item["total"])
    return [{"day": day, "n": len(totals[day]), "top": max(totals[day])} for day in DAYS]


def test_an_index_then_a_rollup_added_under_traffic_equal_the_model(service, model, long):
    store, patience = service.connect(), 900 if long else 90
    more = {number: spread(number) for number in range(len(model), 20_000 if long else 600)}
    store["order"].put_many(more.values())
    model |= more

    def deploy(source, path):
        service.change_schema(source)
        waiting = service.http("GET", path)
        assert (waiting.status, int(waiting.headers["Retry-After"]) > 0) == (503, True)
        if long:
            # So that a killed worker's task comes back sooner than after its minutes of visibility timeout.
            queue = store.backend.catalogs.read().resources.backfill_queue_url
            service.sqs.set_queue_attributes(QueueUrl=queue, Attributes={"VisibilityTimeout": "30"})
            kill_a_worker_midway(service, store)
        eventually(lambda: service.http("GET", path).status == 200, patience)

    with Traffic(service.connect(), model).running() as traffic:
        deploy(indexed := add("indexes", BY_DAY), "/v1/order?day=2024-01-01&_limit=1")
        with traffic.paused():
            assert by_id(store["order"].query(day__in=DAYS)) == by_id(model.values())
        deploy(add("end", DAILY, indexed), "/v1/daily")
        with traffic.paused():
            eventually(lambda: list(store["daily"].query()) == recount(model), patience)
    assert traffic.on_old_schema or not long
    print(f"{len(model):,} items, {traffic.writes:,} writes, {traffic.on_old_schema} on the old schema")
