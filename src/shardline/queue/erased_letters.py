"""Takes erased records out of dead letters."""

from collections.abc import Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.erasures import Coverage, erasures_since
from shardline.catalog.layout import Layout
from shardline.catalog.model import Catalog
from shardline.errors import Invalid
from shardline.queue.browser import HOLD_SECONDS, Browser
from shardline.queue.erased_text import Pruner, typed
from shardline.queue.letters import DeadLetter, record_letters, source_letters
from shardline.queue.messages import Message, changes_of
from shardline.queue.sources import read_message, with_records
from shardline.queue.sqs import Received, dead_letter_queue
from shardline.queue.text import Unparsed
from shardline.schema.model import Entity
from shardline.table.backend import Backend
from shardline.write.erased import erased_among

LEFT_OVER = "it shared a dead letter with records that were erased"
_MOST_EMPTY_POLLS = 10


class Turn(Struct):
    """What one turn at the dead letters did."""

    cleared: int = 0  # letters that lost erased records, and no others
    dropped: int = 0  # letters that went as a whole, as they could not be read
    hidden: int = 0  # letters that it leaves hidden for the next turn to skip
    trouble: str = ""  # why there must be another turn


class Rest(Struct, frozen=True):
    """What takes the place of a letter that held something erased."""

    letters: list[bytes]
    dropped: bool = False


def erase_dead_letters(backend: Backend, hidden: int, deadline: float) -> Turn:
    """`hidden` is how many earlier turns have left so."""
    queue, turn = dead_letter_queue(backend), Turn()
    with closing(Browser(queue, HOLD_SECONDS, _MOST_EMPTY_POLLS)) as browser:
        for batch in browser.batches():
            changed = {one: rest for one in batch if (rest := without_erased(backend, one))}
            queue.send([letter for rest in changed.values() for letter in rest.letters])
            browser.delete(list(changed))
            turn.dropped += sum(rest.dropped for rest in changed.values())
            turn.cleared += sum(not rest.dropped for rest in changed.values())
            if backend.scheduler.monotonic() >= deadline:
                trouble = "there are many dead letters to go through"
                return replace(turn, hidden=browser.leave_hidden(), trouble=trouble)
        return replace(turn, trouble="another reader holds some dead letters" * (browser.unseen > hidden))


def without_erased(backend: Backend, letter: Received) -> Rest | None:
    """None if it holds nothing that has been erased."""
    layout = backend.lease.current()
    if not (catalog := layout.catalog).erasures:
        return None
    dead, positions = DeadLetter(letter), None
    try:
        if sent := dead.sent_to_source(layout):
            source, received, positions = sent
            message = read_message(layout, source, received)[1]
        else:
            message = dead.message(layout)
    except (Invalid, RecursionError):
        return _rest_of_unread(backend, layout, dead)
    if not (erased := _erased_records(backend, catalog, message)):
        return None
    if not (rest := set(range(len(message.records)) if positions is None else positions) - erased):
        return Rest([])
    reasons = _reasons(backend, layout, message, sorted(rest))
    if sent:  # it stays the source's, so that a mended mapping still applies to it
        others = {n: record for n, record in enumerate(message.records) if n not in erased}
        pruner = Pruner(backend.tables, catalog, message.at - message.lead, source.entity)
        received = replace(received, body=with_records(source, received, others, pruner.around))
        rejected = {rank: reasons[n] for rank, n in enumerate(others) if n in reasons}
        if rejected and (letters := source_letters(received, source, rejected)):
            return Rest(letters)
    unknown = Entity(message.entity, "", {}, (), append_only=True)
    entity = catalog.stored_entities.get(message.entity, unknown)
    return Rest(record_letters(letter, message, entity, reasons, rest))


def _reasons(
    backend: Backend, layout: Layout, message: Message, positions: Sequence[int]
) -> dict[int, Invalid]:
    """Found anew, since the letter's own may quote an erased record."""
    try:
        refused = dict(changes_of(layout, message, backend.now()).refused)
    except Invalid as error:
        return dict.fromkeys(positions, error)
    return {position: refused.get(position) or Invalid(LEFT_OVER) for position in positions}


def _rest_of_unread(backend: Backend, layout: Layout, letter: DeadLetter) -> Rest | None:
    (text, at), (source, entity, has_positions) = letter.kept_text(), letter.origin(layout)
    rest = Pruner(backend.tables, layout.catalog, at, entity, text).rest_of(text, has_positions)
    if rest is None:
        return Rest([], dropped=True)
    if rest == text:
        return None
    reason = Invalid(LEFT_OVER)
    try:
        read_message(layout, source, Received(letter.received.id, rest, at))
    except Invalid as error:
        reason = error
    return Rest(letter.with_text(rest, reason, source))


def _erased_records(backend: Backend, catalog: Catalog, message: Message) -> set[int]:
    at, records = message.at - message.lead, dict(enumerate(message.records))
    erased = set()
    if entity := catalog.stored_entities.get(message.entity):
        objects = {n: records.pop(n) for n, record in enumerate(message.records) if isinstance(record, dict)}
        known = [typed(entity, record, whole=message.kind == "put") for record in objects.values()]
        found = erased_among(backend.tables, Coverage(catalog, entity, erasures_since(catalog, at)), known)
        erased = {n for n, gone in zip(objects, found, strict=True) if gone}
    if not records:
        return erased
    pruner = Pruner(backend.tables, catalog, at, message.entity)
    texts = {n: one.text if isinstance(one, Unparsed) else str(one) for n, one in records.items()}
    return erased | {n for n, text in texts.items() if pruner.is_mentioned(text)}
