"""The transport for an asyncio loop. Whatever could block goes to a thread.

libcurl works on the loop's own thread. pyreqwest has a thread beside it, and passing the GIL between the two
would double a get's CPU.
"""

import asyncio
import os
import re
from collections.abc import Callable
from functools import partial
from math import ceil, inf
from typing import Any, cast

import pycurl
from msgspec.structs import replace

from shardline.aws.account import Account, Keys
from shardline.aws.loop import MOST_CALLS, PerLoop, wait_for
from shardline.aws.renewal import Renewal
from shardline.aws.scheduler import Scheduler
from shardline.aws.signing import Headers
from shardline.aws.transport import CONNECT_SECONDS, IDLE_SECONDS, USER_AGENT, Endpoint, Reply

_KEYS_SECONDS = 15.0  # botocore refreshes keys minutes before they expire
_OPTIONS = {
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.USERAGENT: USER_AGENT,
    pycurl.CONNECTTIMEOUT: CONNECT_SECONDS,
    pycurl.MAXAGE_CONN: IDLE_SECONDS,
    pycurl.BUFFERSIZE: 256 << 10,
    pycurl.NOSIGNAL: True,
}
_HEADER = re.compile(r"^(x-amz-crc32|date): *(.*)\r", re.IGNORECASE | re.MULTILINE)


class LoopTransport(Endpoint):
    def __init__(self, account: Account, service: str, scheduler: Scheduler) -> None:
        super().__init__(replace(account, keys=_HeldKeys(account.keys, scheduler)), service)
        options: dict[int, Any] = {pycurl.URL: self.address, **_OPTIONS}
        if ca_bundle := self.ca_bundle() or os.environ.get("SSL_CERT_FILE"):
            options[pycurl.CAINFO] = ca_bundle
        if self.on_this_machine:
            options[pycurl.NOPROXY] = "*"
        self._pools = PerLoop(partial(_Connections, options))

    def __call__(self, operation: str, body: bytes, timeout: float) -> Reply:
        headers = self.signer.headers(operation, body)
        try:
            return wait_for(self._pools.get().post, headers, body, timeout)
        except TimeoutError:
            raise self.failure("no connection came free in time", True) from None
        except pycurl.error as error:
            code, cause = cast(tuple[int, str], error.args)
            cause = "the connection was closed" if code == pycurl.E_ABORTED_BY_CALLBACK else cause
            raise self.failure(cause, code == pycurl.E_OPERATION_TIMEDOUT) from None

    def close(self) -> None:
        if pool := self._pools.pop():
            pool.close()


class _Connections:
    """Those of one loop."""

    def __init__(self, options: dict[int, Any]) -> None:
        self._options, self._multi = options, pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, MOST_CALLS)
        # A handle for each connection, made when first needed. libcurl's own queue is slow when it is long.
        self._free: asyncio.LifoQueue[pycurl.Curl | None] = asyncio.LifoQueue()
        for _ in range(MOST_CALLS):
            self._free.put_nowait(None)

    async def post(self, headers: Headers, body: bytes, timeout: float) -> Reply:
        if self._free.empty():
            # A request that times out costs its connection, so it keeps half of the time.
            async with asyncio.timeout(timeout := timeout / 2):
                handle = await self._free.get()
        else:
            handle = self._free.get_nowait()
        try:
            reply = await self._send(handle := handle or self._new_handle(), headers, body, timeout)
        except BaseException:
            self._free.put_nowait(None)  # libcurl may not have let go of it yet
            raise
        self._free.put_nowait(handle)
        return reply

    async def _send(self, handle: pycurl.Curl, headers: Headers, body: bytes, timeout: float) -> Reply:
        head, parts = list[bytes](), list[bytes]()
        handle.setopt(pycurl.HTTPHEADER, [*map(": ".join, headers), "Expect:"])
        handle.setopt(pycurl.POSTFIELDS, body)
        handle.setopt(pycurl.TIMEOUT_MS, ceil(timeout * 1000))
        handle.setopt(pycurl.HEADERFUNCTION, head.append)
        handle.setopt(pycurl.WRITEFUNCTION, parts.append)
        # libcurl would quietly resend on a connection that died. A write must know that it may have been applied.
        tries = iter([pycurl.PREREQFUNC_OK])
        handle.setopt(pycurl.PREREQFUNCTION, lambda *_: next(tries, pycurl.PREREQFUNC_ABORT))
        await self._multi.add_handle(handle)
        found = {name.lower(): value for name, value in _HEADER.findall(b"".join(head).decode("latin-1"))}
        status, content = handle.getinfo(pycurl.RESPONSE_CODE), b"".join(parts)
        parts.clear()  # or a free handle would keep its last answer alive
        return Reply(status, content, found.get("x-amz-crc32"), found.get("date"))

    def close(self) -> None:
        next(self._multi.aclose().__await__(), None)  # which never waits

    __del__ = close  # or libcurl would ask a loop that has ended to watch them close

    def _new_handle(self) -> pycurl.Curl:
        handle = pycurl.Curl()
        handle.unsetopt(pycurl.CAPATH)  # with one, each connection would read the certificates anew
        for option, value in self._options.items():
            handle.setopt(option, value)
        return handle


class _HeldKeys:
    """Asking botocore may refresh them over the network, and a thread for each request would be slow."""

    def __init__(self, fetch: Callable[[], Keys], scheduler: Scheduler) -> None:
        self._fetch, self._scheduler = fetch, scheduler
        self._renewal = Renewal(scheduler, "credentials")
        self._keys: Keys | None = None
        self._until = -inf

    def __call__(self) -> Keys:
        return self._held() or self._renewal.get(self._held, self._renewed, inf)

    def _held(self) -> Keys | None:
        return self._keys if self._scheduler.monotonic() < self._until else None

    def _renewed(self) -> Keys:
        keys = self._keys = self._scheduler.blocking(self._fetch)
        self._until = self._scheduler.monotonic() + _KEYS_SECONDS
        return keys
