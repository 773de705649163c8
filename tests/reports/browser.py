"""Headless Chromium, in which a console error or a request off this machine fails the test."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")
SCREEN = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@contextmanager
def watched(chromium):
    """A page, and the list of its faults."""
    faults = []
    with chromium.new_context(viewport=SCREEN) as context:
        context.set_default_timeout(60_000)
        context.on("console", lambda message: message.type == "error" and faults.append(message.text))
        context.on("weberror", lambda failure: faults.append(str(failure.error)))
        context.on("request", lambda request: request.url.startswith(LOCAL) or faults.append(request.url))
        yield context.new_page(), faults


def drawn(tab):
    """Wait until a report has drawn all its charts."""
    tab.wait_for_function("() => document.body?.dataset.drawn")
    assert tab.locator(".chart .main-svg .cartesianlayer").count() == tab.locator(".chart").count() > 0
    return tab


def opened(tab, path):
    tab.goto(path.as_uri())
    return drawn(tab)


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
