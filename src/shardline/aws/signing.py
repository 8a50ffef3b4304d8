"""Signature Version 4, for a POST to one URL. botocore's signer would be a quarter of a cold start."""

import hmac
import time
from hashlib import sha256
from urllib.parse import quote, urlsplit

from shardline.aws.account import Account, Keys

_TARGETS = {"dynamodb": "DynamoDB_20120810", "sqs": "AmazonSQS", "events": "AWSEvents"}
_SLICE_BYTES, _LONG_BYTES = 1984, 64 << 10
_ALGORITHM = "AWS4-HMAC-SHA256"

Headers = list[tuple[str, str]]


class Signer:
    def __init__(self, account: Account, service: str, url: str) -> None:
        self._account, self._service, self._url = account, service, url
        self._patterns: dict[str, _Pattern] = {}

    def headers(self, operation: str, body: bytes) -> Headers:
        keys, second, pattern = self._account.keys(), int(time.time()), self._patterns.get(operation)
        if pattern is None or pattern.second != second or pattern.keys != keys:
            pattern = _Pattern(keys, second, self._url, self._account.region, self._service, operation)
            self._patterns[operation] = pattern
        return pattern.headers(body)


class _Pattern:
    """All that one operation's requests share for a second. They differ only in the hash of their bodies."""

    def __init__(self, keys: Keys, second: int, url: str, region: str, service: str, operation: str) -> None:
        self.keys, self.second = keys, second
        moment, parts = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(second)), urlsplit(url)
        host = (
            parts.netloc.lower().rpartition("@")[2].removesuffix(":443" if parts.scheme == "https" else ":80")
        )
        self._headers: Headers = [
            ("Content-Type", "application/x-amz-json-" + ("1.1" if service == "events" else "1.0")),
            ("X-Amz-Date", moment),
            ("X-Amz-Target", f"{_TARGETS[service]}.{operation}"),
            *([("X-Amz-Security-Token", keys.token)] if keys.token else []),
        ]
        signed = sorted((name.lower(), value.strip()) for name, value in [*self._headers, ("Host", host)])
        listed, lines = ";".join(name for name, _ in signed), [f"{name}:{value}" for name, value in signed]
        self._request = "\n".join(["POST", quote(parts.path or "/"), "", *lines, "", listed, ""])
        scope = f"{moment[:8]}/{region}/{service}/aws4_request"
        key = f"AWS4{keys.secret_key}".encode()
        for part in scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        self._start = hmac.new(key, f"{_ALGORITHM}\n{moment}\n{scope}\n".encode(), sha256)
        self._authorization = (
            f"{_ALGORITHM} Credential={keys.access_key}/{scope}, SignedHeaders={listed}, Signature="
        )

    def headers(self, body: bytes) -> Headers:
        signature = self._start.copy()
        signature.update(sha256((self._request + _hash_of(body)).encode()).hexdigest().encode())
        return [*self._headers, ("Authorization", self._authorization + signature.hexdigest())]


def _hash_of(body: bytes) -> str:
    """In slices too short for hashlib to give up the GIL, as winning it back takes longer than they do."""
    if not _SLICE_BYTES < len(body) < _LONG_BYTES:
        return sha256(body).hexdigest()
    digest, view = sha256(), memoryview(body)
    for start in range(0, len(body), _SLICE_BYTES):
        digest.update(view[start : start + _SLICE_BYTES])
    return digest.hexdigest()
