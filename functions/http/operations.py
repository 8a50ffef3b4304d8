"""What each route does: it turns a request into one call on the store."""

from typing import Any

from shardline.errors import Invalid, NotFound, PreconditionFailed, TooLarge
from shardline.functions.http.pages import count_page, json_batch, json_page
from shardline.functions.http.request import Request
from shardline.functions.http.responses import MAX_PAGE_BYTES, Answer, compressed, respond, respond_empty
from shardline.functions.http.urls import key_in_url, key_text, with_key
from shardline.schema.jsontext import to_json
from shardline.schema.types import shown
from shardline.store import Item

_GET_CONTROLS = ("_fields", "_consistent")
_IN_THE_URL = "put keys and conditions in the URL"


def query(request: Request, name: str) -> Answer:
    request.refuse_body(_IN_THE_URL)
    results = request.store[name].query_text(request.parameters)
    return respond(json_page(results, MAX_PAGE_BYTES, request.accepts_gzip))


def count(request: Request, name: str) -> Answer:
    request.refuse_body(_IN_THE_URL)
    return respond(to_json(count_page(request.store[name].query_text(request.parameters))))


def get(request: Request, name: str) -> Answer:
    request.refuse_body(_IN_THE_URL)
    items = request.store[name]
    key, controls = key_in_url(items, request.parameters, _GET_CONTROLS)
    if (item := items.get(key, **controls)) is None:
        raise NotFound(f"there is no such {name}")
    if_match, if_none_match = request.preconditions()
    if if_match and {item.etag, "*"}.isdisjoint(if_match):
        raise PreconditionFailed(f"the {name} has changed")
    if if_none_match and {item.etag, "*"}.intersection(if_none_match):
        return respond_empty(304, {"ETag": item.etag})
    return respond(compressed(to_json(item), request.accepts_gzip), 200, {"ETag": item.etag})


def batch_get(request: Request, name: str) -> Answer:
    store = request.store
    stray, controls = key_in_url(store[name], request.parameters, _GET_CONTROLS)
    if stray:
        raise Invalid("the keys of a batch-get go in its body", "keys")
    keys = _only_list(request, "keys")
    return respond(json_batch(store, name, keys, MAX_PAGE_BYTES, request.accepts_gzip, **controls))


def create(request: Request, name: str) -> Answer:
    request.refuse_headers("If-Match", fix="use PUT to replace an item")
    items = request.store[name]
    entity, key = items.prepare(lambda entity: entity), key_in_url(items, request.parameters)[0]
    given = with_key(entity, request.json(), key)
    item = items.create(given, idempotency_key=request.header("idempotency-key"))
    return _written(request, item, f"{request.stage_prefix}/v1/{name}/item?{key_text(entity, item)}")


def put(request: Request, name: str) -> Answer:
    items = request.store[name]
    key, once = key_in_url(items, request.parameters)[0], request.header("idempotency-key")
    item = with_key(items.prepare(lambda entity: entity), request.json(), key)
    return _written(request, items.write("put", item, {}, *request.preconditions(), once))


def update(request: Request, name: str) -> Answer:
    items = request.store[name]
    key, once = key_in_url(items, request.parameters)[0], request.header("idempotency-key")
    return _written(request, items.write("update", key, request.json(), *request.preconditions(), once))


def delete(request: Request, name: str) -> Answer:
    # A proxy may drop the body of a DELETE, and with it a condition.
    request.refuse_body("for a condition, send If-Match, or a delete with `if` to /v1/_transact")
    items = request.store[name]
    key, once = key_in_url(items, request.parameters)[0], request.header("idempotency-key")
    items.write("delete", key, {}, *request.preconditions(), once)
    return respond_empty(204)


def transact(request: Request) -> Answer:
    request.refuse_parameters()
    request.refuse_headers("If-Match", "If-None-Match", fix="give a write its own if_match or if_none_match")
    store, once = request.store, request.header("idempotency-key")
    return respond(to_json({"etags": store.transact(_only_list(request, "writes"), idempotency_key=once)}))


def ingest(request: Request) -> Answer:
    request.refuse_parameters()
    request.refuse_headers("If-Match", "If-None-Match", fix="a queued write has no conditions")
    return respond(to_json(request.store.ingest(request.json())), 202)


# These two import late, so that no cold start pays for them.


def openapi(request: Request) -> Answer:
    from shardline.functions.openapi import document

    return respond(compressed(to_json(document(request.schema, request.stage_prefix)), request.accepts_gzip))


def docs(request: Request) -> Answer:
    from shardline.functions.http.swagger import swagger_page

    html, policy = swagger_page(request.schema)
    headers = {"Content-Security-Policy": policy}
    return respond(compressed(html, request.accepts_gzip), 200, headers, "text/html; charset=utf-8")


def _written(request: Request, item: Item | None, created_at: str | None = None) -> Answer:
    assert item is not None
    headers = {"ETag": item.etag} | ({"Location": created_at} if created_at else {})
    try:
        return respond(compressed(to_json(item), request.accepts_gzip), 201 if created_at else 200, headers)
    except TooLarge:  # it is stored, so the answer must not be an error
        return respond_empty(201 if created_at else 204, headers)


def _only_list(request: Request, key: str) -> list[Any]:
    body = request.json()
    for stray in body.keys() - {key}:
        raise Invalid(f"unknown key {shown(stray)} in the body, which takes only {key}", stray)
    if not isinstance(values := body.get(key), list):
        raise Invalid(f"{key}: expected a list, got {shown(values)}", key)
    return values
