import json
from functools import partialmethod
from itertools import count, cycle

import pytest

from shardline import Unavailable
from shardline.aws.transport import Reply
from shardline.queue import redrive as redriving
from shardline.queue.letters import GAVE_UP
from shardline.queue.redrive import commonest_reasons
from shardline.queue.sqs import MAX_MESSAGE_BYTES, Queue, dead_letter_queue, ingest_queue
from tests.support.engines import redeploy
from tests.support.writing import SCHEMA, ago, message, raw, take_all, text_of

WITH_TAG = SCHEMA.replace('extra = "json?"', 'extra = "json?", tag = "int?"')


@pytest.fixture(autouse=True)
def short_polls(monkeypatch):
    monkeypatch.setattr(Queue, "receive", partialmethod(Queue.receive, wait_seconds=0))


def redrive(store):
    result = redriving.redrive(store.backend)
    for again in reversed(take_all(ingest_queue(store.backend))):
        assert not store.operator.consume([again], 10).unfinished
    return result


def test_a_redrive_stores_what_has_become_good_and_undoes_no_later_write(store):
    notes = store["note"]
    store.operator.consume(
        [message("note", ago(9), put=[{"id": key, "text": "old", "tag": 1} for key in "abcd"])], 10
    )
    notes.put({"id": "b", "text": "direct"})
    notes.delete(id="c")
    store.operator.consume([message("note", ago(8), put=[{"id": "d", "text": "queued"}])], 10)
    redeploy(store, WITH_TAG)
    assert redrive(store).sent == 4
    assert [text_of(notes, key) for key in "abcd"] == ["old", "direct", "absent", "queued"]
    assert take_all(dead_letter_queue(store.backend)) == []


@pytest.mark.parametrize("tags", ["+-", "-+", "++", "+-+", "-+-", "-++"])
def test_after_a_redrive_the_last_record_of_a_key_in_a_message_still_wins(store, tags):
    keys = [f"k{number}" for number in range(4)]  # several, so that no content hash decides by luck
    records = [
        {"id": key, "text": str(number)} | ({"tag": 1} if tag == "+" else {})
        for number, tag in enumerate(tags)
        for key in keys
    ]
    store.operator.consume([message("note", put=records)], 10)
    redeploy(store, WITH_TAG)
    redrive(store)
    assert {text_of(store["note"], key) for key in keys} == {str(len(tags) - 1)}


def test_the_last_record_of_a_key_wins_under_an_earlier_name_of_the_key_too(store):
    def renamed(source):
        keyed = source.replace('["id"]', '["code"]')
        return keyed.replace('id = "string"', 'code = { type = "string", was = "id" }')

    redeploy(store, renamed(SCHEMA))
    records = [{"id": "a", "text": "first"}, {"id": "a", "text": "last", "tag": 1}]
    assert store.operator.consume([message("note", put=records)], 10).dead_letters == 1
    redeploy(store, renamed(WITH_TAG))
    redrive(store)
    assert store["note"].get(code="a")["text"] == "last"


def test_a_full_message_for_an_entity_that_came_later_is_redriven_whole(store):
    records = [{"id": "abc"[number % 3], "text": f"{number:04}" + "x" * 996} for number in range(1020)]
    sent = message("memo", put=records)
    assert MAX_MESSAGE_BYTES - 5000 < len(sent.body) <= MAX_MESSAGE_BYTES
    assert store.operator.consume([sent], 10).dead_letters < 5
    redeploy(store, SCHEMA.replace("entities.note", "entities.memo"))
    redrive(store)
    assert [text_of(store["memo"], key)[:4] for key in "abc"] == ["1017", "1018", "1019"]


