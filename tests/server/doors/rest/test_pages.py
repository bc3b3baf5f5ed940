"""The status page and the API browser, in Chromium."""

import os
import re
import shutil
import signal

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.nginx import PREFIX, Nginx
from tests.support.plugins import toy_environment
from tests.support.team import Team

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
def page(browser):
    """A page that must raise no error, and ask nothing of another host. Its clock can be put on."""
    faults = []

    def only_the_server(route):
        if re.match(r"https?://127\.0\.0\.1:", route.request.url):
            return route.fallback()
        faults.append(route.request.url)
        return route.abort()

    page = browser.new_page(ignore_https_errors=True)
    page.clock.install()
    page.route("**", only_the_server)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    yield page
    page.close()
    assert faults == []


def sign_in(page, token):
    page.get_by_label("This server needs a token.").fill(token)
    page.get_by_role("button", name="Connect").click()


def open_status(page, server, url=None):
    page.goto(url or server.http_url)
    sign_in(page, server.token)
    expect(page.locator("main")).to_be_visible()


def soon(page, expectation, *arguments):
    """Without waiting out the pause before the page's next refresh."""
    page.clock.fast_forward(2000)
    expectation(*arguments)


def plot(page, name):
    page.locator("#tensors").get_by_role("button", name=name, exact=True).click()
    return expect(page.locator("#caption"))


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
    expect(page.locator("#caption")).to_contain_text("From 0 to 59999.")
    assert (pixel(page, 0, 0), pixel(page, 511, 383)) == ([38, 20, 90, 255], [250, 230, 60, 255])
    page.get_by_role("button", name="重み").click()
    expect(page.locator("#caption")).to_contain_text("1 NaN, left out. The tallest bar is 3 of 4")
    assert [pixel(page, x, 100)[3] for x in (3, 256, 505)] == [0, 0, 255]
    page.get_by_role("button", name="nothing").click()
    expect(page.locator("#caption")).to_have_text("It has no elements.")

    served.http.put("/v1/tensors/later", json=1)
    soon(page, expect(page.get_by_role("button", name="later")).to_be_visible)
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


def test_behind_a_proxy_the_api_browsers_examples_chain_and_the_page_plots(page, tmp_path):
    with ForkedServer("--root-path", PREFIX) as server, Nginx(server, tmp_path) as nginx:
        page.goto(f"{nginx.origin}{PREFIX}")
        page.get_by_role("link", name="API").click()
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(server.token)
        page.locator(".modal-ux .authorize").click()
        page.locator(".modal-ux .btn-done").click()
        for route, answer in {
            "tensors-put_tensor": r'"name": "example"',
            "ops-call_op": r'"name": "example"',
            "tensors-read_tensor": r"11,\s+12.*13,\s+14",
        }.items():
            operation = page.locator(f"#operations-{route}")
            operation.locator(".opblock-summary-control").click()
            operation.get_by_role("button", name="Try it out").click()
            operation.get_by_role("button", name="Execute").click()
            expect(operation.locator(".live-responses-table")).to_contain_text(
                re.compile(answer, re.S)
            )
        open_status(page, server, f"{nginx.origin}{PREFIX}/")
        plot(page, "example").to_contain_text("From 11 to 14.")


