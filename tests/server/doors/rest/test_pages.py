"""The status page and the API browser, in Chromium."""

import os
import re
import shutil

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH, and the variable CHROMIUM is not set")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def served():
    with ForkedServer() as server, server.connect() as session:
        session.store["ramp"] = ft.arange(300 * 200.0).reshape(300, 200)
        session.store["重み"] = [0, 1, 1, 1, np.nan]
        session.store["nothing"] = ft.zeros((2, 0))
        yield server


@pytest.fixture
def page(browser, served):
    """A page that must raise no error, and ask nothing of another host."""
    faults = []

    def only_the_server(route):
        if route.request.url.startswith(served.http_url):
            return route.fallback()
        faults.append(route.request.url)
        return route.abort()

    page = browser.new_page()
    page.route("**", only_the_server)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    yield page
    page.close()
    assert faults == []


def sign_in(page, token):
    page.get_by_label("This server needs a token.").fill(token)
    page.get_by_role("button", name="Connect").click()


def pixel(page, x, y):
    script = "([x, y]) => [...$.getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.evaluate(script.replace("$", "document.querySelector('canvas')"), [x, y])


def test_the_status_page_asks_for_the_token_and_draws_what_is_selected(page, served):
    page.goto(served.http_url)
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("the token is wrong")
    expect(page.locator("main")).to_be_hidden()
    sign_in(page, served.token)
    expect(page.locator("#devices tbody")).to_contain_text("468.8 KiB")
    expect(page.locator("#sessions tbody")).to_contain_text("connected")

    page.get_by_role("button", name="ramp").click()
    expect(page.locator("#caption")).to_contain_text("From 0 to 59598.")
    assert (pixel(page, 0, 0), pixel(page, 511, 383)) == ([38, 20, 90, 255], [250, 230, 60, 255])
    page.get_by_role("button", name="重み").click()
    expect(page.locator("#caption")).to_contain_text("1 not finite. The tallest bar is 3 of 4")
    assert [pixel(page, x, 100)[3] for x in (3, 256, 505)] == [0, 0, 255]
    page.get_by_role("button", name="nothing").click()
    expect(page.locator("#caption")).to_have_text("It has no elements.")

    served.http.put("/v1/tensors/later", json=1)
    expect(page.get_by_role("button", name="later")).to_be_visible()
    page.get_by_role("button", name="Forget the token").click()
    page.reload()
    expect(page.locator("#sign-in")).to_be_visible()


def test_names_are_shown_as_text(page, served):
    """No real name can hold markup, so the server's answer is replaced."""
    tensor = {"name": MARKUP, "shape": [], "dtype": MARKUP, "device": MARKUP, "nbytes": 0}
    listing = {"tensors": [tensor], "remaining": 0}
    page.route("**/v1/tensors?*", lambda route: route.fulfill(json=listing))
    page.goto(served.http_url)
    sign_in(page, served.token)
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#selected")).to_have_text(MARKUP)
    expect(page.locator("#caption")).to_contain_text(f"'{MARKUP}' is not a name")
    assert page.locator("img").count() == 0


def test_the_page_works_with_a_made_certificate_and_leaves_an_unused_store_alone(browser, tmp_path):
    flags = "--host", "0.0.0.0", "--public-host", "127.0.0.1"
    with (
        ForkedServer(*flags, home=tmp_path) as server,
        ForkedServer(home=tmp_path) as other,
        browser.new_page(ignore_https_errors=True) as page,  # As a user who accepts the warning.
    ):
        page.goto(re.search(r"The status page is (https://\S+)", server.log())[1])
        sign_in(page, server.token)
        expect(page.locator("#tensors")).to_contain_text("No tensors.")
        other.connect().store["w"] = [1]
        expect(page.locator("#tensors")).to_contain_text("Refused: another server is using")
        expect(page.locator("#devices tbody")).to_contain_text("cpu")
        other.process.kill()
        expect(page.get_by_role("button", name="w", exact=True)).to_be_visible()


def test_the_api_browser_needs_no_internet(page, served):
    page.goto(f"{served.http_url}/docs")
    page.get_by_text("Run Steps").click()
    expect(page.get_by_text('"distances"').first).to_be_visible()