def test_letters_that_are_still_bad_stay_and_are_counted_by_reason(store):
    records = [{"id": "a", "year": str(number)} for number in range(12)] + [
        {"id": "a", "price": float("nan")}
    ]
    store.operator.consume(
        [message("note", put=records), raw("{"), message("note", at=ago(-3600), put=[])], 10
    )
    reasons = commonest_reasons(dead_letter_queue(store.backend), sample=100)
    assert reasons.most_common(1) == [("year: expected a whole number", 12)]
    result = redrive(store)
    assert (result.sent, result.left) == (0, reasons)
    assert len(take_all(dead_letter_queue(store.backend))) == reasons.total() == 15


def test_no_depth_of_nesting_stops_a_redrive(store):
    nests = [f"{'[' * depth}NaN{']' * depth}" for depth in range(300, 1100, 200)]
    store.operator.consume([raw(f'{{"entity":"note","put":[{{"id":"a"}},{nest}]}}') for nest in nests], 10)
    result = redrive(store)
    assert result.sent + result.left.total() == len(nests)


def test_a_message_that_sqs_gave_up_on_goes_again_at_its_first_time(store):
    records = [{"id": key, "text": "old"} for key in ("a", "b", "\ud800")]
    dead_letter_queue(store.backend).send([json.dumps({"entity": "note", "put": records}).encode()])
    assert commonest_reasons(dead_letter_queue(store.backend), sample=10) == {GAVE_UP: 1}
    store["note"].put({"id": "b", "text": "later"})
    redrive(store)
    assert [text_of(store["note"], key) for key in "ab"] == ["old", "later"]
    assert commonest_reasons(dead_letter_queue(store.backend), sample=10).total() == 1


def test_a_letter_stays_if_the_queue_does_not_take_it(store, monkeypatch):
    def refuse(queue, bodies):
        raise Unavailable("SQS is down")

    store.operator.consume([message("note", put=[{"id": "a", "tag": 1}])], 10)
    redeploy(store, WITH_TAG)
    monkeypatch.setattr(Queue, "send", refuse)
    with pytest.raises(Unavailable):
        redrive(store)
    assert len(take_all(dead_letter_queue(store.backend))) == 1


def test_empty_polls_do_not_end_a_redrive_while_letters_remain(store, monkeypatch):
    store.operator.consume([message("note", put=[{"id": str(number), "tag": 1} for number in range(25)])], 10)
    redeploy(store, WITH_TAG)
    receive, answers = Queue.receive, cycle([False] * 5 + [True])
    monkeypatch.setattr(Queue, "receive", lambda *arguments: receive(*arguments) if next(answers) else [])
    result = redriving.redrive(store.backend)
    assert (result.sent, result.unseen) == (25, 0)


def test_letters_that_another_reader_holds_are_reported(store):
    store.operator.consume([raw("{")], 10)
    assert dead_letter_queue(store.backend).receive(600)
    assert redrive(store).unseen == 1


def test_a_record_that_the_writer_refuses_again_is_sent_once(store, monkeypatch):
    def refusing(operation, body, timeout):
        if operation in ("PutItem", "BatchWriteItem"):
            return Reply(400, b'{"__type": "ItemCollectionSizeLimitExceededException"}')
        return transport(operation, body, timeout)

    def send_and_write(queue, bodies, *deadline):
        ids = send(queue, bodies, *deadline)
        if queue.url == ingest_queue(store.backend).url and bodies:
            assert next(rounds) == 0, "it was sent again"
            store.operator.consume(take_all(queue), 10)
        return ids

    transport, send, rounds = store.backend.tables.client.transport, Queue.send, count()
    monkeypatch.setattr(store.backend.tables.client, "transport", refusing)
    assert store.operator.consume([message("note", put=[{"id": "a"}])], 10).dead_letters == 1
    monkeypatch.setattr(Queue, "send", send_and_write)
    result = redrive(store)
    [reason] = result.left.elements()
    assert (result.sent, "ItemCollectionSizeLimitExceeded" in reason) == (1, True)
    assert len(take_all(dead_letter_queue(store.backend))) == 1