def test_plots_show_the_truth_and_follow_their_tensor(page, served):
    noise, image = np.random.default_rng(0).normal(size=(200, 200)), np.zeros((64, 64, 3), "uint8")
    noise[0, 0], noise[101], noise[51, 51] = -5.5, np.nan, 1e6
    image[:32], image[32:] = (200, 10, 20), (0, 30, 90)
    tensors = {"noise": noise, "one": 12345.678, "near": [10001.5, 10003.5], "image": image}
    with served.connect() as session:
        session.store.update(tensors, tiny=[[0, 5e-324]])
        open_status(page, served)
        plot(page, "noise").to_contain_text("From -5.5 to 1000000. 200 NaNs, shown in pink.")
        assert (pixel(page, 9, 194), pixel(page, 131, 98)) == (
            [230, 60, 160, 255],
            [250, 230, 60, 255],
        )
        plot(page, "one").to_have_text("The value is 12345.678.")
        plot(page, "near").to_contain_text("From 10001.5 to 10003.5.")
        plot(page, "image").to_contain_text("Shown as an image.")
        assert (pixel(page, 99, 99), pixel(page, 99, 300)) == ([200, 10, 20, 255], [0, 30, 90, 255])
        caption = plot(page, "tiny")
        caption.to_contain_text("From 0 to 5e-324.")
        assert (pixel(page, 0, 0), pixel(page, 511, 0)) == ([38, 20, 90, 255], [250, 230, 60, 255])
        session.store["tiny"] = [[3, 4]]
        soon(page, caption.to_contain_text, "From 3 to 4.")
        del session.store["tiny"]
        soon(page, caption.to_have_text, "It is no longer in the store.")
        expect(page.locator("canvas")).to_be_hidden()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with Team(folder, env=toy_environment(folder), alexandria=["--memory", "16GiB"]) as server:
        theirs = server.session_of("alexandria").store
        theirs["Shared.Attention"] = [[1, 2]]
        theirs.share("Shared.Attention", "root")
        with server.connect() as session:
            x = ft.ones((2, 3))
            session.store.update(
                {f"layer{i:04}.{'Attention' if i % 10 == 0 else 'weight'}": x for i in range(1500)}
            )
        yield server


def test_a_search_finds_part_of_a_name_in_any_case_in_pages_and_among_shared_names(page, team):
    open_status(page, team)
    names = page.locator("#tensors button")
    page.get_by_label("Search").fill("aTTent")
    expect(page.locator("#remaining")).to_have_text("Page 1, with 51 more after it.")
    expect(names.first).to_have_text("alexandria:Shared.Attention")
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text([f"layer{i:04}.Attention" for i in range(990, 1500, 10)])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    page.get_by_role("button", name="Previous").click()
    plot(page, "alexandria:Shared.Attention").to_contain_text("From 1 to 2.")


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_at_any_width_names_and_memory_can_be_read_and_the_plot_is_in_view(page, team, width):
    page.set_viewport_size({"width": width, "height": 720})
    open_status(page, team)
    expect(page.locator("#users")).to_contain_text("toy: 0 B of 16 GiB")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    script = """nodes => nodes.map(node => {
        const range = document.createRange();
        range.selectNodeContents(node);
        return [range.getClientRects().length, range.getBoundingClientRect().right];
    })"""
    texts = page.locator("#tensors button, #users span, #users td:first-child, #devices .number")
    assert all(lines <= 1 and right <= width for lines, right in texts.evaluate_all(script))
    plot(page, "layer0070.Attention").to_contain_text("Every value is 1.")
    for part in ("canvas", "#caption"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_an_admin_ends_a_session(page, team):
    open_status(page, team)
    row = page.locator("#sessions tr", has_text="alexandria")
    row.get_by_role("button", name="End").click()
    row.get_by_role("button", name="End it, and free its tensors").click()
    expect(page.locator("#sessions")).to_contain_text("No sessions.")
    assert "root ended session" in team.log()


def test_a_server_that_hangs_or_is_down_at_sign_in_gives_a_warning_that_goes_again(page, served):
    alert = expect(page.get_by_role("alert"))
    page.goto(served.http_url)
    expect(page.locator("#sign-in")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    sign_in(page, served.token)
    alert.to_contain_text("The server does not answer.")
    page.unroute("**/v1/**")
    soon(page, expect(page.locator("main")).to_be_visible)
    alert.to_be_hidden()

    os.kill(served.process.pid, signal.SIGSTOP)
    try:
        soon(page, alert.to_contain_text, "The server does not answer.")
    finally:
        os.kill(served.process.pid, signal.SIGCONT)
    soon(page, alert.to_be_hidden)


def test_the_page_shows_jobs(page):
    with ForkedServer() as server, server.connect() as session:
        session.submit(lambda x: x + 1, 0, repeat=12, name="counting").result()
        open_status(page, server)
        expect(page.locator("#jobs td")).to_have_text(["counting", "done", "", "12 of 12"])
