"""What a request holds: its caller, its parameters and its body."""

import re
from base64 import b64decode
from typing import Any
from urllib.parse import parse_qsl

from isal import isal_zlib

from shardline.errors import Invalid, TooLarge
from shardline.functions import runtime
from shardline.functions.http.access import check_scope, tenant_of
from shardline.routes import Access
from shardline.schema.jsontext import parse_json
from shardline.schema.types import shown
from shardline.store import Store
from shardline.store.arguments import as_etags

MAX_BODY_BYTES = 6 << 20  # Lambda's limit; it holds for a gzipped body once unpacked, too
_ACCEPTS_GZIP = re.compile(r"(^|,)\s*gzip\s*($|,|;\s*q=(?!0(\.0*)?\s*(,|$)))", re.IGNORECASE)


def stage_prefix(event: dict[str, Any]) -> str:
    stage = event["requestContext"]["stage"]
    return "" if stage == "$default" else f"/{stage}"


class Request:
    """From a payload 2.0 event. Making one checks that its caller has `access`."""

    def __init__(self, event: dict[str, Any], access: Access) -> None:
        self._event = event
        self.stage_prefix = stage_prefix(event)
        self._token = (event["requestContext"].get("authorizer") or {}).get("jwt")
        self.schema = runtime.store().schema
        check_scope(self.schema, self._token, access)

    @property
    def store(self) -> Store:
        """The store as this caller may see it."""
        tenant = tenant_of(self.schema, self._token)
        return runtime.store() if tenant is None else runtime.store().for_tenant(tenant)

    @property
    def parameters(self) -> list[tuple[str, str]]:
        # From the raw string, since API Gateway joins repeated parameters with commas.
        try:
            return parse_qsl(self._event.get("rawQueryString") or "", keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise Invalid("the query string is not UTF-8") from None

    @property
    def accepts_gzip(self) -> bool:
        return bool(_ACCEPTS_GZIP.search(self.header("accept-encoding") or ""))

    def header(self, name: str) -> str | None:
        value: str | None = (self._event.get("headers") or {}).get(name)
        return value

    def preconditions(self) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
        def etags(header: str) -> tuple[str, ...] | None:
            value = self.header(header)
            return None if value is None else as_etags(header, value.split(","))

        return etags("if-match"), etags("if-none-match")

    def refuse_body(self, fix: str) -> None:
        """Some clients send an empty object where they have nothing to say."""
        if self._event.get("body") and self._body().strip() not in (b"", b"{}", b"null"):
            raise Invalid(f"this route takes no body; {fix}")

    def refuse_parameters(self) -> None:
        for name, _ in self.parameters:
            raise Invalid(f"unknown parameter {shown(name)}; this route takes only a body", name)

    def refuse_headers(self, *names: str, fix: str) -> None:
        for name in names:
            if self.header(name.lower()) is not None:
                raise Invalid(f"{name}: this route does not take it; {fix}", name)

    def json(self) -> dict[str, Any]:
        body = self._body()
        if not isinstance(document := parse_json(body or "null"), dict):
            raise Invalid(f"the body must be a JSON object, not {shown(document) if body else 'empty'}")
        return document

    def _body(self) -> bytes:
        text, binary = self._event.get("body") or "", self._event.get("isBase64Encoded")
        body = b64decode(text) if binary else text.encode(errors="surrogatepass")
        encoding = (self.header("content-encoding") or "identity").strip().lower()
        if encoding not in ("identity", "gzip"):
            cause = f"{shown(encoding)} is not supported; use gzip or none"
            raise Invalid(f"Content-Encoding: {cause}", "Content-Encoding")
        if encoding == "gzip":
            body = _gunzip(body)
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge("the body is over the limit of 6 MB")
        return body


def _gunzip(body: bytes) -> bytes:
    """Stops one byte past the limit."""
    unpacker = isal_zlib.decompressobj(31)
    try:
        unpacked = unpacker.decompress(body, MAX_BODY_BYTES + 1)
    except isal_zlib.error:  # type: ignore[misc]
        unpacked = b""
    if len(unpacked) <= MAX_BODY_BYTES and (not unpacker.eof or unpacker.unused_data):
        fix = "if it was when sent, use Content-Type: application/gzip, so that the gateway leaves it intact"
        raise Invalid(f"the body is not one whole gzip stream; {fix}", "Content-Encoding")
    return unpacked
