"""Swagger UI and CORS in a real browser. These need `--long`, and Chromium on PATH."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.engines import ROOT

pytestmark = pytest.mark.long

SCHEMA = (ROOT / "tests/openapi/awkward.toml").read_text("utf-8").replace("stages.tenants.", "")
ODD_NAMES = ("</script><img src=x onerror=alert(1)>", "![a](/a.png) *b* _c_")
LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]
EDIT = """async ([url, token]) => {
  const call = (method, headers, body) => fetch(url, {
    method,
    headers: {Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers},
    body: body && JSON.stringify(body),
  });
  const first = (await call("PUT", {}, {price: 1})).headers.get("ETag");
  const unchanged = await call("GET", {"If-None-Match": first});
  const patched = await call("PATCH", {"If-Match": first, "Idempotency-Key": "a"}, {add: {price: 1}});
  const stale = await call("DELETE", {"If-Match": first});
  const read = await (await call("GET")).json();
  const deleted = await call("DELETE", {"If-Match": patched.headers.get("ETag")});
  return [unchanged.status, patched.status, (await stale.json()).status, read.price, deleted.status];
}"""


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


@contextmanager
def another_origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY)


@pytest.fixture(scope="module")
def site():
    with another_origin() as origin:
        yield origin


@pytest.fixture(scope="module")
def service(browser, start_service, site):
    return start_service(f'{SCHEMA}\n[api]\ncors = ["{site}"]\n')


def test_the_docs_page_runs_a_query_and_asks_for_nothing_else(browser, service, tmp_path):
    token = service.token("acme")
    service.http("PUT", "/v1/Problem/item", {"id": 7, "price": 19.99}, token=token)
    page, requests, complaints = browser.new_page(viewport={"width": 1200, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.goto(f"{service.api_url}/docs")

    page.locator(".auth-wrapper .authorize").click()
    page.locator(".modal-ux input").fill(token)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    query = page.locator("#operations-Problem-query_Problem")
    query.locator(".opblock-summary-control").click()
    query.locator("[data-param-name=id__gte] input").fill("5")
    query.locator("button.execute").click()
    answer = query.locator(".live-responses-table")
    assert '"price": 19.99' in answer.locator(".highlight-code").inner_text()
    page.screenshot(path=tmp_path / "docs.png", full_page=True)

    description = query.locator(".opblock-description").first.inner_text()
    assert all(name in description for name in ODD_NAMES)
    assert requests == [f"{service.api_url}{path}" for path in ("/docs", "/v1/Problem?_limit=100&id__gte=5")]
    assert not complaints


def test_a_listed_origin_edits_an_item_by_its_etag(browser, service, site):
    page = browser.new_page()
    page.goto(site)
    url = f"{service.api_url}/v1/Problem/item?id=1"
    assert page.evaluate(EDIT, [url, service.token("cors")]) == [304, 200, 412, 2, 204]


def test_another_origin_gets_nowhere(browser, service):
    page, token = browser.new_page(), service.token("elsewhere")
    with another_origin() as origin:
        page.goto(origin)
        with pytest.raises(Exception, match="Failed to fetch"):
            page.evaluate(EDIT, [f"{service.api_url}/v1/Problem/item?id=1", token])
    assert service.items("Problem", token=token) == []
