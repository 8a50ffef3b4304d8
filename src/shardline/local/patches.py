"""Changes to the emulator, in its own process. They reach into it, which is why its version is pinned."""

import gc
from decimal import localcontext
from functools import cache, lru_cache
from importlib import import_module
from threading import RLock
from typing import Any
from unittest.mock import ANY

from ministack.services import dynamodb

from shardline.local.history import remember_writes
from shardline.local.ordering import read_in_order
from shardline.local.queues import work_at_queue_fronts

_MOST_OBJECTS_WALKED = 100_000
_DIGITS_OF_ANY_SUM = 300  # DynamoDB's numbers have theirs between the places 125 and -167


def patch_emulator() -> None:
    _skip_token_signatures()
    _authorize_sqs_batches()
    _accept_null_bodies()
    _print_function_logs()
    _forget_sent_events()
    patch_dynamodb()
    remember_writes()
    work_at_queue_fronts()
    gc.callbacks.append(_spare_stored_data)


def _spare_stored_data(phase: str, collection: dict[str, int]) -> None:
    """A full garbage collection walks every stored item, and stops all requests for as long as that takes."""
    if phase == "stop" and collection["generation"] == 2 and len(gc.get_objects()) > _MOST_OBJECTS_WALKED:
        gc.freeze()


@cache  # once in a process
def patch_dynamodb() -> None:
    _lock_tables_and_add_exactly()
    _parse_expressions_once()
    _check_projections_once()
    read_in_order()


def _lock_tables_and_add_exactly() -> None:
    """The TTL sweep runs in a thread, under a lock that requests do not take. It could undo a write.

    The emulator rounds a sum to Python's 28 digits. DynamoDB keeps 38, and refuses a sum that needs more.
    """
    handle = dynamodb.handle_request
    dynamodb._lock = RLock()

    async def handle_request(*request: Any) -> Any:
        with dynamodb._lock, localcontext(prec=_DIGITS_OF_ANY_SUM):  # the handler never awaits
            return await handle(*request)

    dynamodb.handle_request = handle_request


def _parse_expressions_once() -> None:
    """The emulator parses and checks an expression again for every item."""
    tokenize = dynamodb._tokenize
    dynamodb._tokenize = lru_cache(1024)(lambda expression: tuple(tokenize(expression)))
    dynamodb._check_redundant_parens = lru_cache(1024)(dynamodb._check_redundant_parens)
    dynamodb._condition_syntax_error = lru_cache(1024)(dynamodb._condition_syntax_error)
    check_words = lru_cache(1024)(dynamodb._check_reserved_keyword_usage)
    dynamodb._check_reserved_keyword_usage = lambda tokens: check_words(tuple(tokens))


def _check_projections_once() -> None:
    """The emulator compares every pair of a projection's paths again for every item."""
    project = dynamodb._project_item

    @lru_cache(1024)
    def whole_attributes(expression: str, aliases: tuple[tuple[str, str], ...]) -> list[str] | None:
        project({}, expression, names := dict(aliases))  # raises if it is not valid
        paths = [dynamodb._parse_projection_path(path.strip(), names) for path in expression.split(",")]
        return [path[0][1] for path in paths] if all(len(path) == 1 for path in paths) else None

    def project_item(item: dict[str, Any], expression: str, aliases: dict[str, str] | None) -> Any:
        if names := whole_attributes(expression, tuple((aliases or {}).items())):
            return {name: item[name] for name in names if name in item}
        return project(item, expression, aliases)

    dynamodb._project_item = project_item


def _authorize_sqs_batches() -> None:
    """On AWS, sqs:SendMessage also allows SendMessageBatch, and so on. The emulator asks for more."""
    iam: Any = import_module("ministack.core.iam_actions")
    extract = iam.extract_iam_action

    def action(service: str, *request: Any) -> Any:
        found = extract(service, *request)
        return found.removesuffix("Batch") if found and service == "sqs" else found

    iam.extract_iam_action = action


def _accept_null_bodies() -> None:
    """Powertools gives a 204 or a 304 a null body, on which the emulator fails."""
    app: Any = import_module("ministack.app")
    respond = app._send_response

    def with_body(send: Any, status: int, headers: Any, body: Any, **options: Any) -> Any:
        return respond(send, status, headers, body or b"", **options)

    app._send_response = with_body


def _skip_token_signatures() -> None:
    """The emulator would fetch the issuer's keys over the internet. Its checks of the claims stay."""
    gateway: Any = import_module("ministack.services.apigateway")

    async def any_key(_: object) -> Any:
        return {"keys": [{"kid": ANY}]}

    gateway._resolve_jwks_url = gateway._fetch_jwks = any_key
    gateway._verify_rs256_signature = lambda token, key: True


def _forget_sent_events() -> None:
    """The emulator would keep every event in memory, for nothing that reads them."""
    events: Any = import_module("ministack.services.eventbridge")
    events._events_log_list = list


def _print_function_logs() -> None:
    """They would otherwise be only in the emulator's CloudWatch, and go with it."""
    worker: Any = import_module("ministack.core.lambda_runtime").Worker
    invoke = worker.invoke

    def logged(*args: Any, **kwargs: Any) -> Any:
        result = invoke(*args, **kwargs)
        for line in f"{result.get('log') or ''}\n{result.get('trace') or ''}".splitlines():
            if line and not line.startswith('{"_aws":'):  # metrics
                print(line, flush=True)
        return result

    worker.invoke = logged
