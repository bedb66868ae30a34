"""The browser page: who may reach it, and its controls in headless Chromium."""

import base64
import http.client
import json
import os
import socket
import time
from contextlib import closing, contextmanager
from threading import Event
from urllib.parse import quote, urlsplit

import cv2
import numpy as np
import pytest
from aiohttp.test_utils import make_mocked_request
from live_parts import Backend, Collector, endless, lacking, program, wait_until

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.live import Feed, Page
from whitener_edge.runtime.live.sinks.page.access import Access

TOKEN = "correct-horse-battery"
JSON = {"Content-Type": "application/json"}


def ask(page, path, body=None, headers=None):
    """With the token of the page's address, if that has one."""
    if token := page.url.partition("#token=")[2]:
        headers = {"Authorization": f"Bearer {token}"} | (headers or {})
    with closing(http.client.HTTPConnection(urlsplit(page.url).netloc, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


@contextmanager
def serving(**options):
    with Pipeline(endless(), Backend(), [page := Page(**options)]) as live:
        yield page, live


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "192.0.2.7"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_can_neither_watch_nor_steer(headers):
    with serving() as (page, live):
        assert [ask(page, path)[0] for path in ("/frame.jpg", "/state")] == [200, 200]
        assert [ask(page, path, None, headers)[0] for path in ("/frame.jpg", "/state")] == [403] * 2
        assert ask(page, "/state", '{"bypass": true}', JSON | headers)[0] == 403
        assert not live.bypass


def test_a_wrong_setting_changes_nothing():
    with serving() as (page, live):
        for body in ('{"strength": 2, "bypass": true}', '{"strength": NaN}', '{"stats": 1}', "{"):
            assert ask(page, "/state", body, JSON)[0] == 400
        assert ask(page, "/state", '{"bypass": true}', {"Content-Type": "text/plain"})[0] == 415
        assert ask(page, "/frame.jpg?split=nan")[0] == 400
        assert ask(page, "/state", '{"region": [0, 0, 65, 9], "bypass": true}', JSON)[0] == 400
        assert ask(page, "/held.png?number=99999")[0] == 410
        assert (live.strength, live.bypass) == (1, False)
        assert json.loads(ask(page, "/state", '{"strength": 0}', JSON)[1])["strength"] == 0


def test_any_other_address_needs_a_good_token():
    for host in ("0.0.0.0", "::", "", "192.0.2.7", "scope.example"):
        with pytest.raises(WhitenerError, match="needs a token"):
            Access(host, None)
    with pytest.raises(WhitenerError, match="16 or more"):
        Page(token="short")


def test_on_another_address_a_foreign_name_is_still_refused():
    access = Access("0.0.0.0", TOKEN)
    hosts = ("192.0.2.7:80", "[2001:db8::7]:80", socket.gethostname(), "other.example", "[")
    requests = [make_mocked_request("GET", "/state", {"Host": host}) for host in hosts]
    assert list(map(access.is_own_page, requests)) == [True, True, True, False, False]
    assert not access.has_token(requests[0])


def test_by_default_only_the_printed_address_gives_access():
    with serving() as (page, live), serving() as (other, _):
        for token in ("", other.url.partition("#token=")[2]):
            given = {"Authorization": f"Bearer {token}"}
            assert ask(page, "/frame.jpg", None, given) == (401, b"")
            assert ask(page, "/state", '{"bypass": true}', JSON | given) == (401, b"")
        assert not live.bypass
        assert ask(page, "/frame.jpg")[0] == 200


def test_with_a_token_nothing_is_given_without_it():
    with serving(token=TOKEN) as (page, live):
        for given in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é"}):
            assert ask(page, "/frame.jpg", None, given) == (401, b"")
            assert ask(page, "/state", '{"bypass": true}', JSON | given) == (401, b"")
        assert not live.bypass
        status, state = ask(page, "/state", None, {"Authorization": f"Bearer {TOKEN}"})
        assert status == 200
        assert TOKEN not in f"{page.url}{state}{ask(page, '/')}"


def test_its_port_is_free_again_after_a_pipeline_that_could_not_start():
    page = Page()
    port = urlsplit(page.url).port
    with pytest.raises(WhitenerError, match="in use"):
        Page(port=port)
    with pytest.raises(WhitenerError, match="does not exist"):
        Pipeline("missing.mp4", Backend(), [page])
    Page(port=port).close()


@pytest.fixture(scope="module")
def browser():
    binary, driver = program("chromium", "chromium-browser"), program("chromedriver")
    try:
        from selenium import webdriver
    except ImportError:
        lacking("needs selenium, from the dev extra")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    for flag in ("headless", "no-first-run", *(f"disable-{each}" for each in quiet)):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it does not start as root otherwise
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def element(browser, name):
    return browser.find_element("id", name)


def says(browser, status):
    wait_until(lambda: element(browser, "status").text == status)


def canvas_of(browser):
    data = browser.execute_script("return document.querySelector('canvas').toDataURL()")
    return cv2.imdecode(np.frombuffer(base64.b64decode(data.partition(",")[2]), np.uint8), 1)


def noisy_halves(browser):
    halves = np.hsplit(canvas_of(browser)[60:, :, 1], 2)
    return [np.median(np.abs(cv2.Laplacian(half, cv2.CV_32F))) > 12 for half in halves]


def test_the_controls_do_what_they_say(browser, phantom):
    from selenium.webdriver import Keys

    plugged_in = Event()

    def camera():
        while plugged_in.is_set():
            yield phantom.noisy(0)
            time.sleep(0.05)
        raise OSError("unplugged")

    plugged_in.set()
    page = Page()
    with Denoiser() as denoise, Pipeline(camera, denoise, [page], deadline_ms=9000) as live:
        browser.get(page.url)
        says(browser, "Denoised")
        # A browser asks for the page itself without the token.
        assert all("401" in each["message"] for each in browser.get_log("browser"))
        assert np.abs(canvas_of(browser) - denoise(phantom.noisy(0)).astype(int)).mean() < 1.5
        wait_until(lambda: float(element(browser, "figures").text.split()[0]) > 0)
        assert "latency" in element(browser, "figures").text

        browser.find_element("tag name", "canvas").click()
        wait_until(lambda: noisy_halves(browser) == [True, False])
        element(browser, "split").send_keys(Keys.HOME)
        wait_until(lambda: noisy_halves(browser) == [False, False])

        element(browser, "removed").click()
        wait_until(lambda: np.abs(canvas_of(browser)[60:].mean((0, 1)) - 128).max() < 5)
        assert noisy_halves(browser) == [True, True]
        element(browser, "removed").click()

        element(browser, "strength").send_keys(Keys.LEFT * 4)
        wait_until(lambda: live.strength == 0.8)
        live.strength = 0.5
        wait_until(lambda: element(browser, "percent").text == "50%")

        browser.find_element("tag name", "summary").click()
        element(browser, "separate").click()
        element(browser, "temporal").send_keys(Keys.HOME)
        element(browser, "region").send_keys("10,20,30,40\n")
        wait_until(lambda: live.region == (10, 20, 30, 40))
        assert (live.chroma_strength, live.temporal_strength) == (0.5, 0)

        element(browser, "bypass").click()
        says(browser, "NOT DENOISED (bypass)")
        assert live.bypass
        element(browser, "bypass").click()
        says(browser, "Denoised")

        plugged_in.clear()
        says(browser, "NO SIGNAL")
        assert not browser.find_element("tag name", "canvas").is_displayed()
        plugged_in.set()
        says(browser, "Denoised")
        assert browser.get_log("browser") == []
    says(browser, "STOPPED")
    assert element(browser, "lost").is_displayed()
    assert not element(browser, "strength").is_enabled()


def test_the_token_is_typed_in_or_comes_in_a_link(browser):
    with serving(token=TOKEN) as (page, _):
        browser.get(page.url)
        wait_until(element(browser, "token").is_displayed)
        assert browser.switch_to.active_element == element(browser, "token")
        for wrong, answer in (("wrong", "is wrong."), ("\u2019quoted\u2019", "no spaces.")):
            element(browser, "token").send_keys(wrong)
            browser.find_element("css selector", "#login button").click()
            wait_until(lambda: element(browser, "refusal").text.endswith(answer))  # noqa: B023
        browser.refresh()
        wait_until(element(browser, "token").is_displayed)
        element(browser, "token").send_keys(f"{TOKEN}\n")
        says(browser, "Denoised")
    with serving(token=(token := f"{TOKEN}<+&%>")) as (page, _):
        browser.get(f"{page.url}#token={quote(token, '+&')}")
        says(browser, "Denoised")
        assert browser.current_url == page.url


def choose(browser, name, value):
    browser.find_element("css selector", f"#{name} option[value='{value}']").click()


def screen_of(browser):
    return cv2.imdecode(np.frombuffer(browser.get_screenshot_as_png(), np.uint8), 1)


def holds(screen, part):
    """Whether the screen shows exactly these pixels somewhere."""
    _, _, (left, top), _ = cv2.minMaxLoc(cv2.matchTemplate(screen, part, cv2.TM_SQDIFF))
    return np.array_equal(screen[top:, left:][: len(part), : part.shape[1]], part)


def test_a_held_frame_is_exact_at_any_zoom_and_shows_what_was_removed(browser, phantom, denoise):
    browser.set_window_size(1200, 900)
    feed, seen, page = Feed(), Collector(), Page(split=0.25)
    with Pipeline(feed, denoise, [page, seen], deadline_ms=9000, no_signal_ms=60_000):
        feed.put(raw := phantom.noisy(0))
        browser.get(page.url)
        says(browser, "Denoised")
        assert [element(browser, name).text for name in ("before", "after")] == [
            "Input",
            "Denoised",
        ]
        element(browser, "hold").click()
        says(browser, "HELD: Denoised")
        feed.put(255 - raw)
        wait_until(lambda: len(seen.pictures) == 2)
        result = seen.pictures[0].pixels
        wait_until(
            lambda: np.array_equal(canvas_of(browser), np.hstack([raw[:, :80], result[:, 80:]]))
        )
        assert element(browser, "held").is_displayed()
        assert not element(browser, "strength").is_enabled()

        middle = result[108:132, 148:172]
        for zoom in (1, 4):
            choose(browser, "zoom", zoom)
            wait_until(lambda: holds(screen_of(browser), middle.repeat(zoom, 0).repeat(zoom, 1)))  # noqa: B023

        element(browser, "removed").click()
        choose(browser, "gain", 16)
        removed = raw - result.astype(int)
        wait_until(lambda: np.array_equal(canvas_of(browser), (128 + 16 * removed).clip(0, 255)))
        assert "x16" in (legend := element(browser, "legend").text)
        assert f"{np.sqrt(np.mean(removed**2)):.2f} levels" in legend
        assert not element(browser, "split").is_enabled()

        element(browser, "removed").click()
        element(browser, "hold").click()
        says(browser, "Denoised")
        wait_until(lambda: abs(canvas_of(browser).mean() - (255 - raw.mean())) < 2)
        feed.close()
        says(browser, "END OF VIDEO")


def test_a_slow_link_gets_a_smaller_picture_and_a_lost_one_is_named(browser):
    noise = np.random.default_rng(0).integers(256, size=(720, 1280, 3), dtype=np.uint8)
    feed, page = Feed(), Page()
    with Pipeline(feed, Backend(), [page], no_signal_ms=60_000):
        feed.put(noise)
        browser.get(page.url)
        says(browser, "Denoised")
        try:
            browser.set_network_conditions(latency=5, throughput=500_000)
            wait_until(element(browser, "reduced").is_displayed)
            browser.set_network_conditions(offline=True, latency=0, throughput=0)
            says(browser, "NOT CONNECTED")
            assert not element(browser, "bypass").is_enabled()
        finally:
            browser.delete_network_conditions()
        says(browser, "Denoised")


@pytest.mark.parametrize(("width", "height", "least"), [(390, 800, 44), (3840, 2160, 80)])
def test_a_failed_output_and_the_controls_are_plain_on_any_screen(browser, width, height, least):
    class Away(Collector):
        reconnects = True

        def write(self, frame):
            raise OSError("<b>no route</b>")

    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    live = Pipeline(endless(), Backend(), [page := Page(), Away()])
    try:
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(page.url)
        says(browser, "Denoised")
        assert element(browser, "problems").text == "OUTPUT FAILED: Away. <b>no route</b>"
        assert all(element(browser, name).size["height"] >= least for name in ("hold", "strength"))
        assert element(browser, "stage").size["height"] >= 0.4 * height
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        live.stop()
        with pytest.raises(WhitenerError, match="no route"):
            live.wait()


def test_a_page_of_another_origin_gets_no_picture(browser):
    with serving() as (other, _), serving() as (page, _):
        browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})  # another site has none
        browser.get(other.url)
        load = (
            "const [url, done] = arguments, [address, token] = url.split('#token=');"
            "fetch(`${address}frame.jpg`, {headers: {Authorization: `Bearer ${token}`}})"
            ".then((answer) => done(answer.ok), () => done(false))"
        )
        assert browser.execute_async_script(load, other.url)
        assert not browser.execute_async_script(load, page.url)
