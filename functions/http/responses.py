"""Responses that fit Lambda's limit."""

from base64 import b64encode
from typing import Any

from isal import igzip

from shardline.errors import TooLarge
from shardline.functions.http.body import GZIP_MAGIC, WORTH_PACKING

# Lambda's 6 MB count the envelope. A large body goes as base64, whose size, unlike that of escaped text, is known.
_MAX_BODY_BYTES = (6 << 20) * 3 // 4 - (32 << 10)
MAX_PAGE_BYTES = _MAX_BODY_BYTES - (32 << 10)  # the rest is for the cursor and `_explain`
_MAX_TEXT_BYTES = 512 << 10
_HEADERS = {
    "Cache-Control": "private, no-cache",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}

Answer = dict[str, Any]  # in payload format 2.0


def respond(
    body: bytes, status: int = 200, headers: dict[str, str] | None = None, kind: str = "application/json"
) -> Answer:
    if len(body) > _MAX_BODY_BYTES:
        raise TooLarge("the answer is over Lambda's limit of 6 MB; ask for less, or accept gzip")
    gzipped = body.startswith(GZIP_MAGIC)
    headers = (headers or {}) | ({"Content-Encoding": "gzip"} if gzipped else {}) | {"Content-Type": kind}
    binary = gzipped or len(body) > _MAX_TEXT_BYTES
    content = (b64encode(body) if binary else body).decode()
    return {"statusCode": status, "headers": _HEADERS | headers, "body": content, "isBase64Encoded": binary}


def compressed(body: bytes, gzip: bool) -> bytes:
    return igzip.compress(body, 1) if gzip and len(body) > WORTH_PACKING else body


def respond_empty(status: int, headers: dict[str, str] | None = None) -> Answer:
    return {"statusCode": status, "headers": _HEADERS | (headers or {}), "body": "", "isBase64Encoded": False}
