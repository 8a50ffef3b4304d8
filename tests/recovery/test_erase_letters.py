"""What an erasure leaves of shared dead letters, and what it reports."""

import json

import pytest
from click.testing import CliRunner

from shardline import Invalid
from shardline.cli import erase as command
from shardline.cli.main import main
from shardline.jobs.tasks import send_tasks
from shardline.queue.messages import time_text
from shardline.schema.selection import Selection
from tests.recovery.test_erase import TENANT, erase, letters, send, traces
from tests.support.cloud import Cloud
from tests.support.life import GONE, LIFE, fill

SOURCE = LIFE + '[sources.signups]\nentity = "user"\nrecord = "data"\nat = "meta.ts"\n'
OTHER, ERASED = {"org": "acme", "id": "a", "email": "a"}, {"org": GONE, "id": "b", "email": "b"}
TIME = "2020-01-01T00:00:00Z"


@pytest.fixture
def cloud():
    with Cloud(SOURCE, ingest_workers=1) as cloud:
        yield cloud


def bury(cloud, body, **more):
    body = body if isinstance(body, str) else json.dumps(body)
    send(cloud, {"reason": GONE, "at": TIME, "message_id": "1", "body": body} | more, queue="dead")


def published(body):
    head = {"Type": "Notification", "MessageId": "m", "TopicArn": "t", "Timestamp": TIME}
    return head | {"Message": json.dumps(body)}


@pytest.mark.parametrize("wrap", [dict, published])
def test_unreadable_json_loses_only_the_erased_records(cloud, wrap):
    fan = OTHER | {"email": f"fan of {GONE}"}
    bury(cloud, wrap({"by": GONE, "data": [fan, ERASED]}), source="signups")
    bury(cloud, wrap({"entity": "user", "at": "junk", "put": [ERASED, OTHER]}))
    bury(cloud, wrap({"data": [{"Org": "acme"}, {"Org": GONE}]}), source="signups")
    bury(cloud, f'{{"org": "{GONE}", ', source="signups")
    erase(cloud, TENANT)
    left = list(map(json.loads, letters(cloud)))
    bodies = [json.loads(letter["body"]) for letter in left]
    assert [json.loads(body["Message"]) if "Message" in body else body for body in bodies] == [
        {"by": "", "data": [fan]},
        {"entity": "user", "at": "junk", "put": [OTHER]},
        {"data": [{"Org": "acme"}]},
    ]
    assert (left[0]["source"], "has no meta.ts" in left[0]["reason"]) == ("signups", True)
    [ended] = cloud.store.operator.status().erasures
    assert (ended.items, ended.letters_cleared, ended.letters_dropped) == (0, 3, 1)


@pytest.mark.parametrize("name", ["number", "n"])
@pytest.mark.parametrize("rest", [", ", ', "mail": ["a"]}]}'])
def test_an_unreadable_letter_is_erased_under_any_name_of_a_number(name, rest):
    fields = 'fields = { org = "string", number = { type = "int", was = "n" } }'
    with Cloud(f'{LIFE}[entities.seat]\npartition = ["org", "number"]\n{fields}') as cloud:
        for number in (2, 3):
            bury(cloud, f'{{"entity": "seat", "at": "junk", "put": [{{"{name}": {number}{rest}')
        erase(cloud, Selection(None, "seat", [("number", "2")]))
        [left] = map(json.loads, letters(cloud))
        assert f'"{name}": 3' in left["body"]


def test_a_record_under_earlier_names_stays_if_it_only_mentions_the_erased():
    fields = 'fields = { login = { type = "string", was = "l" }, friend = { type = "string", was = "f" } }'
    with Cloud(f'{LIFE}[entities.seat]\npartition = ["login"]\n{fields}') as cloud:
        bury(cloud, {"entity": "seat", "at": "junk", "put": [{"l": "ada"}, {"l": "bob", "f": "ada"}]})
        erase(cloud, Selection(None, "seat", [("login", "ada")]))
        [left] = map(json.loads, letters(cloud))
        assert [one for one in json.loads(left["body"])["put"] if one] == [{"l": "bob", "f": "ada"}]


def test_a_letter_of_another_entity_or_item_is_left_alone(cloud):
    bury(cloud, '{"org": "acme", "n": 2, ', source="signups")
    bury(cloud, {"entity": "visit", "at": "junk", "put": [{"org": "acme", "n": 3, "email": "n=2"}]})
    before = letters(cloud)
    erase(cloud, Selection(None, "visit", [("n", "2")]))
    assert letters(cloud) == before


@pytest.mark.parametrize("wrap", [dict, published])
def test_a_mended_mapping_still_stores_the_others_of_a_source_s_letter(cloud, wrap):
    now = time_text(int(cloud.clock.time() * 1e6))
    body = {"meta": {"ts": now, "for": GONE}, "data": [ERASED | {"x": 1}, OTHER | {"x": 1}]}
    body = wrap(body) | ({"Timestamp": now} if wrap is published else {})
    bury(cloud, body, at=now, source="signups", entity="user", record="data", positions=[0, 1])
    erase(cloud, TENANT)
    [letter] = map(json.loads, letters(cloud))
    assert (traces(cloud, GONE), letter["source"], "'x'" in letter["reason"]) == ([], "signups", True)
    cloud.deploy(SOURCE + 'unknown = "ignore"')
    assert cloud.store.operator.redrive().sent == 1
    cloud.settle()
    assert [user["org"] for user in cloud.store["user"].scan()] == ["acme"]


def test_workers_take_turns_at_the_dead_letters(cloud):
    for n in range(45):
        send(cloud, {"entity": "user", "put": [{"org": "acme", "id": str(n)}]}, queue="dead")
    names = [cloud.store.operator.erase(Selection(org)) for org in (GONE, "globex")]
    cloud.wait(lambda: [job.kind for job in cloud.catalog.jobs.values()] == ["letters"] * 2)
    cloud.queues.messages["jobs"].clear()
    for _ in range(2):
        send_tasks(cloud.store.backend, cloud.catalog, dict.fromkeys(names, 0))
    cloud.wait(lambda: not cloud.catalog.jobs, 40)
    assert all(letter["due"] <= cloud.clock.now for letter in cloud.queues.messages["dead"].values())


def test_the_command_says_how_many(cloud, monkeypatch):
    fill(cloud.store)
    cloud.store["user"].put_many({"org": "acme", "id": name, "email": name} for name in ("ada", "bob"))
    monkeypatch.setattr("shardline.cli.options.open_store", lambda *_: cloud.store)
    monkeypatch.setattr(command, "time", cloud.clock)

    def run(words):
        return CliRunner().invoke(main, ["erase", *words.split()])

    both = "user email__in=ada email__in=bob"
    assert "(email='ada' or 'bob')" in (dry := run(f"{both} --dry-run").output)
    assert ("Would erase 2 items" in dry, cloud.catalog.erasures) == (True, ())
    nothing = run("user email__in=ada,bob --yes --wait")
    assert (nothing.exit_code, "is one value" in nothing.output) == (1, True)
    assert "nothing was erased" in nothing.output
    assert "Done; items erased: 2." in run(f"{both} --yes --wait").output
    assert "no stored item matched" in "\n".join(cloud.store.operator.status().lines())
    with pytest.raises(Invalid, match="is empty"):
        cloud.store.operator.erase(Selection(""))


@pytest.mark.parametrize("key", ["Timestamp", "Message", "MessageId"])
def test_a_bad_notification_is_blamed_on_its_bad_key(cloud, key):
    bury(cloud, published({"data": [OTHER]}) | {key: None}, source="signups")
    [reason] = cloud.store.operator.redrive().left
    assert reason.startswith(f"{key}: expected")


def test_the_first_unknown_field_is_named(cloud):
    send(cloud, {"entity": "user", "put": [OTHER | {f"x{n}": n for n in range(200)}]}, queue="dead")
    [reason] = cloud.store.operator.redrive().left
    assert "unknown field 'x0'" in reason


def test_an_update_that_is_refused_at_once_prints_no_counts(cloud, monkeypatch):
    monkeypatch.setattr("shardline.cli.options.open_store", lambda *_: cloud.store)
    result = CliRunner().invoke(main, ["update", "device", "--scan", "--set", "email=a", "--yes"])
    assert ("must rise" in result.stderr, result.stdout) == (True, "")
